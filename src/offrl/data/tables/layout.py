"""Recognise what people put in a table beside its data, and how they order it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offrl.data.tables import numbers


def empty_rows(columns: Sequence[pa.Array]) -> np.ndarray:
    empty = np.ones(len(columns[0]), bool)
    for cells in columns:
        cells = numbers.without_marks(cells, ())
        empty &= bool(cells.null_count) and numbers.where(cells.is_null())
        if not empty.any():
            break
    return empty


def are_units(cells: pa.Array) -> bool:
    """Whether the text of a row's numeric columns is like °C and 1/s, and not like mistyped numbers."""
    has_digits_first = pc.any(pc.match_substring_regex(cells, r"^[-+(]?\d[^/]*$")).as_py()
    return len(cells) > 1 and bool(numbers.parse(cells, ".")[1].all()) and not has_digits_first


def end_in_totals(columns: Iterable[np.ndarray]) -> bool:
    sums = [
        math.isclose(
            values[-1], np.sum(values[:-1], dtype=float, where=np.isfinite(values[:-1])), rel_tol=1e-4
        )
        for values in columns
        if np.abs(values[-1]) > 0 and np.count_nonzero(np.abs(values[:-1]) > 0) > 3
    ]
    return sum(sums) > max(len(sums) / 2, 1)  # One column of small whole numbers may add up by chance.


def run_backwards(times: pa.Array) -> bool:
    """Even dates as text mostly rise from one row to the next, so they need no parsing."""
    if times.null_count == len(times) or pa.types.is_nested(times.type):
        return False
    falls, rises = (numbers.where(compare(times[1:], times[:-1])).sum() for compare in (pc.less, pc.greater))
    return bool(falls > rises)
