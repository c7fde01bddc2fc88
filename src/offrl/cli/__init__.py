"""The command line: parsing and printing only. Heavy imports wait until a command needs them."""

from offrl.cli import output
from offrl.cli.commands import app


def main() -> None:
    with output.owning_the_process():
        app(prog_name="offrl")
