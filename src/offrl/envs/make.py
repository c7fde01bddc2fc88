"""From an id or a function to an environment."""

from __future__ import annotations

import gymnasium as gym

from offrl.envs import EnvSource
from offrl.errors import InputError


def make_env(source: EnvSource) -> gym.Env:
    if isinstance(source, str):
        try:
            return gym.make(source, disable_env_checker=True)
        except gym.error.DependencyNotInstalled as error:
            raise InputError(
                f'{source} needs a package: {error} For MuJoCo: pip install ".[mujoco]".'
            ) from error
        except (gym.error.Error, ImportError, ValueError) as error:
            raise InputError(f"Cannot make the environment '{source}': {error} Check its id.") from error
    env = source() if callable(source) else None
    if not isinstance(env, gym.Env):
        raise InputError("An environment is given by its id, or by a function that makes a new one.")
    return env
