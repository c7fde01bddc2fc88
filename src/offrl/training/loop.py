"""The compiled loop. Sampling and updating stay on the device for any number of updates."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from offrl.algorithms import Agent
from offrl.batch import ERRORS, Batch, Clock, Metrics
from offrl.nn.compiling import compiled, full_precision
from offrl.nn.learner import descending_by
from offrl.nn.precision import multiplying_in
from offrl.replay import Priorities, Replay
from offrl.replay.priorities import importance_weights, priorities_from
from offrl.training.randomness import Streams, key_at

BLOCK = 50  # Updates. The intervals between logs are whole blocks.


class LoopShape(NamedTuple):
    """What shapes the compiled program, beside the agent's sizes and switches."""

    period: int
    online: bool
    metrics: tuple[str, ...] = ()
    block: int = 0  # Updates in each call, a whole number of periods. 0: any number.


class Carry(NamedTuple):
    state: Any
    totals: Array  # [2, metrics]: the sum of each metric since it was last read, and how many went in
    priorities: Priorities | None


def draw(agent: Agent, priorities: Priorities | None, replay: Replay, key: Array) -> tuple[Array, Batch]:
    """Positions in the table, and the batch that they make."""
    if priorities is None:
        positions = replay.draw(key, agent.batch_size)
        return positions, replay.batch(positions, agent.discount)
    positions, probabilities = priorities.draw(key, agent.batch_size)
    return positions, replay.batch(positions, agent.discount)._replace(
        weight=importance_weights(probabilities)
    )


def update_on(
    agent: Agent, state: Any, batch: Batch, streams: Streams, step: Array, actor_turn: bool, online: bool
) -> tuple[Any, Metrics]:
    """The agent's update number `step`, with its key, its clock, its precision and its optimiser."""
    clock = Clock(jnp.minimum(step / jnp.asarray(agent.schedule_steps), 1), actor_turn, online)
    with multiplying_in(agent.precision), descending_by(agent.descent):
        return agent.update(state, batch, key_at(streams.update, step), clock)


@partial(jax.jit, static_argnames=("actor_turn", "online"))
def _update(
    agent: Agent,
    state: Any,
    priorities: Priorities | None,
    replay: Replay,
    streams: Streams,
    step: Array,
    actor_turn: bool,
    online: bool,
) -> tuple[Any, Priorities | None, Metrics]:
    positions, batch = draw(agent, priorities, replay, key_at(streams.batch, step))
    state, metrics = update_on(agent, state, batch, streams, step, actor_turn, online)
    if priorities is not None:
        priorities = priorities.set(positions, priorities_from(metrics[ERRORS]))
    return state, priorities, {name: value for name, value in metrics.items() if name != ERRORS}


def shape_for(
    agent: Agent, state: Any, priorities: Priorities | None, replay: Replay, streams: Streams, online: bool
) -> LoopShape:
    period, traced, names = agent.period(online), jax.device_put(agent), set()
    for actor_turn in {True, period == 1}:
        # The loop reuses this trace, so learning the metrics' names costs nothing.
        with full_precision():
            *_, metrics = _update.eval_shape(
                traced, state, priorities, replay, streams, np.int32(0), actor_turn, online
            )
        names |= set(metrics)
    # Online, the host waits for each action in any case.
    block = 0 if online or not on_accelerator() else period * math.ceil(BLOCK / period)
    return LoopShape(period, online, tuple(sorted(names)), block)


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def calls(shape: LoopShape, start: int, stop: int) -> Iterator[tuple[np.int32, np.int32]]:
    """The `start` and `stop` of each call of `run_updates`. There is always one, which compiles it."""
    edges = range((start // shape.block + 1) * shape.block, stop, shape.block) if shape.block else ()
    return pairwise(map(np.int32, (start, *edges, stop)))


def run_updates(
    shape: LoopShape, agent: Agent, carry: Carry, replay: Replay, streams: Streams, start: Array, stop: Array
) -> Carry:
    """Make the updates numbered `start` to `stop - 1`.

    The actor's turn has an inner loop of its own, which runs once or not at all. That is faster than
    `lax.cond`, and one program serves a run that stops in mid-period, so its bits cannot differ.
    """

    def update(actor_turn: bool, step: Array, carry: Carry) -> Carry:
        state, priorities, metrics = _update(
            agent, carry.state, carry.priorities, replay, streams, step, actor_turn, shape.online
        )
        values = [metrics.get(name, 0.0) for name in shape.metrics]
        counts = [float(name in metrics) for name in shape.metrics]
        return Carry(state, carry.totals + jnp.array([values, counts], jnp.float32), priorities)

    if shape.block:
        return _in_one_block(update, shape, carry, start, stop)
    if shape.period == 1:
        return lax.fori_loop(start, stop, partial(update, True), carry)

    def cycle(index: Array, carry: Carry) -> Carry:
        first = index * shape.period
        last = first + shape.period - 1
        carry = lax.fori_loop(
            jnp.maximum(start, first), jnp.minimum(stop, last), partial(update, False), carry
        )
        return lax.fori_loop(last, jnp.minimum(stop, last + 1), partial(update, True), carry)

    return lax.fori_loop(start // shape.period, -(-stop // shape.period), cycle, carry)


def _in_one_block(
    update: Callable[[bool, Array, Carry], Carry], shape: LoopShape, carry: Carry, start: Array, stop: Array
) -> Carry:
    """Loops of a fixed length, since a GPU asks the host at each turn whether any other goes on.

    Every update of the block is computed, and those outside the span are dropped. A run may so stop anywhere.
    """

    def if_wanted(actor_turn: bool, step: Array, carry: Carry) -> Carry:
        wanted = (start <= step) & (step < stop)
        return jax.tree.map(partial(jnp.where, wanted), update(actor_turn, step, carry), carry)

    def cycle(index: Array, carry: Carry) -> Carry:
        first = start - start % shape.block + index * shape.period
        if shape.period > 1:
            carry = lax.fori_loop(
                0, shape.period - 1, lambda i, carry: if_wanted(False, first + i, carry), carry
            )
        return if_wanted(True, first + shape.period - 1, carry)

    return lax.fori_loop(0, shape.block // shape.period, cycle, carry)


@cache
def offline_program(shape: LoopShape) -> Callable[..., Carry]:
    return compiled(partial(run_updates, shape), donate="carry")
