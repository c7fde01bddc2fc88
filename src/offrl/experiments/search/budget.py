"""The time that a search may take."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from offrl.errors import InputError

UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


class Budget:
    def __init__(self, duration: str | float, progress: bool = False) -> None:
        match = re.fullmatch(r"(\d+\.?\d*) ?([a-z]*)", str(duration).strip().lower())
        if not match or match[2] not in UNITS or not float(match[1]):
            raise InputError(f"--budget cannot be '{duration}'. Give a time such as 90s, 10m or 1h.")
        self.seconds, self._started = float(match[1]) * UNITS[match[2]], time.monotonic()
        self.progress = progress
        self.costs: dict[str, float] = {}  # The seconds that each kind of work took last time.

    @property
    def spent(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def say(self, words: str) -> None:
        if self.progress:
            print(f"[{self.spent:3.0f} s] {words}\n", end="", file=sys.stderr, flush=True)  # In one piece.

    @contextmanager
    def timing(self, work: str) -> Iterator[None]:
        before = self.spent
        yield
        self.costs[work] = self.spent - before
