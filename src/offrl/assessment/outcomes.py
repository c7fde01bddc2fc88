"""Each member's models of what a step comes to: whether the episode ends early, and the reward."""

from __future__ import annotations

from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from offrl.assessment.episodes import Window
from offrl.assessment.events import Events
from offrl.assessment.memory import Memory
from offrl.assessment.readings import FLAG, end_readings, reward_readings
from offrl.assessment.small_costs import SmallCosts
from offrl.models.arrays import joined
from offrl.models.networks import Loss
from offrl.models.regression import Ensemble, fit_ensemble

REWARD_UPDATES, END_UPDATES, TRIAL_UPDATES = 3000, 2000, 1000
REWARD_LAGS = 4  # Tried for the reward even where the state needs no past.
WORTH_A_PAST = 0.1  # The share of the reward's error that they must explain,
LEAST_FROM_A_PAST = 0.01  # and of its variance.
END_TRIALS = 3  # The resamples on which a reading is tried, since each leaves out few ends.


def fit_ends(events: Events, logged: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> Ensemble:
    """The chance of an early end, from an event."""
    episodes, told = events.memory.episodes, None

    def error_of(inputs: np.ndarray) -> float:
        tried = counts[:END_TRIALS]
        return fmean(_trial_error(inputs, episodes.stops, count, "logistic", rng) for count in tried)

    if episodes.ties.targets:
        told = end_readings(episodes, logged, events.sources, error_of, len(counts))
    return fit_ensemble(logged, episodes.stops[:, None], counts, "logistic", END_UPDATES, rng, told=told)


class RewardModel:
    def __init__(
        self, events: Events, logged: np.ndarray, counts: np.ndarray, effort: float, rng: np.random.Generator
    ) -> None:
        episodes, self.state_lags = events.memory.episodes, events.memory.lags
        rewards = episodes.data.rewards

        def inputs_with(memory: Memory) -> np.ndarray:
            return episodes.at_rows(
                lambda window, rows: self._inputs(logged[rows], episodes.stops[rows], window, memory),
                memory.lags + 1,
            )

        def error_of(inputs: np.ndarray) -> float:
            return _trial_error(inputs, rewards, counts[0], "squared", rng)

        self.memory = _memory_of_reward(events.memory, lambda memory: error_of(inputs_with(memory)))
        inputs, told = inputs_with(self.memory), None
        sources = np.hstack([events.sources, [FLAG, FLAG], self.memory.sources[self.memory.layout[1] > 0]])
        if episodes.ties.targets:
            told = reward_readings(episodes, inputs, sources, error_of, len(counts))
        updates = int(effort * REWARD_UPDATES)
        self.network = fit_ensemble(inputs, rewards[:, None], counts, "squared", updates, rng, told=told)

        predicted, self.small_costs = self.network(inputs)[..., 0], None
        if episodes.ties.targets:
            self.small_costs = SmallCosts.fit(inputs, episodes.actions, sources, rewards - predicted, counts)
            predicted = predicted + self.small_costs(inputs, episodes.actions)
        self.best, self.residuals = max(rewards.max(), predicted.max()), rewards - predicted

    def __call__(self, event: Any, action: Any, stops: Any, window: Window) -> Any:
        inputs = self._inputs(event, stops, window, self.memory)
        expected = self.network(inputs)[..., 0]
        if self.small_costs:
            expected = expected + self.small_costs(inputs, action)
        return expected.clip(max=self.best)

    def _inputs(self, event: Any, stops: Any, window: Window, memory: Memory) -> Any:
        starting = window.step < self.state_lags
        return joined(event, stops[..., None], starting[..., None], memory.past(window))


def _memory_of_reward(of_state: Memory, error_with: Callable[[Memory], float]) -> Memory:
    """None of the past, unless it explains enough of the reward."""
    episodes = of_state.episodes
    none, longer = Memory.of(episodes, 0), of_state.at_least(REWARD_LAGS).at_most(episodes.horizon - 1)
    if not longer.lags:
        return none
    error = error_with(none)
    enough = min((1 - WORTH_A_PAST) * error, error - LEAST_FROM_A_PAST * episodes.data.rewards.var())
    return longer if enough > 0 and error_with(longer) < enough else none


def _trial_error(
    inputs: np.ndarray, targets: np.ndarray, count: np.ndarray, loss: Loss, rng: np.random.Generator
) -> float:
    """Of one member, briefly fitted, on the rows that it left out."""
    trial = fit_ensemble(inputs, targets[:, None], count[None], loss, TRIAL_UPDATES, rng, tune=False)
    return float(np.exp(trial.error))
