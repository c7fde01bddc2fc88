"""The commands that end in a verdict."""

from dataclasses import asdict
from pathlib import Path

import offrl
from offrl.cli import flags, render
from offrl.cli.app import example
from offrl.cli.output import reporting


@example("demo --out runs/demo")
def demo(
    out: flags.RunOut = Path("runs/demo"), force: flags.Force = False, as_json: flags.Json = False
) -> None:
    """Learn from a poor controller's logs, and export the result."""
    with reporting(as_json, render.demo) as result:
        result |= asdict(offrl.demo(out, force=force))
