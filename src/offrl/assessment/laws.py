"""The exact laws behind logs with no added noise.

A PID controller sets its output by a linear law of the last few readings and outputs. Each tuning is another
law, and in manual the output is held. Where laws account for the moves, nothing unlogged steered them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from offrl.assessment.episodes import Episodes, Window
from offrl.assessment.memory import UNSEEN, Memory
from offrl.models.regression import GrowingFit

ORDER = 3  # Steps back that a law may read,
MOST_READINGS = 8  # and the features.
MOST_LAWS, SEEDS, SEED_ROWS, FITTED_ROWS, ROWS_PER_SLOPE = 12, 6, 200, 4000, 5
TOLERANCE = 0.1  # Of the moves that excite the process.
LEAST_TOLERANCE = 2e-4
FIRST_LAW = 0.05  # The share of the free steps that one law must account for, or the search ends.
MOST_STRAY_STEPS, MOST_STRAY_MOVES = 0.1, 0.25  # Shares of the steps, and of the squared moves.
NO_LAW = -1


class Laws(NamedTuple):
    """Of one action."""

    memory: Memory
    slopes: np.ndarray  # [laws + 1, inputs]. The last are zero.
    law: np.ndarray  # The one in force at each row.
    by_hand: float  # The share of the squared moves that were made in manual, or on leaving it.
    automatic: float  # The share of the steps that follow a law.
    saturated: float  # The share at a limit.
    forced: float  # The share of the squared moves that went to a limit which no law asked for.

    @property
    def are_several(self) -> bool:
        return len(self.slopes) > 2

    def response(self, window: Window, rows: np.ndarray) -> np.ndarray:
        """How much more than at these logged rows the law in force there asks for."""
        logged = self.memory.episodes.window(rows, ORDER + 1)
        drift = self.memory.context(window) - self.memory.context(logged)
        return (drift * self.slopes[self.law[rows]]).sum(axis=-1)


def find_laws(
    episodes: Episodes, action: int, moves: np.ndarray, braked: np.ndarray, rng: np.random.Generator
) -> Laws | None:
    """None unless they account for the logs. `moves` is the part of the action that excites the process."""
    values, late = episodes.actions[:, action], episodes.step >= ORDER
    at_limit = episodes.at_limit[:, action]
    stopped = at_limit | braked
    limited = _spread(stopped, 0, ORDER)  # A law then reads an output that is not the one it asked for.
    held = late & (values == np.roll(values, 1)) & ~stopped
    manual, memory = _spread(held, 1, ORDER), _readings(episodes, values)
    free = late & ~limited & ~manual
    tolerance = max(TOLERANCE * float(moves.std()), LEAST_TOLERANCE)
    inputs, law, found = memory.logged_context(), np.full(len(values), NO_LAW), list[np.ndarray]()

    fewest = ROWS_PER_SLOPE * int(inputs.any(axis=0).sum())
    while len(found) < MOST_LAWS and len(left := np.flatnonzero(free & (law == NO_LAW))) >= fewest:
        seeds = [
            left,
            *(left[start:][:SEED_ROWS] for start in rng.integers(len(left) - fewest + 1, size=SEEDS)),
        ]
        trials = (_law_from(inputs, values, seed, left, tolerance, rng) for seed in seeds)
        slopes, fits = max(trials, key=lambda trial: trial[1][left].sum())
        if fits[left].sum() < max(fewest, 0 if found else FIRST_LAW * len(left)):
            break
        law[fits & ~held & (law == NO_LAW)] = len(found)
        found.append(slopes)

    lawful, squares = law != NO_LAW, np.square(moves) * late / (np.square(moves[late]).sum() + 1e-30)
    stray = free & ~lawful
    if stray.sum() > MOST_STRAY_STEPS * (late & ~limited).sum() or squares[stray].sum() > MOST_STRAY_MOVES:
        return None
    if not found and np.ptp(values) and stopped.mean() > MOST_STRAY_STEPS:  # It is switched on and off.
        return None

    table = np.array([*found, np.zeros(inputs.shape[1] + 1)], np.float32)
    asked = (inputs @ table[:-1, :-1].T + table[:-1, -1]) * values[:, None] > 1 - tolerance
    forced = at_limit & ~np.roll(limited | manual, 1) & ~asked.any(axis=1)
    latest = np.maximum.accumulate(np.where(lawful, np.arange(len(law)), 0))
    in_force = np.where(late & (lawful | ~manual), law[latest], NO_LAW)
    shares = squares[manual & ~lawful].sum(), lawful.mean(), stopped.mean(), squares[forced].sum()
    return Laws(memory, table[:, :-1], in_force, *map(float, shares))


def _spread(marks: np.ndarray, before: int, after: int) -> np.ndarray:
    return np.any([np.roll(marks, shift) for shift in range(-before, after + 1)], axis=0)


def _readings(episodes: Episodes, values: np.ndarray) -> Memory:
    """The recent past of the actions, and of the few features that tell most about this one."""
    memory = Memory.of(episodes, ORDER, without=[*episodes.ties.copies, *episodes.ties.gaps])
    features = len(episodes.columns.sources)
    unchosen = np.flatnonzero(memory.depths[:features] != UNSEEN).tolist()
    if len(unchosen) <= MOST_READINGS:
        return memory
    rows = np.arange(0, len(values), 1 + len(values) // FITTED_ROWS)
    inputs, signals = memory.logged_context(rows), memory.layout[0][: -episodes.actions.shape[1]]
    fit, depths = GrowingFit(inputs[:, signals >= features], values[rows, None]), memory.depths.copy()
    for _ in range(MOST_READINGS):
        best = min(unchosen, key=lambda each: fit.variances_with(inputs[:, signals == each])[-1, 0])
        fit.add(inputs[:, signals == best])
        unchosen.remove(best)
    depths[unchosen] = UNSEEN
    return Memory(episodes, depths)


def _law_from(
    inputs: np.ndarray,
    values: np.ndarray,
    seed: np.ndarray,
    left: np.ndarray,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The law of most of the rows `seed`, refitted on those `left` that follow it, and where it holds.

    The law is its slopes, and then its intercept.
    """
    for _ in range(3):
        rows = rng.permutation(seed)[:FITTED_ROWS]
        slopes, intercept = _least_deviations(inputs[rows], values[rows], tolerance)
        close = np.abs(values - inputs @ slopes.astype(np.float32) - intercept) < tolerance
        fits = close & (np.roll(close, 1) | np.roll(close, -1))  # One step alone may fit by chance.
        if len(seed := left[fits[left]]) < inputs.shape[1]:
            break
    return np.append(slopes, intercept), fits


def _least_deviations(inputs: np.ndarray, values: np.ndarray, floor: float) -> tuple[np.ndarray, float]:
    """By reweighted least squares. Rows that follow another law hardly count."""
    x, weights = np.column_stack([inputs, np.ones(len(inputs))]), np.ones(len(inputs))
    for _ in range(8):
        weighted = x.T * weights
        solution = np.linalg.solve(
            weighted @ x + 1e-9 * weights.sum() * np.eye(x.shape[1]), weighted @ values
        )
        weights = 1 / (np.abs(values - x @ solution) + floor / 10)
    return solution[:-1], float(solution[-1])
