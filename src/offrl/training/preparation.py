"""From transitions in the user's units to the rows that agents learn from."""

from __future__ import annotations

import numpy as np

from offrl.batch import Needs
from offrl.data import Dataset
from offrl.data.conditions import charged_rewards
from offrl.policy import ObservationScaler
from offrl.policy.actions import codec_for
from offrl.replay import Layout
from offrl.rewards import RewardScaler
from offrl.spec import MASK, Discrete, Observations, Spec

_CHUNK = 2**16  # Rows prepared at a time, to keep temporary arrays small.


class Preparation:
    def __init__(self, observations: ObservationScaler, rewards: RewardScaler) -> None:
        self.observations, self.rewards = observations, rewards
        self.layout, self.actions = Layout.of(self.spec), codec_for(self.spec.action)

    @staticmethod
    def fit(needs: Needs, spec: Spec, data: Dataset | None) -> Preparation:
        observations = ObservationScaler.fit(spec, data._yardsticks if data else None, needs.std_offset)
        return Preparation(observations, RewardScaler.fit(needs.rewards, data))

    @property
    def spec(self) -> Spec:
        return self.observations.spec

    def table(self, data: Dataset | None, spare: int = 0) -> np.ndarray:
        """The rows of the logs, and `spare` empty ones after them."""
        table = np.zeros((len(data or ()) + spare, self.layout.width), np.float32)
        if data is None:
            return table
        next_actions, rewards = np.roll(data.actions, -1, axis=0), charged_rewards(data)
        for start in range(0, len(data), _CHUNK):
            chunk = slice(start, min(start + _CHUNK, len(data)))
            table[chunk] = self.rows(
                {name: part[chunk] for name, part in data.observations.items()},
                data.actions[chunk],
                rewards[chunk],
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
        if not isinstance(self.spec.action, Discrete):  # A `Dataset` holds the places of choices already.
            actions, next_actions = self.actions.encode(actions), self.actions.encode(next_actions)
        columns = {
            "observation": self._features(observations, len(rewards)),
            "action": actions,
            "reward": self.rewards(rewards, terminals),
            "next_observation": self._features(next_observations, len(rewards)),
            "continues": ~terminals,
            "next_action": next_actions,
            "has_next_action": has_next_action,
        }
        if self.spec.masked:  # Logs without masks may be fine-tuned in an environment that has them.
            everything = np.ones((len(rewards), self.spec.action.size))
            columns["mask"] = observations.get(MASK, everything)
            columns["next_mask"] = next_observations.get(MASK, everything)
        return self.layout.pack(columns)

    def to_user(self, chosen: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """From actions in [-1, 1], or from a score for each discrete one."""
        if isinstance(self.spec.action, Discrete):
            chosen = (chosen if mask is None else np.where(mask, chosen, -np.inf)).argmax(axis=1)
        return self.actions.decode(chosen)

    def _features(self, observations: Observations, count: int) -> np.ndarray:
        scaler = self.observations.without_images
        return scaler(observations) if scaler.spec.parts else np.zeros((count, 0), np.float32)
