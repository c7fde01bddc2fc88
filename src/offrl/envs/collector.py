"""Transitions from a vector environment, whatever its way of resetting."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from offrl.envs import EnvError, blamed_on_environment
from offrl.envs.make import autoreset_mode
from offrl.envs.spaces import fit_to_space
from offrl.spec import Observations, Spec
from offrl.storage import Arrays

logger = logging.getLogger(__name__)


class Step(NamedTuple):
    """A row for each environment."""

    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Observations  # At an episode's end, its true final observation.
    terminals: np.ndarray
    ends: np.ndarray
    real: np.ndarray  # False where the environment only reset, and ignored the action.


class Collector:
    """Seeds each episode and remembers its actions, so that a resumed run can return to where it was."""

    def __init__(self, env: VectorEnv, spec: Spec, seed: int) -> None:
        self.env, self.spec, self.seed, self.mode = env, spec, seed, autoreset_mode(env)
        # Other vector environments may ignore a reset mask, so they are left to reset themselves.
        self.resets_singly = self.mode == AutoresetMode.DISABLED or isinstance(
            env, SyncVectorEnv | AsyncVectorEnv
        )
        self.started = 0  # Episodes, in all.
        self.numbers = np.zeros(env.num_envs, np.int64)  # Which episode each environment is in.
        self.actions: list[list[np.ndarray]] = [[] for _ in range(env.num_envs)]
        self.observations: Observations = {}
        self._resetting = np.zeros(env.num_envs, bool)

    def begin(self, position: Arrays) -> None:
        """Start new episodes, or return to a saved `position`."""
        with blamed_on_environment():
            if position:
                self.started = int(position["started"])
                if self.resets_singly and self._replay(position):
                    return
                logger.warning("The environment did not repeat the saved episode, so a new one starts.")
            self.observations = self._begin_episodes(np.ones(self.env.num_envs, bool))

    def step(self, actions: np.ndarray) -> Step:
        """If the environment fails, `position` stays as it was before this step."""
        with blamed_on_environment():
            actions = fit_to_space(actions, self.env.single_action_space)
            observation, rewards, terminals, timeouts, info = self.env.step(actions.copy())
            terminals = np.array(terminals, bool)
            ends, real = terminals | np.asarray(timeouts, bool), ~self._resetting
            current = self._split(observation)
            final = self._final(current, info, ends) if self.mode == AutoresetMode.SAME_STEP else current
            _require_finite("reward", np.asarray(rewards, np.float32))
            if self.resets_singly and ends.any():
                current = self._begin_episodes(ends)
        if self.resets_singly:
            for index in np.flatnonzero(~ends):
                self.actions[index].append(actions[index])
        elif self.mode == AutoresetMode.NEXT_STEP:
            self._resetting = ends
        step = Step(self.observations, actions, np.array(rewards), final, terminals, ends, real)
        self.observations = current
        return step

    def position(self) -> Arrays:
        space = self.env.single_action_space
        return {
            "started": np.array(self.started),
            "numbers": self.numbers.copy(),
            **{f"actions/{i}": np.array(taken, space.dtype) for i, taken in enumerate(self.actions)},
            **{f"observation/{name}": part for name, part in self.observations.items()},
        }

    def _begin_episodes(self, mask: np.ndarray) -> Observations:
        numbers = np.where(mask, self.started + np.cumsum(mask) - 1, self.numbers)
        observations = self._reset(mask, numbers)
        self.numbers, self.started = numbers, self.started + int(mask.sum())
        self.actions = [[] if reset else taken for reset, taken in zip(mask, self.actions, strict=True)]
        return observations

    def _reset(self, mask: np.ndarray, numbers: np.ndarray) -> Observations:
        seeds = [int(np.random.SeedSequence([self.seed, 1, n]).generate_state(1)[0] >> 1) for n in numbers]
        seed: Any = seeds if self.resets_singly else seeds[0]
        return self._split(self.env.reset(seed=seed, options=None if mask.all() else {"reset_mask": mask})[0])

    def _replay(self, position: Arrays) -> bool:
        """The environments step together, so a shorter episode idles until it can end with the longest."""
        taken = [position[f"actions/{index}"] for index in range(self.env.num_envs)]
        longest, numbers = max(taken, key=len), position["numbers"]
        starts = len(longest) - np.array([len(actions) for actions in taken])
        observations = self._reset(np.ones(len(taken), bool), numbers)
        for time in range(len(longest)):
            chosen = [
                own[time - start] if time >= start else longest[time]
                for own, start in zip(taken, starts, strict=True)
            ]
            observation, _, terminals, timeouts, _ = self.env.step(np.array(chosen))
            mask = np.asarray(terminals | timeouts, bool) | (starts == time + 1)
            observations = self._reset(mask, numbers) if mask.any() else self._split(observation)
        self.observations, self.numbers = observations, numbers.copy()
        self.actions = [list(actions) for actions in taken]
        return all(
            np.array_equal(part, position[f"observation/{name}"]) for name, part in observations.items()
        )

    def _final(self, current: Observations, info: dict[str, Any], ends: np.ndarray) -> Observations:
        final = {name: part.copy() for name, part in current.items()}
        for index in np.flatnonzero(ends):
            for name, part in self.spec.split(info["final_obs"][index]).items():
                final[name][index] = _require_finite(name, part)
        return final

    def _split(self, observation: Any) -> Observations:
        """Copies, since an environment may reuse its arrays."""
        return {
            name: _require_finite(name, part.copy()) for name, part in self.spec.split(observation).items()
        }


def _require_finite(name: str, array: np.ndarray) -> np.ndarray:
    if not np.isfinite(array).all():
        raise EnvError(
            f"The environment returned NaN or infinity in '{name}'. Make it return finite numbers."
        )
    return array
