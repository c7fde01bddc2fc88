"""Columns that follow a rule and need no model: set points, gaps from them, and lagged copies of others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from offrl.data.moments import correlation
from offrl.models.arrays import joined, library_of, with_columns
from offrl.models.regression import unexplained

LONGEST_LAG, PROBES, ROWS = 64, 8, 20_000
MOST_CHANGES, MOST_RAMPING = 0.1, 0.9  # The shares of steps on which a set point, or any target, may change.
FOLLOWS = 0.5  # The most that its squared gap from a measurement may be, over that of unrelated columns.
CHARGED = 0.3  # The least correlation of that gap with the cost.
TRIPS = 3.0  # Or else the standard errors by which it is wider than usual before early ends.
ROUNDING = 0.01  # Of a logged gap, over its deviation.


@dataclass(frozen=True, eq=False)
class Ties:
    targets: dict[int, int]  # The measurement that is held to each.
    set_points: dict[int, int]  # Those that seldom change. One that ramps is modelled as a measurement is.
    gaps: dict[int, tuple[int, int]]  # The first column less the second.
    copies: dict[int, tuple[int, int]]  # The source, where actions count after the columns, and the lag.

    @staticmethod
    def of(
        frames: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        following: np.ndarray,
        step: np.ndarray,
        *,
        before_ends: np.ndarray,
    ) -> Ties:
        copies = _copies(np.hstack([frames, actions]), following, step)
        rows = slice(None, None, 1 + len(frames) // ROWS)
        targets = _targets(frames[rows], following[rows], rewards[rows], before_ends, copies)
        steady = (frames[rows] != following[rows]).mean(axis=0) <= MOST_CHANGES
        set_points = {column: targets[column] for column in sorted(targets) if steady[column]}
        return Ties(targets, set_points, _gaps(frames[rows], set_points), copies)

    @property
    def columns(self) -> list[int]:
        return [*self.set_points, *self.gaps, *self.copies]

    @property
    def lags(self) -> int:
        return max((lag for _, lag in self.copies.values()), default=0)

    def applied(self, frame: Any, frames: Any, actions: Any, step: Any, logged: tuple[Any, Any]) -> Any:
        """The next `frame` with these columns filled in.

        `frames` and `actions` end with those of this step. `logged` is the log's frame there, and its next.
        """
        library, (before, after) = library_of(frame), logged
        if given := np.array(list(self.set_points), int).tolist():
            kept = (before == after)[..., given]
            frame = with_columns(frame, given, library.where(kept, frames[..., -1, given], after[..., given]))
        if self.copies:
            columns, (sources, lags) = list(self.copies), np.array(list(self.copies.values())).T
            signals = joined(frames[..., -self.lags - 1 :, :], actions[..., -self.lags - 1 :, :])
            copied = library.where(
                step[..., None] >= lags - 1, signals[..., -lags, sources], after[..., columns]
            )
            frame = with_columns(frame, columns, copied)
        if self.gaps:
            first, second = np.array(list(self.gaps.values())).T
            frame = with_columns(frame, list(self.gaps), frame[..., first] - frame[..., second])
        return frame


def _copies(signals: np.ndarray, following: np.ndarray, step: np.ndarray) -> dict[int, tuple[int, int]]:
    """A few rows suggest a source and a lag, and all the rows must bear them out."""
    copies: dict[int, tuple[int, int]] = {}
    longest = min(LONGEST_LAG, int(np.median(step)) + 1)

    def origin(column: int) -> int:
        return origin(copies[column][0]) if column in copies else column

    for column, values in enumerate(following.T):
        changed = np.flatnonzero((values != signals[:, column]) & (step >= longest - 1))
        probes = changed[np.unique(values[changed], return_index=True)[1]]
        if len(probes) < 2:
            continue
        probes = probes[:: 1 + len(probes) // PROBES]
        earlier = signals[probes[:, None] - np.arange(longest)]
        for back, source in np.argwhere((earlier == values[probes, None, None]).all(axis=0)).tolist():
            rows = np.flatnonzero(step >= back)
            if origin(source) != column and np.array_equal(signals[rows - back, source], values[rows]):
                copies[column] = source, back + 1
                break
    return copies


def _targets(
    frames: np.ndarray,
    following: np.ndarray,
    rewards: np.ndarray,
    before_ends: np.ndarray,
    copies: dict[int, tuple[int, int]],
) -> dict[int, int]:
    """One is often held, a measurement follows it in the same units, and the gap between them costs or trips.

    A loop that costs little shows only in what the dearer ones leave of the cost.
    """
    changes, variances = (frames != following).mean(axis=0), frames.var(axis=0, dtype=float)
    own = (variances > 0) & ~np.isin(np.arange(len(changes)), list(copies))
    held, moving = own & (changes <= MOST_RAMPING), own & (changes > MOST_CHANGES)
    close = cdist(frames.T, frames.T, "sqeuclidean") / len(frames) < FOLLOWS * np.add.outer(*[variances] * 2)
    pairs = np.argwhere(np.outer(held, moving) & np.less.outer(changes, changes) & close).tolist()
    found, left = dict[int, int](), -rewards

    def evidence(pair: list[int]) -> float:
        gap, last = (np.abs(each[:, pair[0]] - each[:, pair[1]]) for each in (frames, before_ends))
        steady = changes[pair[0]] <= MOST_CHANGES
        costs = max(correlation(gap, left), steady * correlation(gap, -rewards))
        trips = (last - gap.mean()).sum() / (gap.std() * np.sqrt(len(last)) + 1e-30)
        return max(costs / CHARGED, trips / TRIPS)

    while pairs and evidence(best := max(pairs, key=evidence)) > 1:
        found[best[0]], pairs = best[1], [pair for pair in pairs if pair[0] not in best]
        gaps = np.abs(gaps_from(found, frames, following))
        gaps = gaps / (gaps.max(axis=0) + 1e-30)
        left = unexplained(np.hstack([gaps, gaps**2]), -rewards)
    return found


def gaps_from(targets: dict[int, int], frame: Any, following: Any) -> Any:
    """Of each target's measurement: before the step, across it and after it."""
    wanted, measured = np.array(list(targets.items())).T
    moments = (frame, frame), (frame, following), (following, following)
    return joined(*(first[..., wanted] - second[..., measured] for first, second in moments))


def _gaps(frames: np.ndarray, set_points: dict[int, int]) -> dict[int, tuple[int, int]]:
    found = {}
    for pair in set_points.items():
        for first, second in pair, pair[::-1]:
            gap = frames[:, first] - frames[:, second]
            for column in np.flatnonzero(np.abs(frames - gap[:, None]).max(axis=0) < ROUNDING * gap.std()):
                found[int(column)] = first, second
    return found
