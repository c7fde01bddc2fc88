"""An ensemble that says what a logged step would have led to from another state, or with another action.

Each member's error on the logged step counts as that step's luck, and is met again. So the logged actions
reproduce the log exactly, and a policy faces the disturbances that the logged controller faced.
"""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from offrl.assessment.episodes import Episodes, Window
from offrl.assessment.events import Events
from offrl.assessment.outcomes import RewardModel, fit_ends
from offrl.assessment.structure import Structure
from offrl.models.arrays import joined, library_of, with_columns
from offrl.models.regression import Ensemble, fit_ensemble, least_squares

CHANGE_UPDATES, LABEL_UPDATES = 2500, 2000
POOR = 0.01  # The quantile of the logged rewards below which a step is costly.

# Where the state is not seen exactly, a slow measurement seems to settle faster than it does. The slack
# models lack this share of its pull towards the usual level, up to this much of a departure on each step.
SLACKENING, MOST_SLACK = 0.3, 0.06
# That takes disturbances. One that they move by under the first of these shares of its deviation follows its
# inputs too closely for it, and gets no slack. From the second on, it gets all.
DISTURBED = 0.05, 0.1


class Luck(NamedTuple):
    """What some logged steps held that the models do not explain, for [members, batch] episodes."""

    rows: np.ndarray
    change: np.ndarray
    spread: np.ndarray  # The size of change that the member expected there.
    reward: np.ndarray
    logged: tuple[np.ndarray, np.ndarray]  # The frames before and after the episode's own logged step.


class Step(NamedTuple):
    frame: np.ndarray
    reward: np.ndarray
    stops: np.ndarray
    doubted: np.ndarray  # The models cannot vouch for what follows.


class Simulator:
    """Predicts in turn the next frame's amounts, its labels, whether the episode stops, and the reward."""

    members, fewest_replayed = 5, 50
    most_stretch = 3.0  # Luck grows and shrinks with the noise that a state and action bring, up to this.

    def __init__(
        self, episodes: Episodes, structure: Structure, rng: np.random.Generator, effort: float = 1
    ) -> None:
        self.effort = effort  # The share of the usual updates that its networks get.
        self.episodes, self.columns, self.structure = episodes, episodes.columns, structure
        self.memory, self.lags = structure.memory, structure.lags
        self.can_stop, self.slack = bool(episodes.stops.any()), np.float32(0)
        self.counts = self._draw_rows(rng)  # [members, rows]

        self._fit_next_frame(rng)
        self.events = Events(self.memory, self.trend if self.lags else None)
        logged = self.events.logged()
        if self.can_stop:
            self.stop = fit_ends(self.events, logged, self.counts, rng)
            self.stop_chances = self.stop(logged)
        self.reward = RewardModel(self.events, logged, self.counts, effort, rng)
        needs = self.lags, self.reward.memory.lags, episodes.ties.lags, episodes.spec.history - 1, 1
        self.moments = max(needs) + 1

    def _draw_rows(self, rng: np.random.Generator) -> np.ndarray:
        return self.episodes.resamples(self.members, rng)

    def _fit_next_frame(self, rng: np.random.Generator) -> None:
        """Steps with only part of a past follow another law, which would bias the slow response."""
        episodes, cause = self.episodes, self.memory.logged_cause()
        known, change = episodes.followed & (episodes.step >= self.lags), episodes.changes
        if self.lags:
            self.trend = least_squares(cause[known], change[known])[0].astype(np.float32)
            self.shocks = (change[known] - cause[known] @ self.trend).std(axis=0)
        self.spread = self.change_residuals = np.zeros((self.members, *change.shape), np.float32)
        if change.size:
            self.change = self._fit_change(cause[known], change[known], self.counts[:, known], rng)
            expected, self.spread = self.change.with_spread(cause)
            self.change_residuals = (change - expected) * episodes.followed[:, None]
        if self.columns.labels:
            inputs = self._with_amounts(cause, episodes.following)
            self.kinds = np.hstack([label.kinds(episodes.following) for label in self.columns.labels])
            self.label = fit_ensemble(
                inputs[known], self.kinds[known], self.counts[:, known], "logistic", LABEL_UPDATES, rng
            )
            self.label_chances = self.label(inputs)

    def _fit_change(
        self, cause: np.ndarray, change: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> Ensemble:
        return fit_ensemble(
            *(cause, change, counts, "gaussian", int(self.effort * CHANGE_UPDATES), rng),
            linear_inputs=self.structure.linear_inputs,
            linear_only=self.structure.external,
        )

    def slackened(self) -> Simulator:
        """The same models, except that a departure from the log dies away more slowly. They need lags."""
        slack, amounts = copy.copy(self), self.columns.amounts
        pull = -self.trend[amounts].diagonal() * self.columns.inverse_deviation[amounts]
        wandering = self.shocks * self.columns.inverse_deviation[amounts] / np.sqrt(2 * pull.clip(1e-6))
        exposed = np.interp(wandering, DISTURBED, (0, 1)) * ~self.structure.external
        slack.slack = ((SLACKENING * pull).clip(0, MOST_SLACK) * exposed).astype(np.float32)
        return slack

    def wary(self) -> Simulator | None:
        """The same models with doubt where they disagree, if they can say where."""
        return None

    def luck(self, rows: np.ndarray, own_rows: np.ndarray) -> Luck:
        """That of `rows`. Set points are no luck, and stay those of `own_rows`."""
        at, episodes = (np.arange(self.members)[:, None], rows), self.episodes
        logged = episodes.frames[own_rows], episodes.following[own_rows]
        return Luck(rows, self.change_residuals[at], self.spread[at], self.reward.residuals[at], logged)

    def step(self, window: Window, action: np.ndarray, luck: Luck, rng: np.random.Generator) -> Step:
        """For [members, batch] episodes."""
        cause, at = self.memory.cause(window, action), (np.arange(self.members)[:, None], luck.rows)
        frame, doubted = self._moved(window, action, cause, luck, rng)
        if self.columns.labels:
            now, then = self.label(self._with_amounts(cause, frame)), self.label_chances[at]
            for label, own in self.columns.label_outputs():
                kind = redraw(now[..., own], then[..., own], self.kinds[luck.rows, own], rng)
                frame = with_columns(frame, label.columns, label.values[kind])

        event, stops = self.events(window, action, frame), np.zeros(luck.rows.shape, bool)
        if self.can_stop:
            now, then = (joined(1 - each, each) for each in (self.stop(event), self.stop_chances[at]))
            stops = redraw(now, then, self.episodes.stops[luck.rows][..., None] == [False, True], rng) == 1
        return Step(frame, self.reward(event, action, stops, window) + luck.reward, stops, doubted)

    def smooth_step(self, window: Window, action: Any, luck: Luck) -> Step:
        """A step that JAX can differentiate. Labels go as they were logged, and `stops` is a chance."""
        frame, doubted = self._moved(window, action, self.memory.cause(window, action), luck, None)
        for label in self.columns.labels:
            frame = with_columns(frame, label.columns, luck.logged[1][..., label.columns])
        event = self.events(window, action, frame)
        stops = self.stop(event)[..., 0] if self.can_stop else 0 * luck.reward
        return Step(frame, self.reward(event, action, stops, window) + luck.reward, stops, doubted)

    def forecast(self, window: Window, rows: np.ndarray, rng: np.random.Generator) -> Step:
        """The step with the actions of some logged rows, and no luck in the amounts or the reward."""
        luck, action = self.luck(rows, rows), self.episodes.actions[rows]
        return self.step(window, action, luck._replace(change=0 * luck.change, reward=0 * luck.reward), rng)

    def runs_away(self, step: Step) -> Any:
        """Whether only the limit of a replay holds back an amount that the actions reach, and that costs."""
        (low, high), amounts = self._escapes, step.frame[..., self.columns.amounts]
        return ((amounts <= low) | (amounts >= high)).any(axis=-1) & (step.reward < self._poor) & ~step.stops

    @cached_property
    def _poor(self) -> float:
        rewards = self.episodes.data.rewards
        return float(np.quantile(rewards, POOR) - 1e-3 * np.abs(rewards).mean())

    @cached_property
    def _escapes(self) -> tuple[np.ndarray, np.ndarray]:
        logged, (low, high) = self.episodes.following[:, self.columns.amounts], self.columns.limits
        own = ~self.structure.external
        return (
            np.where(own & (low < logged.min(axis=0)), low, -np.inf),
            np.where(own & (high > logged.max(axis=0)), high, np.inf),
        )

    def _moved(
        self, window: Window, action: Any, cause: Any, luck: Luck, rng: np.random.Generator | None
    ) -> tuple[Any, Any]:
        """The next frame but for its labels, and whether it is doubted."""
        frame, amounts, ties = window.frame, self.columns.amounts, self.episodes.ties
        doubted = np.zeros(window.step.shape, bool)
        if len(amounts):
            expected, spread, doubted = self._expect(cause)
            stretch = (spread / luck.spread).clip(1 / self.most_stretch, self.most_stretch)
            # Until the past is whole, luck stands for what was done before the start.
            stretch = library_of(stretch).where(window.step[..., None] < self.lags, 1, stretch)
            drift = self.slack * (frame - luck.logged[0])[..., amounts]
            frame = self.columns.moved(frame, expected + stretch * luck.change + drift, rng)
        if ties.columns:
            actions = joined(window.actions, action[..., None, :], axis=-2)
            actions = actions if self.episodes.discrete else self.episodes.decode(actions)
            frame = ties.applied(frame, window.frames, actions, window.step, luck.logged)
        return frame, doubted

    def _expect(self, cause: Any) -> tuple[Any, Any, Any]:
        """Each member's change and its spread, and whether it is doubted."""
        return *self.change.with_spread(cause), np.zeros(cause.shape[:-1], bool)

    def _with_amounts(self, cause: np.ndarray, following: np.ndarray) -> np.ndarray:
        return joined(cause, self.columns.features(following)[..., self.columns.amounts])


def redraw(now: np.ndarray, then: np.ndarray, happened: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The outcome under the chances `now`, given the luck that made `happened` win under the chances `then`.

    Outcomes race, each finishing at an exponential variate over its chance. The variates are drawn given the
    logged winner, so unchanged chances give the logged outcome. This is the Gumbel-max causal model.
    """
    winning_time = rng.exponential(size=(*then.shape[:-1], 1)) / then.sum(axis=-1, keepdims=True)
    variates = winning_time * then + ~happened * rng.exponential(size=then.shape)
    return (variates / np.maximum(now, 1e-30)).argmin(axis=-1)
