"""The logs of a suite's tasks, which are read again when they are needed, so that memory holds one task's."""

from __future__ import annotations

import threading
from typing import Any

from offrl.data import Dataset, load
from offrl.data.history import with_history
from offrl.errors import InputError


class Shelf:
    """It keeps the logs that were last asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[StoredLogs, Dataset] = {}

    def put(self, data: Dataset | None, task: str | None) -> Dataset | StoredLogs | None:
        """Logs stay as they are without a suite, or if they are only a sample, which is slow to draw."""
        if task is None or data is None or data.source is None or data.whole:
            return data
        self._kept = {(stored := StoredLogs(self, data)): data}
        return stored

    def clear(self) -> None:
        self._kept = {}

    def take(self, stored: StoredLogs) -> Dataset:
        with self._lock:
            if stored not in self._kept:
                self.clear()
                data = with_history(load(**stored.source), stored.history)
                if data.fingerprint != stored.fingerprint:
                    raise InputError(f"{data.files[0]} has changed since this run began. Run it on a copy.")
                self._kept = {stored: data}
            return self._kept[stored]


class StoredLogs:
    whole = None  # As in a `Dataset`. A sample is never put on a shelf.

    def __init__(self, shelf: Shelf, data: Dataset) -> None:
        self.shelf, self.fingerprint, self.files = shelf, data.fingerprint, data.files
        self.source: dict[str, Any] = dict(data.source or {})
        self.mean_return, self.rewarded, self.history = data.mean_return, data.rewarded, data.spec.history
