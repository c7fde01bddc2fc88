"""Logs as the models see them: frames, coded actions, and where each episode starts and how it ends."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from offrl.assessment.frames import Columns, Limits, frames_of
from offrl.assessment.scope import FEWEST_EPISODES, SHORTEST_BLOCK, too_wide
from offrl.assessment.ties import Ties
from offrl.data import Dataset
from offrl.data.conditions import Condition, conditions_of
from offrl.data.episodes import first_rows, lengths
from offrl.data.selection import select_episodes
from offrl.models.arrays import joined, library_of, operate
from offrl.policy.actions import Codes
from offrl.policy.rules import Actuators
from offrl.spec import Continuous, Discrete

ACTION_OVERHANG, PUSH_OVERHANG = 1.0, 0.15
UNCHANGED = 1e-4  # A smaller change of a code is rounding.
NUMBERS_AT_ONCE = 2**22
ENOUGH_BLOCKS = 4 * FEWEST_EPISODES


class Window(NamedTuple):
    """The recent past of some episodes, oldest first. Before an episode starts, its first frame repeats."""

    frames: np.ndarray  # [..., moments, columns]
    actions: np.ndarray  # [..., moments - 1, codes]: those that led from each frame to the next
    step: np.ndarray  # [...]
    total: np.ndarray  # [..., columns]: the sum of the episode's frames so far
    previous: np.ndarray  # [..., codes]: the last action. An episode finds its first logged one in place,
    held: np.ndarray  # [..., codes]: and for how many steps each code has stood.

    @property
    def frame(self) -> np.ndarray:
        return self.frames[..., -1, :]

    def then(self, action: np.ndarray, frame: np.ndarray) -> Window:
        return Window(
            joined(self.frames[..., 1:, :], frame[..., None, :], axis=-2),
            joined(self.actions[..., 1:, :], action[..., None, :], axis=-2),
            self.step + 1,
            self.total + frame,
            action,
            library_of(action).where(abs(action - self.previous) > UNCHANGED, 1, self.held + 1),
        )


class Episodes:
    """Each array has a row for each transition, unless it says otherwise."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.spec, space = data, data.spec, data.spec.action
        self.discrete = isinstance(space, Discrete)
        self.codes = None if isinstance(space, Discrete) else Codes(space)
        # For each code, its action, and whether that is a choice.
        self.owners = self.codes.columns if self.codes else np.zeros(space.size, int)
        self.chosen = self.codes.chosen if self.codes else np.ones(space.size, bool)
        self.rows = np.arange(len(data))  # Among those of the episodes that these were taken from.
        self.starts, self.lengths = first_rows(data.ends), lengths(data.ends)  # For each episode,
        self.returns = np.add.reduceat(data.rewards.astype(float), self.starts)  # as is this.
        self.eras = np.zeros(len(self.starts), int) if data._eras is None else data._eras  # And this.
        self.episode = np.repeat(np.arange(len(self.starts)), self.lengths)
        self.step = np.arange(len(data)) - self.starts[self.episode]
        self.horizon = int(self.lengths.max())
        self.stops = data.terminals & (self.step < self.horizon - 1)  # It ended before its time was up.

    def __len__(self) -> int:
        return len(self.starts)

    def within(self, kept: np.ndarray) -> Episodes:
        """Some of them, with their columns and actions coded as those of all are."""
        part = Episodes(select_episodes(self.data, kept))
        part.rows, part.columns, part.ties = np.flatnonzero(kept[self.episode]), self.columns, self.ties
        part._action_range = self._action_range
        return part

    def own(self, rows: np.ndarray) -> np.ndarray:
        """From rows of the episodes that these were taken from, to the nearest of their own."""
        return self.rows.searchsorted(rows).clip(max=len(self.rows) - 1)

    @cached_property
    def deviation(self) -> float:
        """Of the logged returns: the scale against which a gain is large or small."""
        return max(float(self.returns.std()), 1e-4 * float(np.abs(self.returns).mean()), 1e-30)

    @cached_property
    def frames(self) -> np.ndarray:
        return frames_of(self.spec, self.data.observations)

    @cached_property
    def following(self) -> np.ndarray:
        return frames_of(self.spec, self.data.next_observations)

    @cached_property
    def followed(self) -> np.ndarray:
        """Whether the next frame was logged. After a terminal, many formats hold only a placeholder."""
        repeated = (self.frames == self.following).all(axis=1) & self.data.terminals
        placeholders = 2 * repeated.sum() > self.data.terminals.sum()
        return ~(self.data.terminals & placeholders)

    @cached_property
    def columns(self) -> Columns:
        following = self.frames if self.horizon == 1 else self.following
        return Columns.of(self.spec, self.frames, following, self.ties)

    @cached_property
    def changes(self) -> np.ndarray:
        """Of the amounts."""
        return (self.following - self.frames)[:, self.columns.amounts]

    @cached_property
    def ties(self) -> Ties:
        if self.horizon == 1 or not self.followed.any():
            return Ties({}, {}, {}, {})
        actions = np.zeros((len(self.data), 0), np.float32) if self.discrete else self.data.actions
        logged = self.frames, actions, self.data.rewards, self.following, self.step
        return Ties.of(*(each[self.followed] for each in logged), before_ends=self.frames[self.stops])

    @cached_property
    def actions(self) -> np.ndarray:
        return self.code(self.data.actions)

    @cached_property
    def at_limit(self) -> np.ndarray:
        """[rows, codes]: at either end of its logged range, as a choice always is."""
        return np.abs(self.actions) >= 1 - 1e-6

    def code(self, actions: Any) -> Any:
        """A discrete action becomes one-hot. Amounts run from -1 to 1 over their logged range."""
        if not self.codes:
            return np.eye(self.spec.action.size, dtype=np.float32)[actions]
        centre, radius = self._action_range
        return ((self.codes.spread(actions, operate) - centre) / radius).astype(np.float32)

    def decode(self, codes: Any) -> Any:
        if not self.codes:
            return codes.argmax(axis=-1)
        centre, radius = self._action_range
        return self.codes.gather(codes * radius + centre, operate)

    def in_units(self, codes: np.ndarray) -> np.ndarray:
        """Each amount in its own units, and each code of a choice as the chance of its value."""
        if not self.codes:
            return codes
        centre, radius = self._action_range
        return np.where(self.chosen, (codes + 1) / 2, codes * radius + centre)

    @property
    def units(self) -> np.ndarray:
        """What a change of 1 in each code is, `in_units`."""
        return self.in_units(np.ones(len(self.owners))) - self.in_units(np.zeros(len(self.owners)))

    @cached_property
    def _action_range(self) -> tuple[np.ndarray, np.ndarray]:
        actions = self.data.actions[:, self.owners]
        low, high = np.where(
            self.chosen, np.array([[-1], [1]], np.float32), [actions.min(axis=0), actions.max(axis=0)]
        )
        return (low + high) / 2, np.where(high > low, (high - low) / 2, np.maximum(np.abs(high), 1))

    @cached_property
    def applied(self) -> np.ndarray:
        """[rows, actions]: the logged actions, where a discrete one is its place."""
        return self.data.actions.reshape(len(self.data), -1).astype(np.float32)

    @cached_property
    def logged_actuators(self) -> Actuators:
        """For each code."""
        first, held = self.step == 0, Actuators.before(self.applied, self.step == 0).held
        return Actuators(self.actions[np.arange(len(first)) - ~first], held[:, self.owners])

    def actuators(self, window: Window) -> Actuators:
        """In a policy's terms, with one row for each of the window's episodes."""
        size, library = self.spec.action.size, library_of(window.held)
        held = library.stack(
            [window.held[..., self.owners == each].min(axis=-1) for each in range(size)], axis=-1
        )
        return Actuators(self.decode(window.previous).reshape(-1, size), held.reshape(-1, size))

    @cached_property
    def breaches(self) -> np.ndarray:
        """[episodes, conditions]: the steps that led to one."""
        return np.add.reduceat(self.breached(self.following).astype(int), self.starts)

    def breached(self, frames: np.ndarray) -> np.ndarray:
        """[..., conditions]"""
        marks = np.array([each.breached(frames) for each in self.conditions], bool)
        return np.moveaxis(marks.reshape(len(marks), *frames.shape[:-1]), 0, -1)

    @cached_property
    def conditions(self) -> list[Condition]:
        return conditions_of(self.spec)

    @cached_property
    def action_limits(self) -> Limits:
        """Stated bounds hold. Those that are merely the logged range would hide what a bolder policy does."""
        space, actions = self.spec.action, self.data.actions
        assert isinstance(space, Continuous)
        low, high = actions.min(axis=0), actions.max(axis=0)
        stated = np.array([space.low, space.high], np.float32)
        guessed = Limits.around(actions, ACTION_OVERHANG)
        return Limits(
            np.where(stated[0] < low, stated[0], np.where(low < high, guessed.low, -np.inf)),
            np.where(stated[1] > high, stated[1], np.where(low < high, guessed.high, np.inf)),
        )

    @cached_property
    def continued(self) -> np.ndarray:
        """For each episode, whether it carries on from the one before, as in a series cut into pieces."""
        continued = np.zeros(len(self), bool)
        amounts, starts = self.columns.amounts, self.starts[1:]
        if not len(amounts) or not len(starts):
            return continued
        scaled = self.columns.inverse_deviation[amounts]
        ends, beginnings = self.following[starts - 1][:, amounts], self.frames[starts][:, amounts]
        gaps = np.square((beginnings - ends) * scaled).sum(axis=1)
        strides = np.square((self.following - self.frames)[:, amounts] * scaled).sum(axis=1)
        unrelated = np.square((beginnings - np.roll(ends, len(ends) // 2, axis=0)) * scaled).sum(axis=1)
        if np.median(gaps) < 0.5 * np.median(unrelated):
            # A cut may drop a row, so the gap can be two strides.
            continued[1:] = (gaps <= 4 * np.quantile(strides, 0.99)) & ~self.data.terminals[starts - 1]
        return continued if continued.mean() >= 0.4 else np.zeros(len(self), bool)

    @property
    def is_series(self) -> bool:
        return not too_wide(self.data) and bool(self.continued.any())

    def so_far(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of its episode's values up to and including it."""
        totals = values.cumsum(axis=0, dtype=float)
        return totals - (totals - values)[self.starts][self.episode]

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.so_far(self.frames)

    def window(self, rows: np.ndarray, moments: int) -> Window:
        back, step = np.arange(moments - 1, -1, -1), self.step[rows]
        earlier = rows[..., None] - np.minimum(back, step[..., None])
        actions = self.actions[earlier[..., :-1]] * (back[:-1] <= step[..., None])[..., None]
        return Window(
            self.frames[earlier], actions, step, self._totals[rows], *self.logged_actuators.at(rows)
        )

    def at_rows(
        self,
        compute: Callable[[Window, np.ndarray], np.ndarray],
        moments: int,
        rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """A function of some logged rows and their windows, which are too large to hold all at once."""
        rows = np.arange(len(self.data)) if rows is None else rows
        chunks = np.array_split(rows, 1 + len(rows) * moments * self.frames.shape[1] // NUMBERS_AT_ONCE)
        return np.concatenate([compute(self.window(chunk, moments), chunk) for chunk in chunks])

    def pushes(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each, a shift of the amounts like a logged departure from the mean, up to the logs' edge."""
        amounts, others = self.columns.amounts, rng.integers(len(self.data), size=rows.shape)
        pushed = (self.frames[rows] + self.frames[others] - self.columns.mean)[..., amounts]
        return pushed.clip(*self._push_limits) - self.frames[rows][..., amounts]

    @cached_property
    def _push_limits(self) -> Limits:
        return Limits.around(self.frames[:, self.columns.amounts], PUSH_OVERHANG)

    @cached_property
    def block(self) -> np.ndarray:
        """What is kept together when rows are drawn: an episode, or a piece of one where they are few."""
        wanted = -(-ENOUGH_BLOCKS // len(self))
        pieces = (self.lengths // SHORTEST_BLOCK).clip(1, wanted)
        within = self.step * pieces[self.episode] // self.lengths[self.episode]
        return (pieces.cumsum() - pieces)[self.episode] + within

    def resamples(self, members: int, rng: np.random.Generator) -> np.ndarray:
        """[members, rows]: how often each row is drawn when whole blocks are. One is always left out."""
        blocks = self.block[-1] + 1
        counts = rng.multinomial(blocks, np.full(blocks, 1 / blocks), members)
        counts[np.arange(members), counts.argmin(axis=1)] = 0
        return counts[:, self.block]

    def folds(self, number: int, rng: np.random.Generator) -> np.ndarray:
        """[number, rows]: 0 for the blocks of that fold, and 1 for the rest."""
        fold = rng.permutation(self.block[-1] + 1)[self.block] % number
        return (fold != np.arange(number)[:, None]).astype(int)
