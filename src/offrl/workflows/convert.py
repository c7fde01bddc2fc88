"""`offrl.convert`."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path

from offrl.data import Dataset, load, write_minari
from offrl.data.formats import d4rl
from offrl.data.vetting import Logs, require_whole
from offrl.data.wording import count
from offrl.errors import InputError
from offrl.spec import Discrete, Mixed, Part, Rules
from offrl.storage import PathLike, prepare_output, replacing, spare_inputs
from offrl.workflows.arguments import files_of

logger = logging.getLogger(__name__)

FORMATS = ("minari", "d4rl", "parquet")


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
    require_whole(dataset, "convert")
    if not dataset.rewarded:
        raise InputError("The logs have no rewards, and every format holds them. Give --reward (or --cost).")
    spare_inputs(path / "data" if format == "minari" else path, files_of(dataset))
    if format == "minari":
        write_minari(dataset, path, force=force)
    elif format == "d4rl":
        _write_file(d4rl.write, dataset, path, force)
    else:
        from offrl.data.formats import parquet_writer  # pyarrow is slow to import.

        if path.suffix.lower() != ".parquet":
            raise InputError(
                f"A table is known by its suffix, so {path} would not load. End --out in .parquet."
            )
        _write_file(parquet_writer.write, dataset, path, force)

    for warning in dataset.warnings:  # The new file no longer shows what was doubtful in the old.
        logger.warning(warning)
    if dropped := dataset.rows - len(dataset) - dataset.dropped.get("final observation", 0):
        logger.warning(
            f"{path} lacks the {count(dropped, 'row')} that gave no transition, and any rewards there."
        )
    if lost := _left_out(dataset, format):
        logger.warning(f"{path} lacks what the {format} format has no place for: {', '.join(lost)}.")
    return path


def _write_file(write: Callable[[Dataset, Path], None], dataset: Dataset, path: Path, force: bool) -> None:
    prepare_output(path, force)
    with replacing(path) as new:
        write(dataset, new)


def _left_out(dataset: Dataset, format: str) -> list[str]:
    spec, action = dataset.spec, dataset.spec.action
    held: dict[str, object] = {
        "times": dataset.start_times is not None,
        "which columns are categories": not all(_keeps_categories(part, format) for part in spec.parts),
    }
    if format != "parquet":
        names, labels = (action.name, action.labels) if isinstance(action, Discrete) else (action.names, ())
        held |= {
            "column names": names or any(part.names for part in spec.parts),
            "labels (their indices are written)": labels or any(part.vocabularies for part in spec.parts),
            "the history setting (the stacked observations are written)": spec.history,
            "action masks": spec.masked and format != "minari",
            "which actions are choices": isinstance(action, Mixed),
            "the rules": spec.rules != Rules(),
            "propensities": dataset.propensities is not None,
        }
    return [name for name, present in held.items() if present]


def _keeps_categories(part: Part, format: str) -> bool:
    if format == "parquet":
        return not any(category.start for category in part.categories)
    return not part.categories or (format == "minari" and len(part.categories) == part.size)
