"""What every kind of table is opened as."""

from __future__ import annotations

import io
from collections.abc import Generator, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from offrl.data.sources import COMPRESSIONS
from offrl.data.tables.names import Header

BATCH_CELLS = 200_000  # For the readers that make a Python object of each.
HEADER_ROWS = 100  # The header must be among the first so many.


class Batch(NamedTuple):
    lines: np.ndarray  # Where the user will find each row.
    columns: Sequence[pa.Array]  # One for each name of the header.


class Opened(NamedTuple):
    origin: str
    unit: str  # What `Batch.lines` count: "line" or "row".
    header: Header
    batches: Generator[Batch, None, None]
    rows: int = 0  # Roughly, where that is known before they are read.
    has_layout: bool = False  # Laid out by people, so it may have empty rows, units and totals.
    commas_separate: bool = False  # Then 1.234 has a decimal point.


def text_of(path: Path, encoding: str, newline: str | None = None) -> TextIO:
    """Unpacked on the way, if the name ends in a compression."""
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline=newline)


def estimate_lines(path: Path) -> int:
    if path.suffix in COMPRESSIONS:
        return 0
    with path.open("rb") as stream:
        start = stream.read(2**21)
    return start.count(b"\n") * path.stat().st_size // len(start)


def column_of(cells: Sequence[Any]) -> pa.Array:
    """Python values as a column of one type, which is text where they are mixed."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} or kinds in ({str}, {bool}, {datetime}):
        try:
            return pa.array(cells)
        except (pa.ArrowInvalid, OverflowError):  # An integer too large for its neighbours' type.
            pass
    return pa.array(map(_as_text, cells), pa.string())


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, float) and np.isfinite(cell):
        # With no decimal mark, so that it reads the same whichever the text around it uses.
        sign, digits, exponent = Decimal(repr(float(cell))).as_tuple()
        return str(int(cell)) if cell.is_integer() else f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return None if cell is None else str(cell)
