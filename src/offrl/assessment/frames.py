"""A frame is one moment of an observation as a flat vector in the user's units, with any mask at its end."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from offrl.assessment.ties import Ties
from offrl.data.conditions import newest
from offrl.models.arrays import joined, library_of, with_columns
from offrl.spec import MASK, Observations, Part, Spec

FEW_VALUES = 6  # A column with no more than this is modelled as a label.
FEW_COMBINATIONS = 32
OVERHANG = 0.5  # How far a replay may leave a column's logged range, as a share of that range.
OFF_CIRCLE = 0.003  # Allows for a cosine and a sine that were rounded to three places.


def frames_of(spec: Spec, observations: Observations) -> np.ndarray:
    """[batch, columns]: the newest frame of each observation."""
    frames = newest(spec, observations)
    return joined(frames, observations[MASK]) if spec.masked else frames


def observations_of(spec: Spec, frames: np.ndarray) -> Observations:
    """What a policy sees, from [batch, moments, columns] with the oldest first."""
    recent, observations, start = frames[:, -max(spec.history, 1) :], {}, 0
    for part in spec.parts:
        values = recent[..., start : (start := start + width_of(spec, part))]
        observations[part.name] = values.reshape(len(frames), *part.shape).astype(part.dtype)
    if spec.masked:
        allowed = frames[:, -1, start:] > 0
        observations[MASK] = allowed | ~allowed.any(axis=1, keepdims=True)
    return observations


def width_of(spec: Spec, part: Part) -> int:
    return math.prod(part.shape[1:] if spec.history else part.shape)


class Limits(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def around(values: np.ndarray, overhang: float, steered: np.ndarray | bool = False) -> Limits:
        """Each column's range, widened except where values pile up at its end, which shows a real limit.

        One that is `steered` to a set point piles up there, and may still go further.
        """
        low, high = values.min(axis=0), values.max(axis=0)
        slack, pile = overhang * (high - low), np.where(steered, np.inf, max(3, len(values) // 1000))
        return Limits(
            np.where((values == low).sum(axis=0) >= pile, low, low - slack),
            np.where((values == high).sum(axis=0) >= pile, high, high + slack),
        )


class Label(NamedTuple):
    """Columns that together take one of a few values."""

    columns: np.ndarray
    values: np.ndarray  # [kinds, columns]

    def kinds(self, frames: np.ndarray) -> np.ndarray:
        """[batch, kinds], true for the one that each frame holds."""
        return (frames[:, None, self.columns] == self.values).all(axis=-1)


@dataclass(frozen=True, eq=False)
class Columns:
    """How each column of a frame behaves. One that never changes within an episode is simply carried on."""

    mean: np.ndarray
    inverse_deviation: np.ndarray  # 0 for a constant or a category.
    one_hot: tuple[np.ndarray, np.ndarray]  # For each extra feature, its column and the value that sets it.
    amounts: np.ndarray  # The columns that change by degrees,
    limits: Limits  # how far they may go,
    whole: np.ndarray  # and whether they are counts.
    angles: np.ndarray  # [pairs, 2]: columns that are the cosine and sine of one angle.
    labels: tuple[Label, ...]

    @staticmethod
    def of(spec: Spec, frames: np.ndarray, following: np.ndarray, ties: Ties) -> Columns:
        both = np.concatenate([frames, following])
        distinct = [np.unique(column) for column in both.T]
        categories = _category_columns(spec)
        few = np.array([len(values) <= FEW_VALUES or i in categories for i, values in enumerate(distinct)])
        changes = (frames != following).any(axis=0)
        changes[ties.columns] = False  # They follow rules of their own.
        amounts = np.flatnonzero(changes & ~few)

        varies = np.array([len(values) > 1 and i not in categories for i, values in enumerate(distinct)])
        inverse = np.divide(1, both.std(axis=0, dtype=float), out=np.zeros(len(varies)), where=varies)
        pairs = np.array([(i, value) for i in categories for value in distinct[i]]).reshape(-1, 2)
        return Columns(
            mean=both.mean(axis=0, dtype=float).astype(np.float32),
            inverse_deviation=inverse.astype(np.float32),
            one_hot=(pairs[:, 0].astype(int), pairs[:, 1]),
            amounts=amounts,
            limits=Limits.around(following[:, amounts], OVERHANG, np.isin(amounts, [*ties.targets.values()])),
            whole=(both[:, amounts] % 1 == 0).all(axis=0),
            angles=_angles(both, amounts),
            labels=_labels(both, np.flatnonzero(changes & few)),
        )

    def features(self, frames: np.ndarray) -> np.ndarray:
        """Standardised numbers, then each category one-hot."""
        standard, (columns, values) = (frames - self.mean) * self.inverse_deviation, self.one_hot
        if not len(columns):
            return standard
        return joined(standard, frames[..., columns] == values)

    @cached_property
    def sources(self) -> np.ndarray:
        """The column behind each feature."""
        return np.append(np.arange(len(self.mean)), self.one_hot[0])

    def some_features(self, frames: np.ndarray, moments: np.ndarray, which: np.ndarray) -> Any:
        """From [..., moments, columns], each of the features `which` at its own moment."""
        columns, wanted = self.sources[which], np.append(np.zeros_like(self.mean), self.one_hot[1])[which]
        values = frames[..., moments, columns]
        standard = (values - self.mean[columns]) * self.inverse_deviation[columns]
        return standard + (which >= len(self.mean)) * (values == wanted)

    def label_outputs(self) -> Iterator[tuple[Label, slice]]:
        """Each label, and where its kinds lie among those of all."""
        start = 0
        for label in self.labels:
            yield label, slice(start, start := start + len(label.values))

    def moved(self, frames: np.ndarray, change: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """The frames with `change` added to their amounts. Without `rng`, counts are not rounded."""
        amounts, (low, high) = frames[..., self.amounts] + change, self.limits
        if rng and self.whole.any():  # Rounding at random keeps effects of less than one unit.
            amounts = np.where(self.whole, np.floor(amounts + rng.random(amounts.shape)), amounts)
        limits = np.where(self.whole, np.ceil(low), low), np.where(self.whole, np.floor(high), high)
        moved = with_columns(frames, self.amounts, amounts.clip(*limits))
        if not len(self.angles):
            return moved
        pairs = moved[
            ..., self.angles
        ]  # Small errors would carry them off the circle, where no model has been.
        radius = library_of(pairs).linalg.norm(pairs, axis=-1, keepdims=True)
        return with_columns(moved, self.angles, pairs / radius.clip(1e-9))


def _angles(frames: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    squares = {column: np.square(frames[:, column], dtype=float) for column in amounts}
    candidates = [column for column, square in squares.items() if square.max() < 1 + OFF_CIRCLE]
    pairs = [
        (first, second)
        for first, second in combinations(candidates, 2)
        if np.abs(squares[first] + squares[second] - 1).max() < OFF_CIRCLE
    ]
    return np.array(pairs, int).reshape(-1, 2)


def _category_columns(spec: Spec) -> list[int]:
    columns, start = [], 0
    for part in spec.parts:
        width = width_of(spec, part)
        columns += [start + category.column for category in part.categories if category.column < width]
        start += width
    return columns


def _labels(frames: np.ndarray, columns: np.ndarray) -> tuple[Label, ...]:
    """One label for all the columns where that is small, so that a replay makes only logged combinations."""
    if not len(columns):
        return ()
    if len(logged := np.unique(frames[:, columns], axis=0)) <= FEW_COMBINATIONS:
        return (Label(columns, logged),)
    return tuple(Label(column, np.unique(frames[:, column], axis=0)) for column in columns[:, None])
