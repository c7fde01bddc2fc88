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
    """The logs come first in the table and are never overwritten. An online run's buffer follows them."""

    table: Array
    logged: Array  # How many rows the logs take.
    filled: Array  # How many rows of the buffer are in use.
    from_logs: Array  # How many of a batch come from the logs. Negative: logs and buffer are one pool.
    widths: tuple[int, ...] = eqx.field(static=True)
    discrete: bool = eqx.field(static=True)

    @staticmethod
    def of(
        spec: Spec, table: np.ndarray, logged: int, filled: int = 0, from_logs: int | None = None
    ) -> Replay:
        counts = np.array([logged, filled, -1 if from_logs is None else from_logs], np.int32)
        arrays = jax.device_put((table, *counts))
        return Replay(*arrays, widths=column_widths(spec), discrete=isinstance(spec.action, Discrete))  # type: ignore[misc]

    def store(self, rows: Array, slots: Array) -> Replay:
        """Write rows into the buffer. A negative slot discards its row."""
        positions = jnp.where(slots < 0, len(self.table), self.logged + slots)
        table, filled = (
            self.table.at[positions].set(rows, mode="drop"),
            jnp.maximum(self.filled, slots.max() + 1),
        )
        return Replay(table, self.logged, filled, self.from_logs, self.widths, self.discrete)

    def sample(self, key: Array, size: int, gamma: float) -> Batch:
        """Uniformly and with replacement. Every batch has the same mix of logs and buffer."""
        in_logs = jnp.arange(size) < self.from_logs
        first = jnp.where(in_logs | (self.from_logs < 0), 0, self.logged).astype(jnp.uint32)
        end = jnp.where(in_logs, self.logged, self.logged + self.filled).astype(jnp.uint32)
        # A third of the work of randint, for a bias of at most rows / 2^32.
        rows = self.table[first + jax.random.bits(key, (size,), jnp.uint32) % (end - first)]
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
