"""Training on logs that are larger than memory, from one window of them at a time."""

from __future__ import annotations

import math
from concurrent.futures import Future, ThreadPoolExecutor

from offrl.algorithms import Agent
from offrl.data import Dataset
from offrl.data.large.windows import window_like
from offrl.errors import InputError
from offrl.nn.arrays import fill
from offrl.replay import Replay
from offrl.training.buffer import Buffer
from offrl.training.checkpoint import Checkpoint
from offrl.training.session import OfflineSession, annotations_of, initial_state

DRAWS = 8  # Of each row of a window, on average. With fewer, reading would take longer than learning.
FEWEST_WINDOWS = 4  # In a run, however short.


def offline_session(agent: Agent, start: Checkpoint, data: Dataset) -> OfflineSession:
    return (WindowedSession if data.whole else OfflineSession)(agent, start, data)


class WindowedSession(OfflineSession):
    """The window follows from the seed and the step. A thread reads the next one meanwhile."""

    def __init__(self, agent: Agent, start: Checkpoint, data: Dataset) -> None:
        if agent.needs().prioritised:
            raise InputError("Priorities need all the logs in memory. Use --set prioritised=false.")
        assert agent.schedule_steps is not None
        assert data.whole is not None
        rows = data.transitions * data.whole.together / len(data.whole.pieces)
        self._planned, self._sample, self.agent, self.start = agent.schedule_steps, data, agent, start
        self._period = math.ceil(min(DRAWS * rows / agent.batch_size, self._planned / FEWEST_WINDOWS))
        # Its own, since each update uses up the arrays of the state before it.
        self._first_state = fill(
            initial_state(agent, data.spec, start.recipe.seed, online=False), start.state
        )
        self._reader, self._windows = ThreadPoolExecutor(1), dict[int, Future[Replay]]()
        super().__init__(agent, start, data, self._replay_at(start.step))

    def _update_until(self, stop: int) -> None:
        while True:
            self.replay = self._replay_at(self.step)
            super()._update_until(min(stop, (self.step // self._period + 1) * self._period))
            if self.step == stop:
                return

    def _replay_at(self, step: int) -> Replay:
        now = step // self._period
        wanted = (now, now + 1) if (now + 1) * self._period < self._planned else (now,)
        self._windows = {
            number: self._windows.get(number) or self._reader.submit(self._build, number) for number in wanted
        }
        return self._windows[now].result()

    def _build(self, number: int) -> Replay:
        agent, start = self.agent, self.start
        window = window_like(self._sample, start.recipe.seed, number)
        annotations = annotations_of(agent, self._first_state, window, online=False)
        return Buffer(agent, start, window).build(start, window, annotations)
