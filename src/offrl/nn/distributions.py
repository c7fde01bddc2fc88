"""Diagonal Gaussians. Noise comes in as an argument, so samples are reparameterised and testable."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Normal(NamedTuple):
    mean: Array  # [B, d]
    log_std: Array  # [d] or [B, d]

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_std) * noise

    def log_prob(self, value: Array) -> Array:
        """Summed over the action's dimensions."""
        return self._log_prob_of_noise((value - self.mean) * jnp.exp(-self.log_std))

    def squashed_sample(self, noise: Array) -> tuple[Array, Array]:
        """a = tanh(u) for a sample u, and its log-density log N(u) - sum log(1 - a^2)."""
        u = self.sample(noise)
        log_slope = 2 * (jnp.log(2.0) - u - jax.nn.softplus(-2 * u))  # Finite where tanh saturates.
        return jnp.tanh(u), self._log_prob_of_noise(noise) - log_slope.sum(axis=-1)

    def _log_prob_of_noise(self, noise: Array) -> Array:
        return (-0.5 * jnp.square(noise) - self.log_std - 0.5 * jnp.log(2 * jnp.pi)).sum(axis=-1)
