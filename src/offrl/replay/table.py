"""Transitions packed into one table, so that a batch costs one gather."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.batch import RETURN_TO_GO, Batch
from offrl.replay.frames import Frames
from offrl.replay.layout import Layout

_SCRAMBLE = np.uint32(2654435761)  # So that whether a draw is from the logs says nothing of which row it is.


def thresholds_of(weights: np.ndarray) -> np.ndarray:
    """A row is drawn by the 32-bit numbers up to its threshold. Floats would lose the rows of large logs."""
    totals = weights.cumsum(dtype=np.float64)
    return (totals / totals[-1] * (2**32 - 1)).astype(np.uint32)


class Arrivals(NamedTuple):
    """New rows for the buffer. Their number is fixed, so some are padding, placed past the table's end."""

    rows: np.ndarray
    positions: np.ndarray
    extent: np.ndarray  # `Replay.oldest` and `filled` from now on; the first slot and count of rows evicted
    predecessors: np.ndarray | None = None  # The position of the row before each, in its episode.
    frame_numbers: np.ndarray | None = None  # For each row.
    frames: np.ndarray | None = None  # Those that are new,
    frame_positions: np.ndarray | None = None  # and where they go.


class Replay(eqx.Module):
    """The logs come first in the table and are never overwritten. An online run's ring follows them."""

    table: Array
    logged: Array  # How many rows the logs take.
    oldest: Array  # The buffer's rows in use start at this slot,
    filled: Array  # and there are this many.
    from_logs: Array  # How many of a batch come from the logs. Negative: logs and buffer are one pool.
    successors: Array | None  # The position of the next row in each one's episode, or -1.
    frames: Frames | None
    extras: dict[str, Array]  # The agent's own columns, which are for logs alone, and the returns to go.
    thresholds: Array | None  # From `thresholds_of`, where logged rows are drawn by weight.
    baseline: Array  # As in `Batch`.
    n_step: int = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    discrete: bool = eqx.field(static=True)

    def store(self, new: Arrivals) -> Replay:
        successors, frames = self.successors, self.frames
        if successors is not None:
            successors = successors.at[new.positions].set(-1, mode="drop")
            successors = successors.at[new.predecessors].set(new.positions, mode="drop")
        if frames is not None:
            numbers = frames.numbers.at[new.positions].set(new.frame_numbers, mode="drop")
            frames = replace(frames.write(new.frames, new.frame_positions), numbers=numbers)
        table = self.table.at[new.positions].set(new.rows, mode="drop")
        return replace(
            self,
            table=table,
            oldest=new.extent[0],
            filled=new.extent[1],
            successors=successors,
            frames=frames,
        )

    def with_returns(self, positions: Array | tuple[Array, Array], returns: Array) -> Replay:
        column = self.extras[RETURN_TO_GO].at[positions].set(returns)
        return replace(self, extras=self.extras | {RETURN_TO_GO: column})

    def position_of(self, slot: Array) -> Array:
        return self.logged + slot % jnp.maximum(len(self.table) - self.logged, 1)

    def draw(self, key: Array, size: int) -> Array:
        """Positions, with replacement. Every batch has the same mix of logs and buffer."""
        bits = jax.random.bits(key, (size,), jnp.uint32)
        if self.thresholds is None:
            return self._evenly(bits)
        drawn = self._evenly(bits * _SCRAMBLE)
        weighted = jnp.searchsorted(self.thresholds, bits, method="scan_unrolled")
        return jnp.where(drawn < self.logged, weighted, drawn)

    def _evenly(self, bits: Array) -> Array:
        in_logs = jnp.arange(len(bits)) < self.from_logs
        first = jnp.where(in_logs | (self.from_logs < 0), 0, self.logged).astype(jnp.uint32)
        end = jnp.where(in_logs, self.logged, self.logged + self.filled).astype(jnp.uint32)
        # A third of the work of randint, for a bias of at most rows / 2^32.
        drawn = (first + bits % (end - first)).astype(jnp.int32)
        return jnp.where(drawn < self.logged, drawn, self.position_of(self.oldest + drawn - self.logged))

    def batch(self, positions: Array, gamma: float) -> Batch:
        """R = sum_k gamma^k r_k over each position's window, which ends early where its episode does."""
        first = self.layout.unpack(self.table[positions])
        last, reward, discount = positions, first["reward"][:, 0], jnp.full(len(positions), gamma)
        for _ in range(self.n_step - 1):
            assert self.successors is not None
            following = self.successors[last]
            last = jnp.where(following < 0, last, following)
            later_reward = self.table[last, self.layout.slices["reward"].start]
            reward += jnp.where(following < 0, 0, discount * later_reward)
            discount = jnp.where(following < 0, discount, discount * gamma)
        final = self.layout.unpack(self.table[last])
        observation, next_observation = first["observation"], final["next_observation"]
        action, next_action = first["action"], final["next_action"]
        if self.discrete:
            action, next_action = action[:, 0].astype(jnp.int32), next_action[:, 0].astype(jnp.int32)
        if self.frames is not None:
            observation = self.frames.join(observation, self.frames.numbers[positions, 0])
            next_observation = self.frames.join(next_observation, self.frames.numbers[last, 1])
        return Batch(
            observation=observation,
            action=action,
            reward=reward,
            next_observation=next_observation,
            discount=discount,
            continues=final["continues"][:, 0],
            next_action=next_action,
            has_next_action=final["has_next_action"][:, 0],
            mask=first["mask"] > 0 if "mask" in first else None,
            next_mask=final["next_mask"] > 0 if "mask" in first else None,
            extras={name: column[positions] for name, column in self.extras.items()},
            baseline=self.baseline,
        )
