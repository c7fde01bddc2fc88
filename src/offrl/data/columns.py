"""A dataset's numbers as named columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from offrl.data.dataset import Dataset
from offrl.data.moments import extent
from offrl.spec import Discrete


class Block(NamedTuple):
    role: str
    names: Sequence[str]
    values: np.ndarray  # [values, len(names)]


def blocks(dataset: Dataset) -> Iterator[Block]:
    """Each part of the observation, the action and the reward. An image counts as one column."""
    for part in dataset.spec.parts:
        values = dataset.observations[part.name]
        values = values[:, -1] if dataset.spec.history else values
        names = part.columns(dataset.spec.history)
        yield Block("observation", names, values.reshape(-1, len(names)))
    space = dataset.spec.action
    actions = space.values[dataset.actions, None] if isinstance(space, Discrete) else dataset.actions
    yield Block("action", dataset.spec.action_names, actions)
    yield Block("reward", ["reward"], dataset.rewards[:, None])


def ranges(dataset: Dataset) -> Iterator[tuple[Block, np.ndarray, np.ndarray]]:
    """Each block, with the least and the greatest of its columns in all the logs."""
    for index, block in enumerate(blocks(dataset)):
        known = dataset.whole and dataset.whole.census.blocks[index]
        yield block, *((known.min, known.max) if known else extent(block.values))


def side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    """float32 [rows, columns], filled a few rows at a time so that they stay in the cache."""
    values = np.empty((len(columns[0]), len(columns)), np.float32)
    for start in range(0, len(values), 8192):
        rows = slice(start, start + 8192)
        np.stack([each[rows] for each in columns], axis=1, out=values[rows])
    return values


def observed_ranges(dataset: Dataset) -> dict[str, list[float]]:
    """What was logged of each observed column, by which a policy tells new ground from known."""
    return {
        name: np.clip([float(low), float(high)], -9e37, 9e37).tolist()  # Larger counts as no bound at all.
        for block, lows, highs in ranges(dataset)
        if block.role == "observation"
        for name, low, high in zip(block.names, lows, highs, strict=True)
    }
