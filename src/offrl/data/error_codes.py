"""Stop at a number that a sensor or a logger writes in place of a reading, such as -999."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from offrl.data.columns import blocks
from offrl.data.dataset import Dataset
from offrl.data.episodes import starts_after
from offrl.data.wording import count
from offrl.errors import InputError
from offrl.options.schema import Schema
from offrl.spec import Continuous

NINES = [10**digits - less for digits in range(2, 8) for less in (1, 0.1, 0.01)]
CUSTOMARY = np.array([*NINES[3:], *np.negative(NINES), -999.25, 32767, -32767, -32768, 65535], np.float32)

# A gap, as the factor by which the value beyond it stretches the column's range.
ANY_VALUE_GAP, CUSTOMARY_GAP = 8, 1.25
FEWEST_READINGS = 8  # With fewer different values, a column holds flags or settings.
SAMPLED_ROWS = 4096
SETTING_SHARE = 0.1  # A round number in this many rows is a setting, or the end of a sensor's range.
LITERAL = r"(?<=[=!]=) *-?\d+\.?\d*"


Extremes = Counter[tuple[str, float]]
"""How often a column has each value that is the least or the greatest in some stretch of large logs."""


def refuse(dataset: Dataset, schema: Schema, extremes: Extremes | None = None) -> None:
    """Rewards are spared, since a bonus or a penalty looks just the same, and so are bounded actions.

    A sample is judged together with the `extremes` of all the logs, thinned as it is.
    """
    later, share = _later(dataset), len(dataset) / dataset.transitions
    far = defaultdict[str, dict[float, int]](dict)
    for (name, value), rows in (extremes or {}).items():
        far[name][value] = rows
    for name, column in _readings(dataset, schema):
        if name in (schema.derive or ()):
            continue
        judged, judged_later = column, later
        if rows_of := far[name]:
            usual = ~np.isin(column, values := np.array(list(rows_of), np.float32))
            added = values.repeat([max(min(rows, 2), round(share * rows)) for rows in rows_of.values()])
            judged = np.append(column[usual], added)
            judged_later = np.append(later[usual], np.ones(len(added), bool))
        _refuse(name, judged, judged_later, schema.valid or (), rows_of)


def extremes_of(stretch: Dataset, schema: Schema) -> Extremes:
    later, found = _later(stretch), Extremes()
    for name, column in _readings(stretch, schema):
        for value in {column.min(), column.max()}:
            if (marked := column == value)[later].any() or value in CUSTOMARY:
                found[name, float(value)] = int(marked.sum())
    return found


def _later(dataset: Dataset) -> np.ndarray:
    """Episodes may all start from one far state."""
    return ~starts_after(dataset.ends) | dataset.ends


def refuse_inputs(columns: Mapping[str, np.ndarray], schema: Schema) -> None:
    """A formula would disguise a code, unless it names that number and so deals with it."""
    named = [float(each) for text in (schema.derive or {}).values() for each in re.findall(LITERAL, text)]
    for name, column in columns.items():
        finite = column[np.isfinite(column)].astype(np.float32)
        _refuse(name, finite, slice(None), [*(schema.valid or ()), *named], {})


def _refuse(
    name: str,
    column: np.ndarray,
    later: np.ndarray | slice,
    valid: Sequence[float],
    rows_of: Mapping[float, int],
) -> None:
    for code, rest in _codes(column, np.array([0, 1, *valid], np.float32)):
        if code in CUSTOMARY or (column[later] == code).any():
            shown = np.format_float_positional(code, trim="-") if abs(code) < 1e12 else str(code)
            rows = rows_of.get(float(code)) or (column == code).sum()
            raise InputError(
                f"'{name}' is {shown} in {count(rows, 'row')}, far from its other values, "
                f"which lie about {rest[0]:.4g} to {rest[1]:.4g}. If that is an error code, leave those rows "
                f"out with --na {shown}. If it is a true reading, say so with --valid {shown}."
            )


def _readings(dataset: Dataset, schema: Schema) -> Iterator[tuple[str, np.ndarray]]:
    *observed, acted, _ = blocks(dataset)
    for block in observed:
        if block.values.dtype == np.float32:  # The others are images.
            yield from zip(block.names, map(np.ascontiguousarray, block.values.T), strict=True)
    if isinstance(dataset.spec.action, Continuous):
        for place, (name, column) in enumerate(zip(acted.names, acted.values.T, strict=True)):
            if not (schema.action or {}).get(name) and place not in dataset.spec.action.choices:
                yield name, column / np.float32(schema.action_scale or 1)


def _codes(column: np.ndarray, spared: np.ndarray) -> Iterator[tuple[np.float32, Sequence[float]]]:
    """Each code, with the range of the usual readings."""
    # Among the different values a code counts once, however often it comes.
    readings = np.setdiff1d(column[:: 1 + len(column) // SAMPLED_ROWS], CUSTOMARY).astype(float)
    if len(readings) < 2:
        return
    trimmed = len(readings) // 20 + (len(readings) >= FEWEST_READINGS)
    low, high = readings[trimmed], readings[-1 - trimmed]
    never_negative, margin = low >= 0, (high - low) / 2
    floor = max(low - margin, 0) if never_negative else low - margin
    values, counts = np.unique(column[(column < floor) | (column > high + margin)], return_counts=True)
    customary, repeated = np.isin(values, CUSTOMARY), counts > 1

    gap = np.ones(len(values))
    for side, opposite in (np.flatnonzero(values > high), low), (np.flatnonzero(values < low)[::-1], high):
        reach = np.append(high - low + margin, np.abs(values[side].astype(float) - opposite))
        gap[side] = np.maximum.accumulate(reach[1:] / reach[:-1])
    isolated = gap > ANY_VALUE_GAP
    # Many different values beyond a gap are another regime of the process.
    varied = len(readings) >= FEWEST_READINGS
    stands_out = repeated & varied & (counts >= counts[isolated].sum() / 4)
    only_negative = never_negative & (values < 0) & (counts > counts[values < 0].sum() / 2)
    is_code = isolated & (customary | stands_out)
    is_code |= only_negative & (customary & repeated | stands_out & (gap > ANY_VALUE_GAP / 4))
    is_code |= customary & repeated & (gap > CUSTOMARY_GAP) & (varied | (values < 0))
    is_round = np.array([each == np.float32(f"{each:.2g}") for each in values[is_code]], bool)
    is_code[is_code] = ~(is_round & (values > 0)[is_code] & (counts > SETTING_SHARE * len(column))[is_code])
    for code in values[is_code & ~np.isin(values, spared)]:
        if code in CUSTOMARY or abs(code) > 1e6 or code == np.float32(f"{code:.5g}"):  # A person chose it.
            yield code, (low, high)
