"""A policy's returns in an environment."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable

import gymnasium as gym
import numpy as np

from offrl.envs import EnvError, blamed_on_environment
from offrl.envs.spaces import fit_to_space
from offrl.policy import Policy

logger = logging.getLogger(__name__)

MAX_EPISODE_STEPS = 100_000


def episode_returns(policy: Policy, env: gym.Env, seeds: Iterable[int], sample: bool = False) -> list[float]:
    """The undiscounted return of one episode for each seed."""
    with blamed_on_environment():
        return [_episode_return(policy, env, seed, sample) for seed in seeds]


def _episode_return(policy: Policy, env: gym.Env, seed: int, sample: bool) -> float:
    observation, _ = env.reset(seed=seed)
    rng, total = np.random.default_rng([seed, 1]), 0.0  # Not the stream that the environment draws from.
    for _ in range(MAX_EPISODE_STEPS):
        action = policy.sample(observation, rng) if sample else policy.act(observation)
        observation, reward, terminated, truncated, _ = env.step(
            fit_to_space(action[None], env.action_space)[0]
        )
        total += np.asarray(reward).item()
        if not math.isfinite(total):
            raise EnvError(f"The environment returned the reward {reward}. Make it return finite numbers.")
        if terminated or truncated:
            return total
    logger.warning(f"An episode was cut at {MAX_EPISODE_STEPS:,} steps. Give the environment a time limit.")
    return total
