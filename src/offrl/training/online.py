"""Training while acting. Each step of the environment costs one call to the device."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import ActorCritic
from offrl.data import Dataset
from offrl.data.memory import machine_memory
from offrl.errors import InputError
from offrl.policy import ActionScaler
from offrl.replay import Replay, column_widths
from offrl.spec import Continuous, Spec
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.loop import Plan, compiled, run_updates
from offrl.training.randomness import key_at
from offrl.training.session import BLOCK_SECONDS, Session

if TYPE_CHECKING:
    from offrl.envs.collector import Collector

logger = logging.getLogger(__name__)


@cache
def _step_program(plan: Plan, changing_tree: Any, fixed_tree: Any) -> Callable[..., Any]:
    """It takes and gives flat lists, since walking pytrees of modules costs more than a small update."""

    def learn_and_act(
        changing: list[Array], fixed: list[Array], rows: Array, observation: Array, counters: Array
    ) -> tuple[list[Array], Array]:
        """Store the new rows, make the updates that are due, and choose the next actions."""
        (carry, replay), (agent, streams) = changing_tree.unflatten(changing), fixed_tree.unflatten(fixed)
        (start, stop, collected, at_random), slots = counters[:4], counters[4:]
        replay = replay.store(rows, slots)
        carry = run_updates(plan, agent, carry, replay, streams, start, stop)
        noise = jax.random.normal(key_at(streams.exploration, collected), (len(rows), replay.widths[1]))
        uniform = jax.lax.erf(noise / np.sqrt(2))  # Spares a second draw.
        actions = jnp.where(at_random, uniform, agent.explore(carry.state, observation, noise))
        return jax.tree.leaves((carry, replay)), actions

    return compiled(learn_and_act, donate="changing")


class OnlineSession(Session):
    """A step is one decision in one environment."""

    agent: ActorCritic

    def __init__(
        self, agent: ActorCritic, start: Checkpoint, data: Dataset | None, collector: Collector, steps: int
    ) -> None:
        self.collector, self._last_step = collector, max(steps, start.step)
        # Environments step together, so a run can collect a few more transitions than it has learnt from.
        self.collected = int(start.buffer.get("collected", 0))
        self._seeded = seeded_rows(agent, data)
        room = buffer_rows(agent, data, self._last_step + collector.env.num_envs)
        super().__init__(agent, start, self._build_replay(agent, start, data, room), data)
        self.largest_reward = float(start.buffer.get("largest_reward", self.largest_reward))

        action = start.preparation.spec.action
        assert isinstance(action, Continuous)
        self._action_scaler = ActionScaler(action)
        self._ratio = Fraction(agent.updates_per_step).limit_denominator(10**6)
        self.updates = self._updates_by(start.step)
        # The compiled loop measures schedules in updates.
        scheduled = max(1, self._updates_by(agent.schedule_steps or steps))
        self._fixed, self._fixed_tree = jax.tree.flatten(
            jax.device_put((agent.replace(schedule_steps=scheduled), self.streams))
        )

        collector.begin(start.episodes)
        count = collector.env.num_envs
        with self._flattened():
            self._learn_and_act(
                np.zeros((count, self.replay.table.shape[1]), np.float32), np.zeros(count, bool)
            )

    def advance(self, stop: int) -> None:
        deadline = time.monotonic() + BLOCK_SECONDS  # Steps become far dearer when the warm-up ends.
        with self._flattened():
            while self.step < stop:
                self._learn_and_act(*self._step_environment())
                if time.monotonic() > deadline:
                    break
        self.check_health()

    def checkpoint(self) -> Checkpoint:
        first, filled = int(self.replay.logged), int(self.replay.filled)
        rows = np.asarray(self.replay.table)[first : first + filled].copy()
        largest = np.array(self.largest_reward, np.float64)
        buffer = {"rows": rows, "collected": np.array(self.collected), "largest_reward": largest}
        return replace(super().checkpoint(), buffer=buffer, episodes=self.collector.position())

    @contextmanager
    def _flattened(self) -> Iterator[None]:
        self._changing, tree = jax.tree.flatten((self.carry, self.replay))
        self._program = _step_program(self.plan, tree, self._fixed_tree)
        try:
            yield
        finally:
            self.carry, self.replay = jax.tree.unflatten(tree, self._changing)

    def _step_environment(self) -> tuple[np.ndarray, np.ndarray]:
        """A row for each environment, and which of them are transitions."""
        if not np.isfinite(self._actions).all():
            raise self.diverged("its action is not a number")
        step, preparation = (
            self.collector.step(self._action_scaler.to_user(self._actions)),
            self.start.preparation,
        )
        self.largest_reward = max(self.largest_reward, abs(preparation.rewards.scale * step.rewards).max())
        actions = step.actions.reshape(len(step.real), -1)
        rows = preparation.rows(
            step.observations, actions, step.rewards, step.next_observations, step.terminals
        )
        return rows, step.real

    def _learn_and_act(self, rows: np.ndarray, real: np.ndarray) -> None:
        slots = (self._seeded + self.collected + real.cumsum() - 1) % self.agent.replay_capacity
        self.collected += int(real.sum())
        self.step = min(self.collected, self._last_step)
        start, self.updates = self.updates, self._updates_by(self.step)
        at_random = self.start.recipe.parent is None and self.collected < (self.agent.warmup_steps or 0)
        counters = np.array(
            [start, self.updates, self.collected, at_random, *np.where(real, slots, -1)], np.int32
        )
        observation = self.start.preparation.observations(self.collector.observations)
        self._changing, actions = self._program(self._changing, self._fixed, rows, observation, counters)
        self._actions = np.asarray(actions)

    def _updates_by(self, step: int) -> int:
        return int(max(step - (self.agent.warmup_steps or 0), 0) * self._ratio)

    def _build_replay(self, agent: ActorCritic, start: Checkpoint, data: Dataset | None, room: int) -> Replay:
        logged, table = len(data or ()), start.preparation.table(data, spare=room)
        rows = start.buffer.get("rows")
        if rows is None:
            rows = table[np.random.default_rng([start.recipe.seed, 2]).permutation(logged)[: self._seeded]]
        table[logged : logged + len(rows)] = rows
        fraction = agent.offline_fraction if logged else None
        from_logs = None if fraction is None else round(fraction * agent.batch_size)
        return Replay.of(start.preparation.spec, table, logged, len(rows), from_logs)


def seeded_rows(agent: ActorCritic, data: Dataset | None) -> int:
    return min(agent.replay_seed, len(data or ()), agent.replay_capacity)


def buffer_rows(agent: ActorCritic, data: Dataset | None, steps: int) -> int:
    """No more than the run can fill."""
    return min(agent.replay_capacity, seeded_rows(agent, data) + steps)


def check_online_run(
    recipe: Recipe, agent: ActorCritic, spec: Spec, data: Dataset | None, steps: int
) -> None:
    """Refuse a buffer that cannot fit, and say whenever logged transitions would go unused."""
    name = recipe.agent
    if agent.replay_capacity < recipe.envs:
        raise InputError(f"replay_capacity cannot hold one step of {recipe.envs} environments. Raise it.")
    if steps <= (agent.warmup_steps or 0):
        logger.warning(
            f"{name} learns nothing in its first {agent.warmup_steps:,} steps. Lower warmup_steps."
        )
    logged, seeded, capacity = len(data or ()), seeded_rows(agent, data), agent.replay_capacity
    # A checkpoint holds up to three more copies of the buffer while it is written.
    fitting = (machine_memory() // (4 * sum(column_widths(spec))) - logged) // 4
    if buffer_rows(agent, data, steps) > fitting:
        raise InputError(
            f"{name}'s replay buffer would not fit in memory. Use --set replay_capacity={fitting}."
        )
    if agent.offline_fraction != 0:
        if capacity < logged:
            logger.warning(
                f"All {logged:,} logged transitions stay in use, beside the buffer's {capacity:,}."
            )
    elif seeded < logged or (logged and seeded + steps > capacity):
        overwritten = ", until new ones overwrite them" if seeded + steps > capacity else ""
        logger.warning(
            f"{name} replays only its buffer, which holds {seeded:,} of the {logged:,} logged transitions"
            f"{overwritten}. To keep them all, use --set offline_fraction=0.5."
        )
