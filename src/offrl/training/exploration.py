"""Random numbers for acting. They are drawn many steps at a time, and depend on the step alone."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.training.randomness import key_at

BLOCK = 256


class Draws(NamedTuple):
    """For each environment."""

    noise: np.ndarray  # Standard normal.
    actions: np.ndarray  # Uniform in [-1, 1].
    coins: np.ndarray  # Uniform in [0, 1).


@partial(jax.jit, static_argnames="shape")
def _draw(stream: Array, first: Array, shape: tuple[int, int]) -> tuple[Array, Array, Array]:
    def at(step: Array) -> tuple[Array, Array, Array]:
        key = key_at(stream, step)
        normal = jax.random.normal(key, shape)
        coins = jax.random.uniform(jax.random.fold_in(key, 1), (shape[0], 1))
        return normal, jax.lax.erf(normal / np.sqrt(2)), coins

    return jax.vmap(at)(first + jnp.arange(BLOCK))


class Exploration:
    def __init__(self, stream: Array, envs: int, actions: int) -> None:
        self._stream, self._shape, self._block = stream, (envs, actions), -1

    def at(self, step: int) -> Draws:
        block, index = divmod(step, BLOCK)
        if block != self._block:
            self._drawn = jax.device_get(_draw(self._stream, np.int32(block * BLOCK), self._shape))
            self._block = block
        normal, uniform, coins = self._drawn
        return Draws(normal[index], uniform[index], coins[index])
