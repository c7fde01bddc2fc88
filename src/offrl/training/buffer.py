"""The host's side of replay: it builds the table, and decides where each new transition goes.

Transitions are counted as they arrive, and number n takes slot n modulo the capacity.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np

from offrl.algorithms import Agent, OnlineAgent
from offrl.algorithms.registry import as_online
from offrl.batch import DRAW_WEIGHT, RETURN_TO_GO
from offrl.data import Dataset
from offrl.replay import Arrivals, Priorities, Replay, thresholds_of
from offrl.replay.frames import stacks_of
from offrl.replay.layout import padding
from offrl.replay.returns import UNKNOWN, OpenEpisodes, returns_to_go
from offrl.spec import Discrete
from offrl.storage import Arrays, under
from offrl.training.checkpoint import Checkpoint
from offrl.training.frame_store import FrameStore, ring_size

if TYPE_CHECKING:
    from offrl.envs.collector import Step


def seeded_rows(agent: OnlineAgent, data: Dataset | None) -> int:
    return min(agent.replay_seed, len(data or ()), agent.replay_capacity)


def buffer_rows(agent: OnlineAgent, data: Dataset | None, steps: int) -> int:
    """No more than the run can fill."""
    return min(agent.replay_capacity, seeded_rows(agent, data) + steps)


def steps_at_once(agent: OnlineAgent, envs: int) -> int:
    """Transitions wait on the host until an update needs them."""
    return min(math.ceil(1 / (agent.updates_per_step * envs)), 16, agent.replay_capacity // envs)


def _in_random_order(rng: np.random.Generator, rows: int, weights: np.ndarray | None) -> np.ndarray:
    """Each row waits for a time whose rate is its weight, which draws them without replacement."""
    if weights is None:
        return rng.permutation(rows)
    return np.argsort(rng.exponential(size=rows) / (weights + 1e-30))


def _padded(column: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(column, [(0, rows), *[(0, 0)] * (column.ndim - 1)])


class Buffer:
    """Without `room` there are just the logs."""

    def __init__(self, agent: Agent, start: Checkpoint, data: Dataset | None, room: int = 0) -> None:
        self.preparation, self.spec, saved = start.preparation, start.preparation.spec, start.buffer
        self.logged, self.room, envs = len(data or ()), room, start.recipe.envs
        needs, self.layout = agent.needs(), self.preparation.layout
        self.n_step, self.prioritised = needs.n_step, needs.prioritised
        self.seeded = self.at_once = 0
        self.from_logs = -1
        if room:
            agent = as_online(agent, self.spec)
            self.seeded, self.at_once = seeded_rows(agent, data), envs * steps_at_once(agent, envs)
            if self.logged and agent.offline_fraction is not None:
                self.from_logs = round(agent.offline_fraction * agent.batch_size)
        self.count = self.seeded + int(saved.get("collected", 0))
        self.first = int(saved.get("first", 0))  # Rows before it have lost their frames.
        self.latest = saved.get("latest", np.full(envs, -1)).copy()  # Of each episode in progress.
        self.gamma = agent.discount
        self.episodes = OpenEpisodes(self.gamma, envs, saved.get("open")) if needs.returns else None
        self.frames = None
        if self.spec.images:
            ring = ring_size(self.spec, room, self.at_once)
            self.frames = FrameStore(self.spec, data, ring, envs, under("frames/", saved))
            self._known = saved.get("known", np.zeros((envs, self.frames.depth), np.int32)).copy()
            self._needs = np.full(room, self.frames.logged)  # No row has a frame older than its entry.
            self._needs[: len(saved.get("needs", ()))] = saved.get("needs", ())

    def build(self, start: Checkpoint, data: Dataset | None, annotations: Arrays | None = None) -> Replay:
        annotations = annotations or {}
        weights = annotations.get(DRAW_WEIGHT)
        spare = self.room or padding(self.logged, 4 * self.layout.width)
        columns = {"rows": self.preparation.table(data, spare)}
        extras = {name: _padded(each, spare) for name, each in annotations.items() if name != DRAW_WEIGHT}
        if self.n_step > 1:
            following = np.where(data.ends, -1, np.arange(1, len(data) + 1)) if data else np.zeros(0)
            columns["successors"] = _padded(following.astype(np.int32), spare)
        if self.frames:
            columns["numbers"] = _padded(self.frames.log_numbers, spare)
        if self.episodes:
            columns[RETURN_TO_GO] = extras[RETURN_TO_GO] = self._returns(columns["rows"], data)
        rng = np.random.default_rng([start.recipe.seed, 2])
        seeds = _in_random_order(rng, self.logged, weights)[: self.seeded] if self.seeded else slice(0)
        for name, column in columns.items():
            rows = start.buffer.get(name, column[seeds])
            column[self.logged : self.logged + len(rows)] = rows
        frames, scaler = None, self.preparation.observations
        if self.frames:
            frames = self.frames.on_device(scaler, columns["numbers"], under("frames/", start.buffer))
        logged, oldest, filled, from_logs = jax.device_put(
            list(np.array([self.logged, *self._extent(), self.from_logs], np.int32))
        )
        rewards = self.preparation.rewards
        return Replay(
            table=jax.device_put(columns["rows"]),
            logged=logged,
            oldest=oldest,
            filled=filled,
            from_logs=from_logs,
            successors=jax.device_put(columns.get("successors")),
            frames=frames,
            extras=jax.device_put(extras),
            thresholds=None if weights is None else jax.device_put(thresholds_of(_padded(weights, spare))),
            baseline=jax.device_put(np.float32(rewards.scale * rewards.baseline)),
            n_step=self.n_step,
            layout=self.layout,
            discrete=isinstance(self.spec.action, Discrete),
        )

    def priorities(self, start: Checkpoint) -> Priorities | None:
        if not self.prioritised:
            return None
        saved = under("priorities/", start.buffer)
        return Priorities.of(self.logged + self.room, self.logged + self.seeded, saved)

    def forget_episodes(self) -> None:
        self.latest[:] = -1
        if self.episodes:
            self.episodes.forget()

    def new_returns(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions in the table, and the returns to go that the latest arrivals have given them."""
        for numbers, returns in self.episodes.news(self.count - self.room) if self.episodes else ():
            yield (self.logged + numbers % self.room).astype(np.int32), returns

    def arrivals(self, steps: Sequence[Step]) -> Arrivals:
        """Account for up to `at_once` new transitions, and lay them out for the device."""
        end, before = self.logged + self.room, self.count
        rows = np.zeros((self.at_once, self.layout.width), np.float32)
        positions, predecessors = np.full((2, self.at_once), end, np.int32)
        numbers = np.zeros((self.at_once, 2, self.frames.depth if self.frames else 0), np.int32)
        if steps:
            step = steps[0].joined(steps[1:])
            actions = step.actions.reshape(len(step.real), -1)
            if isinstance(self.spec.action, Discrete):
                actions = self.spec.action.indices(actions)
            rows[: len(actions)] = self.preparation.rows(
                step.observations, actions, step.rewards, step.next_observations, step.terminals
            )
            real = np.flatnonzero(step.real)
            positions[real] = self.logged + np.arange(before, before + len(real)) % self.room
            self.count += len(real)
            if self.n_step > 1 or self.frames:
                self._follow_episodes(step, real, before, predecessors, numbers)
            if self.episodes:
                rewards, envs = self.layout.unpack(rows)["reward"][:, 0].tolist(), len(self.latest)
                for number, row in enumerate(real.tolist(), start=before):
                    self.episodes.add(
                        row % envs, number, rewards[row], not step.terminals[row], step.ends[row]
                    )
        evicted = self._evict(before)
        new = Arrivals(rows, positions, np.array([*self._extent(), *evicted], np.int32))
        if self.n_step > 1:
            new = new._replace(predecessors=predecessors)
        if not self.frames:
            return new
        fresh = self.frames.counter.take_new()
        first, length = self.frames.counter.count - len(fresh), 2 * self.frames.depth * self.at_once
        frames, frame_positions = self.frames.placed(b"".join(fresh), first, length)
        return new._replace(frame_numbers=numbers, frames=frames, frame_positions=frame_positions)

    def arrays(self, replay: Replay, priorities: Priorities | None) -> Arrays:
        """What a checkpoint needs. The logs are read again instead."""
        saved = (
            {f"priorities/{name}": each for name, each in priorities.arrays().items()} if priorities else {}
        )
        if not self.room:
            return saved
        columns = {"rows": replay.table, "successors": replay.successors}
        used = min(self.count, self.room)
        if self.episodes:
            columns[RETURN_TO_GO], saved["open"] = replay.extras[RETURN_TO_GO], self.episodes.array()
        if self.frames and replay.frames:
            columns["numbers"] = replay.frames.numbers
            saved |= {f"frames/{name}": each for name, each in self.frames.arrays(replay.frames).items()}
            saved |= {"known": self._known.copy(), "needs": self._needs[:used].copy()}
        for name, column in columns.items():
            if column is not None:
                saved[name] = np.asarray(column)[self.logged : self.logged + used].copy()
        counts = {"collected": self.count - self.seeded, "first": self.first, "latest": self.latest}
        return saved | {name: np.array(count) for name, count in counts.items()}

    def _returns(self, table: np.ndarray, data: Dataset | None) -> np.ndarray:
        returns = np.full(len(table), UNKNOWN, np.float32)
        if data is not None:
            rewards = self.layout.unpack(table[: len(data)])["reward"][:, 0]
            returns[: len(data)] = returns_to_go(rewards, ~data.terminals, data.ends, self.gamma)
        return returns

    def _follow_episodes(
        self, step: Step, real: np.ndarray, first: int, predecessors: np.ndarray, numbers: np.ndarray
    ) -> None:
        if self.frames:
            stacks, next_stacks = (
                stacks_of(self.spec, each) for each in (step.observations, step.next_observations)
            )
        for count, index in enumerate(real.tolist(), start=first):
            env = index % len(self.latest)
            previous = self.latest[env]
            if previous >= max(self.count - self.room, 0):
                predecessors[index] = self.logged + previous % self.room
            if self.frames:
                counter, known = self.frames.counter, self._known[env] if previous >= 0 else None
                self._needs[count % self.room] = max(counter.count - counter.memory, self.frames.logged)
                numbers[index] = counter.number(stacks[index], next_stacks[index], known)
                self._known[env] = numbers[index, 1]
            self.latest[env] = -1 if step.ends[index] else count

    def _evict(self, before: int) -> tuple[int, int]:
        """Give up the rows whose frames are being overwritten. The first one's slot, and their count."""
        if not self.frames:
            return 0, 0
        self.first = start = max(self.first, self.count - self.room)
        while self.first < before and self._needs[self.first % self.room] < self.frames.first_kept:
            self.first += 1
        return start % self.room, self.first - start

    def _extent(self) -> tuple[int, int]:
        return self.first % max(self.room, 1), min(self.count - self.first, self.room)
