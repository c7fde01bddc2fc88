"""Prioritised replay: Schaul et al. (arXiv 1511.05952), with Dopamine's fixed exponents of one half."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.storage import Arrays

BRANCHES = 32  # A million rows are four steps from the root, each a vector operation on the whole batch.


def importance_weights(probabilities: Array) -> Array:
    """v_i = (P_i + 1e-10)^(-1/2), divided by the batch's largest."""
    weights = jax.lax.rsqrt(probabilities + 1e-10)
    return weights / weights.max()


def priorities_from(errors: Array) -> Array:
    """p_i = sqrt(l_i + 1e-10)."""
    return jnp.sqrt(errors + 1e-10)


class Priorities(NamedTuple):
    """A tree of sums. Its first level is the rows' priorities, and its last starts with their total."""

    levels: tuple[Array, ...]  # Each is [nodes above, BRANCHES].
    largest: Array  # Ever recorded. New rows get it.

    @staticmethod
    def of(rows: int, in_use: int, saved: Arrays) -> Priorities:
        """Saved sums are kept as they are, since adding them up again could round otherwise."""
        levels: list[np.ndarray] = []
        values = (np.arange(rows) < in_use).astype(np.float32)
        while True:
            level = np.pad(values, (0, -len(values) % BRANCHES))
            kept = saved.get(str(len(levels)), level).ravel()[: len(level)]
            level[: len(kept)] = kept
            levels.append(level.reshape(-1, BRANCHES))
            if len(values) == 1 and len(levels) > 1:
                return jax.device_put(Priorities(tuple(levels), saved.get("largest", np.float32(1))))  # type: ignore[arg-type]
            values = levels[-1].sum(axis=1)

    def arrays(self) -> Arrays:
        levels = {str(depth): np.array(level) for depth, level in enumerate(self.levels)}
        return levels | {"largest": np.array(self.largest)}

    def draw(self, key: Array, size: int) -> tuple[Array, Array]:
        """Positions, each with probability P_i = p_i / sum p, and those probabilities."""
        node = jnp.zeros(size, jnp.int32)
        # A new draw at each level keeps float32 precise, and never lands on an empty row.
        uniforms = jax.random.uniform(key, (len(self.levels) - 1, size, 1))
        for depth in reversed(range(len(self.levels) - 1)):
            children = self.levels[depth][node]
            reach = jnp.where(children > 0, children.cumsum(axis=1), -1)
            chosen = jnp.argmax(reach >= uniforms[depth] * reach.max(axis=1, keepdims=True), axis=1)
            node = node * BRANCHES + chosen
        return node, self.levels[0][jnp.divmod(node, BRANCHES)] / self.levels[-1][0, 0]

    def set(self, positions: Array, priorities: Array, kept: Array | bool = True) -> Priorities:
        largest, levels = jnp.maximum(self.largest, priorities.max()), []
        for level in self.levels:
            positions, branch = jnp.divmod(positions, BRANCHES)
            levels.append(
                level.at[jnp.where(kept, positions, len(level)), branch].set(priorities, mode="drop")
            )
            priorities = levels[-1][positions].sum(axis=1)
        return Priorities(tuple(levels), largest)
