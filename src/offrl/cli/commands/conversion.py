"""The command that writes logs in another format."""

from pathlib import Path
from typing import Annotated

import offrl
from offrl.cli import flags, render
from offrl.cli.app import example
from offrl.cli.output import reporting
from offrl.cli.table_flags import TableFlags, with_table_flags


@example("convert recordings/ --out plant-v0 --format minari")
@with_table_flags
def convert(
    data: flags.Data,
    *,
    out: Annotated[Path, flags.option("--out", "OUT", "The file, or a Minari dataset's folder.")],
    format: Annotated[str, flags.option("--format", "minari|d4rl|parquet", "The format to write.")],
    table: TableFlags,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Write logs in another format, with the same transitions."""
    with reporting(as_json, render.convert) as result:
        dataset = offrl.load(data, **table())
        result["path"] = offrl.convert(dataset, out, format=format, force=force)
        result |= {"transitions": len(dataset), "fingerprint": dataset.fingerprint}
