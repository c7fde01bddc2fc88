"""What a step's reward or early end may depend on: the frames on both sides of it, and its action."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from offrl.assessment.episodes import Window
from offrl.assessment.memory import ACTION, Memory
from offrl.assessment.readings import GAP, MOVE
from offrl.assessment.ties import gaps_from
from offrl.models.arrays import joined


@dataclass(frozen=True, eq=False)
class Events:
    memory: Memory
    trend: np.ndarray | None  # The slopes of the amounts' changes on the memory's `cause`, if it has lags.

    def __call__(self, window: Window, action: Any, following: Any) -> Any:
        return joined(*(values for values, _ in self._pieces(window, action, following)))

    def logged(self) -> np.ndarray:
        episodes = self.memory.episodes
        return episodes.at_rows(
            lambda window, rows: self(window, episodes.actions[rows], episodes.following[rows]),
            max(self.memory.lags + 1, 2),
        )

    @cached_property
    def sources(self) -> np.ndarray:
        """For each number of an event, the frame's column that it comes from, or else ACTION, GAP or MOVE."""
        episodes, row = self.memory.episodes, np.arange(1)
        step = episodes.window(row, self.memory.lags + 2), episodes.actions[row], episodes.following[row]
        return np.hstack(
            [np.broadcast_to(source, values.shape[-1]) for values, source in self._pieces(*step)]
        )

    @cached_property
    def _sees_next(self) -> bool:
        return self.memory.episodes.horizon > 1 and bool(self.memory.episodes.followed.all())

    def _pieces(self, window: Window, action: Any, following: Any) -> Iterator[tuple[Any, Any]]:
        episodes = self.memory.episodes
        columns, amounts = episodes.columns, episodes.columns.amounts
        now = columns.features(window.frame)
        yield from ((now, columns.sources), (action, ACTION))
        if self._sees_next:
            then = columns.features(following)
            yield from ((then, columns.sources), ((then - now)[..., amounts], amounts))
        if episodes.horizon > 1:  # A move may have a cost.
            yield window.actions[..., -1, :], ACTION
        if self.trend is not None:  # A forecast from the past sees through sensor noise.
            change = self.memory.cause(window, action) @ self.trend
            yield now[..., amounts] + change * columns.inverse_deviation[amounts], amounts
        if targets := episodes.ties.targets:
            yield gaps_from(targets, window.frame, following if self._sees_next else window.frame), GAP
            yield action - window.previous, MOVE
