"""`offrl.convert`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

from offrl.data import Dataset, load, write_minari
from offrl.data.formats import d4rl
from offrl.data.log import count
from offrl.errors import InputError
from offrl.spec import Discrete
from offrl.storage import prepare_output, replacing
from offrl.workflows.arguments import Logs, PathLike

logger = logging.getLogger(__name__)

FORMATS = ("minari", "d4rl")


def convert(data: Dataset | Logs, out: PathLike, *, format: str, force: bool = False) -> Path:
    """Write logs in another format, with the same fingerprint. What it cannot hold is warned about.

    Args:
        data: A dataset, or anything that `offrl.load` reads.
        out: The folder of a Minari dataset, or else the file. It appears whole or not at all.
        format: "minari", "d4rl" or "parquet".
        force: Replace the file or the Minari dataset that is at `out`.
    """
    if format not in FORMATS:
        raise InputError(f"--format cannot be {format!r}. Give one of {', '.join(FORMATS)}.")
    dataset, path = data if isinstance(data, Dataset) else load(data), Path(out)
    if format == "minari":
        write_minari(dataset, path, force=force)
    else:
        prepare_output(path, force)
        with replacing(path) as new:
            d4rl.write(dataset, new)

    for warning in dataset.warnings:  # The new file no longer shows what was doubtful in the old.
        logger.warning(warning)
    if dropped := dataset.rows - len(dataset):
        logger.warning(
            f"{path} lacks the {count(dropped, 'row')} that gave no transition, and any rewards there."
        )
    if lost := list(_left_out(dataset, format)):
        logger.warning(f"{path} lacks what the {format} format has no place for: {', '.join(lost)}.")
    return path


def _left_out(dataset: Dataset, format: str) -> Iterator[str]:
    spec, action = dataset.spec, dataset.spec.action
    action_names, labels = (
        ((action.name,), action.labels) if isinstance(action, Discrete) else (action.names, ())
    )
    # Minari states categories only for an array that holds nothing else.
    mixed = [part for part in spec.parts if format == "d4rl" or len(part.categories) < part.size]
    held = {
        "column names": any(action_names) or any(part.names for part in spec.parts),
        "text labels (their numbers are written)": labels or any(part.vocabularies for part in spec.parts),
        "which columns are categories": any(part.categories for part in mixed),
        "the history setting (the stacked observations are written)": spec.history,
        "action masks": spec.masked,
        "propensities": dataset.propensities is not None,
        "times": dataset.start_times is not None,
    }
    return (name for name, present in held.items() if present)
