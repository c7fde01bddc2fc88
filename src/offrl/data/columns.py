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
        is_image = len(part.shape) > 1 and (part.dtype == "uint8" or len(part.shape) > 2)
        names = [part.name] if is_image else part.names or _numbered(part.name, part.size)
        yield Block("observation", names, dataset.observations[part.name].reshape(-1, len(names)))
    space = dataset.spec.action
    if isinstance(space, Discrete):
        yield Block("action", ["action"], dataset.actions[:, None] + space.start)
    else:
        yield Block("action", space.names or _numbered("action", space.size), dataset.actions)
    yield Block("reward", ["reward"], dataset.rewards[:, None])


def _numbered(name: str, size: int) -> list[str]:
    return [name] if size == 1 else [f"{name}[{column}]" for column in range(size)]
