"""The commands that read or write logs."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import offrl
from offrl.cli import flags, render
from offrl.cli.app import example
from offrl.cli.output import reporting
from offrl.cli.table_flags import TableFlags, with_table_flags

logger = logging.getLogger(__name__)


@example("inspect logs.hdf5")
@with_table_flags
def inspect(
    data: flags.Data,
    *,
    table: TableFlags,
    as_json: flags.Json = False,
) -> None:
    """Show what logs hold, and what would spoil learning from them."""
    with reporting(as_json, render.inspect) as result:
        result |= offrl.inspect(offrl.load(data, **table()))
        for warning in result["warnings"]:
            logger.warning(warning)


@example("collect Pendulum-v1 --policy random --steps 10000 --out pendulum-v0")
def collect(
    env: Annotated[str, Argument(metavar="ENV", help="A Gymnasium environment.")],
    *,
    policy: Annotated[str, Option(metavar="random|POLICY", help="What chooses the actions.")] = "random",
    steps: Annotated[int, Option(metavar="N", help="Decisions in all.")],
    out: Annotated[Path, Option(metavar="DATA", help="The dataset's folder.")],
    seed: flags.Seed = 0,
    sample: flags.Sample = False,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Act in an environment, and write a Minari dataset."""
    with reporting(as_json, render.inspect) as result:
        data = offrl.collect(env, policy, steps=steps, out=out, seed=seed, sample=sample, force=force)
        result |= offrl.inspect(data) | {"path": out}
