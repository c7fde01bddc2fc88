"""Transitions on the device, packed into one table so that a batch costs one gather."""

from __future__ import annotations

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.batch import Batch
from offrl.spec import Discrete, Spec


def column_widths(spec: Spec) -> tuple[int, ...]:
    """A row is s, a, r, s', continues, the next action, and whether that is known."""
    action = 1 if isinstance(spec.action, Discrete) else spec.action.size
    return spec.features, action, 1, spec.features, 1, action, 1


class Replay(eqx.Module):
    table: Array
    widths: tuple[int, ...] = eqx.field(static=True)
    discrete: bool = eqx.field(static=True)

    @staticmethod
    def of(spec: Spec, table: np.ndarray) -> Replay:
        return Replay(jax.device_put(table), column_widths(spec), isinstance(spec.action, Discrete))

    def sample(self, key: Array, size: int, gamma: float) -> Batch:
        """Uniformly, with replacement."""
        # A third of the work of randint, for a bias of at most rows / 2^32.
        rows = self.table[jax.random.bits(key, (size,), jnp.uint32) % len(self.table)]
        columns = jnp.split(rows, np.cumsum(self.widths[:-1]), axis=1)
        observation, action, reward, next_observation, continues, next_action, has_next_action = columns
        if self.discrete:
            action, next_action = action[:, 0].astype(jnp.int32), next_action[:, 0].astype(jnp.int32)
        return Batch(
            observation=observation,
            action=action,
            reward=reward[:, 0],
            next_observation=next_observation,
            discount=jnp.full(size, gamma),
            continues=continues[:, 0],
            next_action=next_action,
            has_next_action=has_next_action[:, 0],
        )
