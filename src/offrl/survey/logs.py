"""Logs without their units, and the episodes that are compared with each other or held out."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from offrl.data import Dataset
from offrl.data.conditions import charged_rewards
from offrl.data.episodes import first_rows, lengths
from offrl.policy import ObservationScaler
from offrl.policy.actions import Amounts
from offrl.spec import MASK, Discrete, Observations, Spec

WIDEST = 256  # Wider observations, such as images, are projected onto this many random directions.
FEWEST_EPISODES, PIECES = 20, 40  # Fewer are cut into about this many pieces.
SHORTEST_HORIZON, LONGEST_HORIZON = 10, 100
_NUMBERS_AT_ONCE = 2**22


def width_of(spec: Spec) -> int:
    return min(spec.features, WIDEST)


def discount_for(data: Dataset) -> float:
    """A critic that looks past the end of every episode learns mostly noise, so it looks a quarter as far.

    That does not hold where an end or a rare reward is what matters, or where episodes are cuts of a series.
    """
    sparse = (data.rewards == np.median(data.rewards)).mean() > 0.5
    if data.terminals.any() or sparse or "segment" in (data.schema or {}):
        return 1 - 1 / LONGEST_HORIZON
    return round(1 - 1 / float(np.clip(lengths(data.ends).max() / 4, SHORTEST_HORIZON, LONGEST_HORIZON)), 3)


class ScaledLogs:
    """Each array has a row for each transition, unless it says otherwise."""

    def __init__(self, data: Dataset) -> None:
        self.spec, self._observed = data.spec, (data.observations, data.next_observations)
        self.discrete = isinstance(data.spec.action, Discrete)
        self.rewards, self.terminals, self.ends = charged_rewards(data), data.terminals, _pieces(data.ends)
        self._actions, self._masks = data.actions, data.observations.get(MASK)
        self.starts, self.lengths = first_rows(self.ends), lengths(self.ends)  # For each episode.
        self._scaler = ObservationScaler.standard(data.spec, data._yardsticks, std_offset=0)

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def observations(self) -> np.ndarray:
        return self.features(self._observed[0], np.arange(len(self)))

    @cached_property
    def next_observations(self) -> np.ndarray:
        return self.features(self._observed[1], np.arange(len(self)))

    @property
    def first_observations(self) -> np.ndarray:
        """For each episode."""
        return self.features(self._observed[0], self.starts)

    @cached_property
    def actions(self) -> np.ndarray:
        """In [-1, 1], or one-hot."""
        space = self.spec.action
        if isinstance(space, Discrete):
            return np.eye(space.size, dtype=np.float32)[self._actions]
        return Amounts(space).encode(self._actions).astype(np.float32)

    @cached_property
    def allowed(self) -> np.ndarray:
        return np.ones(self.actions.shape, bool) if self._masks is None else self._masks

    @cached_property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of two sets of whole episodes. A single row is in both."""
        second = np.repeat(np.random.default_rng(0).permutation(len(self.starts)) % 2 > 0, self.lengths)
        return np.flatnonzero(~second), np.flatnonzero(second if second.any() else ~second)

    def held_out(self, by_half: np.ndarray) -> np.ndarray:
        """From [2, rows, ...], what the half that never saw each row says of it."""
        answers = by_half[0].copy()
        answers[self.halves[0]] = by_half[1][self.halves[0]]
        return answers

    def by_episode(self, values: np.ndarray) -> np.ndarray:
        """The sum over each episode's rows."""
        return np.add.reduceat(values.astype(float), self.starts)

    def features(self, observations: Observations, rows: np.ndarray) -> np.ndarray:
        width = self.spec.features
        directions = None
        if width > WIDEST:
            directions = np.random.default_rng(0).standard_normal((width, WIDEST), np.float32) / width**0.5
        chunks = np.array_split(rows, min(len(rows), -(-len(rows) * width // _NUMBERS_AT_ONCE)))
        scaled = (
            self._scaler({name: part[chunk] for name, part in observations.items()}) for chunk in chunks
        )
        return np.concatenate([x if directions is None else x @ directions for x in scaled], dtype=np.float32)


def _pieces(ends: np.ndarray) -> np.ndarray:
    """A few long episodes would leave nothing to compare, so their stretches count as episodes."""
    if ends.sum() >= FEWEST_EPISODES:
        return ends
    sizes = lengths(ends)
    step, size = np.arange(len(ends)) - np.repeat(first_rows(ends), sizes), np.repeat(sizes, sizes)
    piece = step * np.ceil(size * PIECES / len(ends)) // size
    return ends | (np.diff(piece, append=0) != 0)
