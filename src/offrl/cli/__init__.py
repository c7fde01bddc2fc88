"""The command line: parsing and printing only. Heavy imports wait until a command needs them."""

import gc

from offrl.cli import output
from offrl.cli.commands import app


def main() -> None:
    gc.set_threshold(100_000)  # Importing and tracing make many objects, and hardly any garbage.
    with output.owning_the_process():
        app(prog_name="offrl")
