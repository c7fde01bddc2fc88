"""What every reader returns: the rows of one file, not yet checked or cut into episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from offrl.spec import Category, Continuous, Discrete, Route

Arrays = dict[Route, np.ndarray]
"""The arrays of an observation, each with a row per step."""


@dataclass(frozen=True)
class Log:
    origin: str  # The file, as messages name it.
    observations: Arrays
    actions: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray | None  # None where the file has no way to mark them.
    next_observations: Arrays | None = None

    # What the file says about itself, if anything.
    discrete: bool | None = None
    action_space: Continuous | Discrete | None = None  # Its bounds may be infinite.
    categories: Mapping[Route, tuple[Category, ...]] = field(default_factory=dict)
    step_limit: int | None = None
    first_rows: np.ndarray | None = None  # Of each episode, where the file stores episodes apart.
    propensities: np.ndarray | None = None  # How likely it says that each logged action was.
    masks: np.ndarray | None = None  # bool [rows, 2, choices]: those allowed in s and in s'

    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rewards)

    def numbers(self) -> Iterator[tuple[str, np.ndarray]]:
        """Every array but the flags, with its name for messages."""
        for route, array in self.observations.items():
            yield label("observations", route), array
        yield "actions", self.actions
        yield "rewards", self.rewards
        for route, array in (self.next_observations or {}).items():
            yield label("next_observations", route), array

    def locate(self, row: int) -> str:
        """Where the user will find a row."""
        if self.first_rows is None:
            return f"row {row}"
        episode = np.searchsorted(self.first_rows, row, side="right") - 1
        return f"episode {episode}, row {row - self.first_rows[episode]}"

    def locate_cell(self, name: str, array: np.ndarray, marked: np.ndarray) -> tuple[str, np.generic]:
        """The place and the value of the first marked cell of an array."""
        row, column = divmod(int(marked.argmax()), marked[0].size)
        place = f"{self.origin}: '{name}', {self.locate(row)}"
        return place + (f", column {column}" if array.ndim > 1 else ""), np.ravel(array[row])[column]


def label(name: str, route: Route) -> str:
    return "/".join([name, *map(str, route)])
