"""Warnings about numbers that are valid but will spoil learning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from offrl.data.columns import blocks
from offrl.data.dataset import Dataset
from offrl.data.log import Log, count
from offrl.spec import Discrete

WILD_FACTOR = 1000
SAMPLED_CELLS = 200_000
LISTED = 8


def wild_cells(log: Log) -> Iterator[str]:
    """Cells far outside the bulk of their column, such as a sensor's error code."""
    for name, array in log.numbers():
        if array.dtype == np.uint8:
            continue
        sample = np.sort(array[:: 1 + array.size // SAMPLED_CELLS].astype(np.float64), axis=0)
        tail = min(len(sample) // 10 + 1, (len(sample) - 1) // 2)
        low, middle, high = sample[tail], sample[(len(sample) - 1) // 2], sample[-1 - tail]
        # The floor of 1 spares columns that are mostly zero, such as sparse rewards.
        reach = WILD_FACTOR * np.maximum(np.maximum(high - low, np.abs(middle)), 1)
        wild = (array < middle - reach) | (array > middle + reach)
        if wild.any():
            place, value = log.locate_cell(name, array, wild)
            yield (
                f"{place} is {value:g}, far outside the rest of its column ({count(wild.sum(), 'such cell')} "
                "in all). Wild values distort scaling and training: correct them if they are faults."
            )


def constant_columns(dataset: Dataset) -> Iterator[str]:
    constant = [
        name
        for block in blocks(dataset)
        for name, same in zip(block.names, (block.values == block.values[0]).all(axis=0), strict=True)
        # Where episodes terminate, a constant reward still says to last long, or to finish soon.
        if same and not (block.role == "reward" and dataset.terminals.any())
    ]
    if constant and len(dataset) > 1:
        yield f"These columns never change: {_listed(constant)}."


def unused_actions(dataset: Dataset) -> Iterator[str]:
    space = dataset.spec.action
    if isinstance(space, Discrete):
        unused = np.flatnonzero(np.bincount(dataset.actions, minlength=space.size) == 0) + space.start
        if len(unused):
            yield f"These actions are never taken, so their worth is unknown: {_listed(unused.tolist())}."


def _listed(items: Sequence[object]) -> str:
    rest = f" and {len(items) - LISTED:,} more" if len(items) > LISTED else ""
    return ", ".join(map(str, items[:LISTED])) + rest
