"""From transitions in the user's units to the rows that agents learn from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from offrl.algorithms import Agent, OnlineAgent
from offrl.data import Dataset
from offrl.errors import InputError
from offrl.policy import ActionScaler, ObservationScaler
from offrl.replay import column_widths
from offrl.spec import MASK, Discrete, Observations, Spec

_CHUNK = 2**16  # Rows prepared at a time, to keep temporary arrays small.


@dataclass(frozen=True)
class RewardScaler:
    """r <- scale (clip(r) + shift - baseline (1 - gamma m)).

    The last term lowers every value by `baseline`, so it changes no advantage and no best action,
    whether or not episodes terminate. Subtracting a plain mean would reward or punish staying alive.
    """

    scale: float = 1.0
    shift: float = 0.0
    baseline: float = 0.0
    gamma: float = 1.0
    clip: float | None = None

    @staticmethod
    def fit(agent: Agent, data: Dataset | None) -> RewardScaler:
        if not isinstance(agent, OnlineAgent):
            return RewardScaler()
        if data is None:
            return RewardScaler(agent.reward_scale, agent.reward_shift, clip=agent.reward_clip)
        rewards = _clipped(data.rewards.astype(np.float64), agent.reward_clip) + agent.reward_shift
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
        return RewardScaler(
            agent.reward_scale / unit, agent.reward_shift, baseline, agent.gamma, agent.reward_clip
        )

    def __call__(self, rewards: np.ndarray, terminals: np.ndarray) -> np.ndarray:
        offset = self.shift - self.baseline * np.where(terminals, 1, 1 - self.gamma)
        return self.scale * (_clipped(rewards, self.clip) + offset)


def _clipped(rewards: np.ndarray, limit: float | None) -> np.ndarray:
    return rewards if limit is None else rewards.clip(-limit, limit)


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
            self._features(observations, len(rewards)),
            actions,
            self.rewards(rewards, terminals),
            self._features(next_observations, len(rewards)),
            ~terminals,
            next_actions,
            has_next_action,
        ]
        if self.spec.masked:  # Logs without masks may be fine-tuned in an environment that has them.
            everything = np.ones((len(rewards), self.spec.action.size))
            columns += [each.get(MASK, everything) for each in (observations, next_observations)]
        return np.concatenate([each.reshape(len(rewards), -1) for each in columns], axis=1, dtype=np.float32)

    def to_user(self, chosen: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """From actions in [-1, 1], or from a score for each discrete one."""
        if isinstance(self.spec.action, Discrete):
            scores = chosen if mask is None else np.where(mask, chosen, -np.inf)
            return self.spec.action.start + scores.argmax(axis=1)
        assert self.actions is not None
        return self.actions.to_user(chosen)

    def _features(self, observations: Observations, count: int) -> np.ndarray:
        scaler = self.observations.without_images
        return scaler(observations) if scaler.spec.parts else np.zeros((count, 0), np.float32)
