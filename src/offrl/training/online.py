"""Training while acting. Where an update follows each decision, the two cost one call to the device."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from offrl.algorithms import OnlineAgent
from offrl.data import Dataset
from offrl.errors import RunError
from offrl.replay import Arrivals, Replay
from offrl.spec import MASK
from offrl.training.buffer import Buffer, buffer_rows
from offrl.training.checkpoint import Checkpoint
from offrl.training.exploration import Exploration
from offrl.training.lanes import Lanes, Situation
from offrl.training.session import BLOCK_SECONDS, Session

if TYPE_CHECKING:
    from offrl.envs.collector import Collector, Step


class _Seat(NamedTuple):
    lanes: Lanes
    lane: int


class OnlineSession(Session):
    """A step is one decision in one environment."""

    agent: OnlineAgent

    def __init__(
        self, agent: OnlineAgent, start: Checkpoint, data: Dataset | None, collector: Collector, steps: int
    ) -> None:
        self.collector, self._last_step, envs = collector, max(steps, start.step), collector.env.num_envs
        room = buffer_rows(agent, data, self._last_step + envs)
        super().__init__(agent, start, Buffer(agent, start, data, room), data)
        self.largest_reward = float(start.buffer.get("largest_reward", self.largest_reward))
        # Environments step together, so a run can collect a few more transitions than it has learnt from.
        self.collected = self.buffer.count - self.buffer.seeded
        self._waiting: list[Step] = []
        self._exploration = Exploration(self.streams.exploration, envs, start.preparation.spec.action.size)

        self._ratio = Fraction(agent.updates_per_step).limit_denominator(10**6).as_integer_ratio()
        self.updates = self._updates_by(start.step)
        # The compiled loop measures schedules in updates.
        scheduled = max(1, self._updates_by(agent.schedule_steps or steps))
        self._fixed = jax.device_put((agent.replace(schedule_steps=scheduled), self.streams))

        if not collector.begin(start.episodes):
            self.buffer.forget_episodes()

    @property
    def replay(self) -> Replay:
        return (
            self._replay if isinstance(self._replay, Replay) else self._replay.lanes.replay(self._replay.lane)
        )

    @replay.setter
    def replay(self, replay: Replay) -> None:
        self._replay: Replay | _Seat = replay

    def advance(self, stop: int) -> None:
        for failure in self._advance_among([self], stop).values():
            raise failure

    def checkpoint(self) -> Checkpoint:
        saved = super().checkpoint()
        buffer = saved.buffer | {"largest_reward": np.array(self.largest_reward, np.float64)}
        return replace(saved, buffer=buffer, episodes=self.collector.position())

    def _advance_among(self, sessions: Sequence[Self], stop: int) -> dict[Session, RunError]:
        failures: dict[Session, RunError] = {}
        lanes = _lanes_of(sessions)
        lanes.start_from([each.carry for each in sessions])
        try:
            own = _learn(sessions, lanes)  # With nothing to learn, it still compiles and gives the actions.
            own = _act(sessions, lanes) if own is None else own
            deadline = time.monotonic() + BLOCK_SECONDS  # Steps become far dearer when the warm-up ends.
            while not failures and any(each.step < stop for each in sessions):
                if own is None and any(each._wants_its_own for each in sessions):
                    own = _act(sessions, lanes)
                for lane, each in enumerate(sessions):
                    try:
                        if each.step < stop:
                            each._take_step(own, lane)
                    except RunError as error:
                        failures[each] = error
                own = _learn(sessions, lanes) if any(each._is_due for each in sessions) else None
                if time.monotonic() > deadline:
                    break
        finally:
            if any(each._waiting for each in sessions):
                _learn(sessions, lanes)
            for each, carry in zip(sessions, lanes.carries(), strict=True):
                each.carry = carry
        jax.block_until_ready(self.carry.totals)
        return failures

    @property
    def _random_share(self) -> float:
        warming_up = self.start.recipe.parent is None and self.collected < (self.agent.warmup_steps or 0)
        return 1.0 if warming_up else self.agent.random_share(self.collected)

    @property
    def _wants_its_own(self) -> bool:
        """Whether any of the next actions is the agent's, and not a random one."""
        return self._exploration.at(self.collected).coins.max() >= self._random_share

    @property
    def _is_due(self) -> bool:
        full = len(self._waiting) * self.collector.env.num_envs >= self.buffer.at_once
        return full or self._updates_by(self.step) > self.updates

    def _situation(self) -> Situation:
        observation = self.start.preparation.observations(self.collector.observations)
        return Situation(observation, self._exploration.at(self.collected).noise)

    def _take_step(self, proposed: Array | None, lane: int) -> None:
        """A discrete action is the allowed one with the best score."""
        (_, chosen, coins), share = self._exploration.at(self.collected), self._random_share
        if coins.max() >= share:
            own = np.asarray(proposed)[lane]
            if not np.isfinite(own).all():
                raise self.diverged("its action is not a number")
            chosen = np.where(coins < share, chosen, own) if share else own
        step = self.collector.step(
            self.start.preparation.to_user(chosen, self.collector.observations.get(MASK))
        )
        self._waiting.append(step)
        self.collected += int(np.count_nonzero(step.real))
        self.step = min(self.collected, self._last_step)

    def _hand_in(self) -> tuple[Arrivals, np.ndarray]:
        """The transitions that are waiting, and the span of the updates that are due."""
        steps, self._waiting = self._waiting, []
        new = self.buffer.arrivals(steps)
        self.largest_reward = max(
            self.largest_reward, abs(self.buffer.layout.unpack(new.rows)["reward"]).max()
        )
        self.step, before = min(self.collected, self._last_step), self.updates
        self.updates = self._updates_by(self.step)
        return new, np.array([before, self.updates], np.int32)

    def _updates_by(self, step: int) -> int:
        updates, steps = self._ratio
        return max(step - (self.agent.warmup_steps or 0), 0) * updates // steps


def _lanes_of(sessions: Sequence[OnlineSession]) -> Lanes:
    """Their buffers move only at the start, and when a trial has left."""
    if isinstance(seat := sessions[0]._replay, _Seat) and seat.lanes.count == len(sessions):
        return seat.lanes
    lanes = Lanes(sessions[0].shape, [each.replay for each in sessions], [each._fixed for each in sessions])
    if isinstance(seat, _Seat):
        seat.lanes.close()  # Whoever left has been saved.
    for lane, each in enumerate(sessions):
        each._replay = _Seat(lanes, lane)
    return lanes


def _learn(sessions: Sequence[OnlineSession], lanes: Lanes) -> Array | None:
    """It gives the next actions always or never, since another program could round them differently."""
    new, spans = zip(*(each._hand_in() for each in sessions), strict=True)
    for lane, each in enumerate(sessions):
        for positions, returns in each.buffer.new_returns():
            lanes.record(lane, positions, returns)
    at_each_decision = sessions[0].buffer.at_once == sessions[0].collector.env.num_envs
    return lanes.learn(new, spans, [each._situation() if at_each_decision else None for each in sessions])


def _act(sessions: Sequence[OnlineSession], lanes: Lanes) -> Array:
    return lanes.act([each._situation() for each in sessions])
