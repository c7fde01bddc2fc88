"""A dataset's numbers as named columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from offrl.data.dataset import Dataset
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
        is_image = values.ndim > 2 and (part.dtype == "uint8" or values.ndim > 3)
        names = [part.name] if is_image else part.names or _numbered(part.name, values[0].size)
        yield Block("observation", names, values.reshape(-1, len(names)))
    space = dataset.spec.action
    if isinstance(space, Discrete):
        yield Block("action", [space.name or "action"], dataset.actions[:, None] + space.start)
    else:
        yield Block("action", space.names or _numbered("action", space.size), dataset.actions)
    yield Block("reward", ["reward"], dataset.rewards[:, None])


def _numbered(name: str, size: int) -> list[str]:
    return [name] if size == 1 else [f"{name}[{column}]" for column in range(size)]
