"""A trial's metrics: one JSON object on each line, with its own checksum."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from offrl.errors import InputError
from offrl.storage import sealed, unsealed, write_atomically, writing

logger = logging.getLogger(__name__)

Row = dict[str, Any]


class Metrics(NamedTuple):
    rows: list[Row]
    damaged: int  # How many lines were left out.


def read(path: Path, step: float = math.inf) -> Metrics:
    """The rows up to a step."""
    try:
        content = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Mend that and run this again.") from error
    rows, damaged = [], 0
    for line in content.splitlines(keepends=True):
        try:
            if (row := unsealed(json.loads(line)))["step"] <= step:
                rows.append(row)
        except (ValueError, LookupError, TypeError):
            damaged += line.endswith(b"\n")  # Half a last line is only a write that was cut short.
    return Metrics(rows, damaged)


def rewind(path: Path, step: int, evaluations: Sequence[tuple[int, float]]) -> list[Row]:
    """Make the file agree with a checkpoint, and return its rows. Later ones will be written again."""
    found, damaged = read(path, step)
    if damaged:
        logger.warning(f"{path} had damaged lines. Of those, only the mean returns are restored.")
    saved = set(evaluations)
    rows = [row for row in found if "mean_return" not in row or (row["step"], row["mean_return"]) in saved]
    rows = sorted(rows + lost_scores(rows, evaluations), key=lambda row: row["step"])
    write_atomically(path, "".join(map(_line, rows)).encode())
    return rows


def lost_scores(rows: Sequence[Row], evaluations: Sequence[tuple[int, float]]) -> list[Row]:
    """Rows for the evaluations that have none."""
    held = {(row["step"], row.get("mean_return")) for row in rows}
    return [{"step": step, "mean_return": mean} for step, mean in evaluations if (step, mean) not in held]


def append(path: Path, row: Row) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(_line(row))


def _line(row: Row) -> str:
    return json.dumps(sealed(row)) + "\n"
