"""The commands that end in a verdict."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

import offrl
from offrl.cli import flags, render
from offrl.cli.app import example
from offrl.cli.output import reporting
from offrl.cli.table_flags import TableFlags, with_table_flags


@example("assess runs/plant last-month.csv")
@with_table_flags
def assess(
    policy: flags.PolicyPath,
    data: flags.Data,
    *,
    seed: flags.Seed = 0,
    fqe: Annotated[bool, Option("--fqe", help="Add fitted Q evaluation as a second opinion.")] = False,
    table: TableFlags,
    as_json: flags.Json = False,
) -> None:
    """Judge from logs alone whether a policy beats the controller that made them."""
    with reporting(as_json, render.assess) as result:
        result |= offrl.assess(policy, data, seed=seed, fqe=fqe, **table()).to_json()


@example("demo --out runs/demo")
def demo(
    out: flags.RunOut = Path("runs/demo"), force: flags.Force = False, as_json: flags.Json = False
) -> None:
    """Learn from a poor controller's logs, and export the result."""
    with reporting(as_json, render.demo) as result:
        result |= asdict(offrl.demo(out, force=force))
