"""Transitions packed into one table, so that a batch costs one gather."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.batch import Batch
from offrl.replay.frames import Frames
from offrl.spec import Discrete, Spec


def column_widths(spec: Spec) -> tuple[int, ...]:
    """A row is s, a, r, s', continues, the next action, whether that is known, and the masks of s and s'.

    Images are not in it.
    """
    features = spec.features - sum(image.stop - image.start for image in spec.images)
    action = 1 if isinstance(spec.action, Discrete) else spec.action.size
    mask = spec.action.size if spec.masked else 0
    return features, action, 1, features, 1, action, 1, mask, mask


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
    n_step: int = eqx.field(static=True)
    widths: tuple[int, ...] = eqx.field(static=True)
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

    def position_of(self, slot: Array) -> Array:
        return self.logged + slot % jnp.maximum(len(self.table) - self.logged, 1)

    def draw(self, key: Array, size: int) -> Array:
        """Positions, uniformly and with replacement. Every batch has the same mix of logs and buffer."""
        in_logs = jnp.arange(size) < self.from_logs
        first = jnp.where(in_logs | (self.from_logs < 0), 0, self.logged).astype(jnp.uint32)
        end = jnp.where(in_logs, self.logged, self.logged + self.filled).astype(jnp.uint32)
        # A third of the work of randint, for a bias of at most rows / 2^32.
        drawn = (first + jax.random.bits(key, (size,), jnp.uint32) % (end - first)).astype(jnp.int32)
        return jnp.where(drawn < self.logged, drawn, self.position_of(self.oldest + drawn - self.logged))

    def batch(self, positions: Array, gamma: float) -> Batch:
        """R = sum_k gamma^k r_k over each position's window, which ends early where its episode does."""
        observation, action, reward, *_, mask, _ = self._columns(positions)
        last, reward, discount = positions, reward[:, 0], jnp.full(len(positions), gamma)
        for _ in range(self.n_step - 1):
            assert self.successors is not None
            following = self.successors[last]
            last = jnp.where(following < 0, last, following)
            reward += jnp.where(following < 0, 0, discount * self.table[last, sum(self.widths[:2])])
            discount = jnp.where(following < 0, discount, discount * gamma)
        *_, next_observation, continues, next_action, has_next_action, _, next_mask = self._columns(last)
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
            continues=continues[:, 0],
            next_action=next_action,
            has_next_action=has_next_action[:, 0],
            mask=mask > 0 if mask.size else None,
            next_mask=next_mask > 0 if mask.size else None,
        )

    def _columns(self, positions: Array) -> list[Array]:
        return jnp.split(self.table[positions], np.cumsum(self.widths[:-1]), axis=1)
