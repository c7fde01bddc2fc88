"""Offline trials that differ only in seeds and floats, trained as one vectorised program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import Array

from offrl.algorithms import Agent
from offrl.data import Dataset
from offrl.nn.compiling import compiled
from offrl.replay import Replay
from offrl.training.buffer import Buffer
from offrl.training.checkpoint import Checkpoint
from offrl.training.loop import Carry, LoopShape, calls, run_updates
from offrl.training.randomness import Streams
from offrl.training.session import Session


class Cohort:
    """Holds every member's state, stacked. They share one table of scaled logs, and advance together."""

    def __init__(self, trials: Sequence[tuple[Agent, Checkpoint]], data: Dataset) -> None:
        self.members: list[Member] = []
        for agent, start in trials:
            self.members.append(
                Member(self, agent, start, data, self.members[0].replay if self.members else None)
            )
        first = self.members[0]
        self._program, self._replay = _program(first.shape), first.replay
        self._agents = self._stacked(lambda member: jax.device_put(member.agent))
        self._streams = self._stacked(lambda member: member.streams)
        self.carry = self._stacked(lambda member: member.carry)
        self.advance(first.step)  # Compiles now, so that later calls time only the updates.

    def advance(self, stop: int) -> None:
        self.carry = self.carry._replace(totals=self._stacked(lambda member: member.carry.totals))
        for span in calls(self.members[0].shape, self.members[0].step, stop):
            self.carry = self._program(self._agents, self.carry, self._replay, self._streams, *span)
        for member, totals in zip(self.members, np.array(self.carry.totals), strict=True):
            member.carry, member.step, member.updates = Carry(None, totals, None), stop, stop

    def _stacked(self, part: Callable[[Member], Any]) -> Any:
        return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *map(part, self.members))


class Member(Session):
    """One lane of a cohort. It keeps its own metrics, and looks up the rest when that is needed."""

    def __init__(
        self, cohort: Cohort, agent: Agent, start: Checkpoint, data: Dataset, replay: Replay | None
    ) -> None:
        super().__init__(agent, start, Buffer(agent, start, data), data, replay)
        self.cohort, self.lane = cohort, len(cohort.members)

    def advance(self, stop: int) -> None:
        self.cohort.advance(stop)

    def learnt(self) -> Carry:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[self.lane].copy(), self.cohort.carry)


@cache
def _program(shape: LoopShape) -> Callable[..., Carry]:
    def run(
        agents: Agent, carry: Carry, replay: Replay, streams: Streams, start: Array, stop: Array
    ) -> Carry:
        def one(*lane: Any) -> Carry:
            return run_updates(shape, *lane, start, stop)  # type: ignore[call-arg]

        return jax.vmap(one, (0, 0, None, 0))(agents, carry, replay, streams)

    return compiled(run, donate="carry")
