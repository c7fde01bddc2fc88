"""Statistics of columns. Those of whole logs add up, so that logs of any size need one pass."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

CHUNK_CELLS = 1_000_000


def extent(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest of each column. NumPy reduces a few long rows far faster than many short."""
    width = values.shape[1]
    whole = len(values) - len(values) % 256
    if whole:
        folded = values[:whole].reshape(-1, 256 * width)
        values = np.vstack(
            [*np.reshape([folded.min(axis=0), folded.max(axis=0)], (2, 256, width)), values[whole:]]
        )
    return values.min(axis=0), values.max(axis=0)


@dataclass(frozen=True)
class Moments:
    """Of each column."""

    count: int
    mean: np.ndarray
    squares: np.ndarray  # The sum of the squared distances from the mean.
    min: np.ndarray
    max: np.ndarray

    @staticmethod
    def of(values: np.ndarray) -> Moments:
        mean = values.mean(axis=0, dtype=np.float64)
        # In chunks, as a float64 copy of a set of images would be eight times their size.
        chunks = np.array_split(values, 1 + values.size // CHUNK_CELLS)
        squares = np.sum([np.square(chunk - mean).sum(axis=0) for chunk in chunks], axis=0)
        return Moments(len(values), mean, squares, *extent(values))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.squares / self.count) * (self.max > self.min)

    def __add__(self, other: Moments) -> Moments:
        """Chan, Golub and LeVeque's update, which subtracts no large squares."""
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + np.square(gap) * (self.count * other.count / count)
        low, high = np.minimum(self.min, other.min), np.maximum(self.max, other.max)
        return Moments(count, self.mean + gap * (other.count / count), squares, low, high)


@dataclass(frozen=True)
class Census:
    """All that `inspect` counts."""

    rows: int
    terminals: int
    dropped: Counter[str]
    lengths: Counter[int]  # How many episodes have each number of transitions.
    returns: Moments
    blocks: tuple[Moments, ...]  # As in `columns.blocks`.

    @property
    def transitions(self) -> int:
        return sum(length * episodes for length, episodes in self.lengths.items())

    @property
    def median_length(self) -> float:
        lengths, episodes = np.transpose(sorted(self.lengths.items()))
        middles = (episodes.sum() - 1) // 2, episodes.sum() // 2
        return float(lengths[episodes.cumsum().searchsorted(middles, "right")].mean())

    def __add__(self, other: Census) -> Census:
        return Census(
            self.rows + other.rows,
            self.terminals + other.terminals,
            self.dropped + other.dropped,
            self.lengths + other.lengths,
            self.returns + other.returns,
            tuple(ours + theirs for ours, theirs in zip(self.blocks, other.blocks, strict=True)),
        )


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Pearson's, or 0 where either is constant or two points would make it perfect."""
    return float(np.corrcoef(x, y)[0, 1]) if len(x) > 2 and np.ptp(x) > 0 and np.ptp(y) > 0 else 0.0
