"""From transitions in the user's units to the rows that agents learn from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from offrl.algorithms import ActorCritic, Agent
from offrl.data import Dataset
from offrl.errors import InputError
from offrl.policy import ActionScaler, ObservationScaler
from offrl.replay import column_widths
from offrl.spec import Discrete, Observations, Spec

_CHUNK = 2**16  # Rows prepared at a time, to keep temporary arrays small.


@dataclass(frozen=True)
class RewardScaler:
    """r <- scale (r + shift - baseline (1 - gamma m)).

    The last term lowers every value by `baseline`, so it changes no advantage and no best action,
    whether or not episodes terminate. Subtracting a plain mean would reward or punish staying alive.
    """

    scale: float = 1.0
    shift: float = 0.0
    baseline: float = 0.0
    gamma: float = 1.0

    @staticmethod
    def fit(agent: Agent, data: Dataset | None) -> RewardScaler:
        if not isinstance(agent, ActorCritic):
            return RewardScaler()
        if data is None:
            return RewardScaler(agent.reward_scale, agent.reward_shift)
        rewards = data.rewards.astype(np.float64) + agent.reward_shift
        unit, baseline = 1.0, 0.0
        if agent.reward_scaling == "return-range":
            unit = float(np.ptp(data.returns)) / 1000
            if unit == 0:
                raise InputError("Every episode has the same return. Use --set reward_scaling=standard.")
        elif agent.reward_scaling != "raw":
            unit = float(rewards.std() if np.ptp(rewards) else abs(rewards[0])) or 1.0
        ending = 1 - agent.gamma * (1 - data.terminals.mean())
        if agent.reward_scaling == "standard" and ending > 0:
            baseline = float(rewards.mean() / ending)  # The one constant value with no mean TD error.
        return RewardScaler(agent.reward_scale / unit, agent.reward_shift, baseline, agent.gamma)

    def __call__(self, rewards: np.ndarray, terminals: np.ndarray) -> np.ndarray:
        offset = self.shift - self.baseline * np.where(terminals, 1, 1 - self.gamma)
        return self.scale * (rewards + offset)


class Preparation:
    def __init__(self, observations: ObservationScaler, rewards: RewardScaler) -> None:
        self.observations, self.rewards = observations, rewards
        action = self.spec.action
        self.actions = None if isinstance(action, Discrete) else ActionScaler(action)

    @staticmethod
    def fit(agent: Agent, spec: Spec, data: Dataset | None) -> Preparation:
        """Without logs there are no statistics, and nothing is standardised."""
        if data is not None and agent.observation_scaling == "standard":
            observations = ObservationScaler.standard(spec, data.observations, agent.std_offset)
        else:
            observations = ObservationScaler.identity(spec)
        return Preparation(observations, RewardScaler.fit(agent, data))

    @property
    def spec(self) -> Spec:
        return self.observations.spec

    def table(self, data: Dataset | None, spare: int = 0) -> np.ndarray:
        """The rows of the logs, and `spare` empty ones after them."""
        table = np.zeros((len(data or ()) + spare, sum(column_widths(self.spec))), np.float32)
        if data is None:
            return table
        next_actions = np.roll(data.actions, -1, axis=0)
        for start in range(0, len(data), _CHUNK):
            chunk = slice(start, min(start + _CHUNK, len(data)))
            table[chunk] = self.rows(
                {name: part[chunk] for name, part in data.observations.items()},
                data.actions[chunk],
                data.rewards[chunk],
                {name: part[chunk] for name, part in data.next_observations.items()},
                data.terminals[chunk],
                next_actions[chunk],
                ~data.ends[chunk],
            )
        return table

    def rows(
        self,
        observations: Observations,
        actions: np.ndarray,
        rewards: np.ndarray,
        next_observations: Observations,
        terminals: np.ndarray,
        next_actions: np.ndarray | None = None,
        has_next_action: np.ndarray | None = None,
    ) -> np.ndarray:
        if next_actions is None or has_next_action is None:
            next_actions, has_next_action = actions, np.zeros_like(terminals)
        if self.actions:
            actions, next_actions = self.actions.to_unit(actions), self.actions.to_unit(next_actions)
        columns = [
            self.observations(observations),
            actions,
            self.rewards(rewards, terminals),
            self.observations(next_observations),
            ~terminals,
            next_actions,
            has_next_action,
        ]
        return np.column_stack(columns).astype(np.float32)
