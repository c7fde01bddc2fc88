"""From an id or a function to an environment."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate

from offrl.envs import EnvSource
from offrl.errors import InputError


def make_env(source: EnvSource) -> gym.Env:
    """One environment, for evaluation."""
    env = _make(source)
    return _FirstOf(env) if isinstance(env, VectorEnv) else env


def make_vector_env(source: EnvSource, count: int) -> VectorEnv:
    """`count` copies that step together, or the vector environment that a function makes itself."""
    first = _make(source)
    if not isinstance(first, VectorEnv):
        makers = [lambda: first] + [lambda: make_env(source)] * (count - 1)
        return SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.DISABLED)
    if count not in (1, first.num_envs):
        first.close()
        raise InputError(f"The function makes {first.num_envs} environments, not {count}. Leave out `envs`.")
    return first


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # The attribute comes first: copies of one class of environment can share a single metadata dictionary.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def _make(source: EnvSource) -> gym.Env | VectorEnv:
    try:
        env = (
            gym.make(source, disable_env_checker=True)
            if isinstance(source, str)
            else callable(source) and source()
        )
    except gym.error.DependencyNotInstalled as error:
        raise InputError(f'{source} needs a package: {error} For MuJoCo: pip install ".[mujoco]".') from error
    except Exception as error:
        raise InputError(
            f"Cannot make the environment '{source}': {type(error).__name__}: {error} Check its id."
        ) from error
    if not isinstance(env, gym.Env | VectorEnv):
        raise InputError("An environment is given by its id, or by a function that makes a new one.")
    return env


class _FirstOf(gym.Env):
    """The first member of a vector environment. The others take the same actions and are ignored."""

    def __init__(self, vector: VectorEnv) -> None:
        self.vector = vector
        self.observation_space, self.action_space = (
            vector.single_observation_space,
            vector.single_action_space,
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        return self._first(self.vector.reset(seed=seed)[0]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, rewards, terminals, timeouts, _ = self.vector.step(
            np.stack([action] * self.vector.num_envs)
        )
        first, ends = self._first(observation), terminals | timeouts
        result = first, float(rewards[0]), bool(terminals[0]), bool(timeouts[0]), dict[str, Any]()
        if ends.any() and not ends[0] and autoreset_mode(self.vector) == AutoresetMode.DISABLED:
            self.vector.reset(options={"reset_mask": ends})
        return result

    def close(self) -> None:
        self.vector.close()

    def _first(self, observation: Any) -> Any:
        return next(iterate(self.vector.observation_space, observation))
