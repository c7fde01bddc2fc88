"""What every reader returns: the rows of one file, not yet checked or cut into episodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from offrl.data.episodes import Offsets
from offrl.spec import Category, Continuous, Discrete, Route

Arrays = dict[Route, np.ndarray]
"""The arrays of an observation, each with a row per step."""


@dataclass(frozen=True)
class Log:
    origin: str  # The file, as messages name it.
    observations: Arrays
    actions: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray | None  # Each is None where the file has no way to mark them.
    timeouts: np.ndarray | None
    next_observations: Arrays | None = None

    # What its layout implies.
    breaks: np.ndarray | None = None  # The record stops after these rows, for a reason that it does not give.
    final: np.ndarray | None = None  # These rows hold only an episode's final observation.
    offsets: Offsets = Offsets()
    rewarded: bool = True  # Otherwise it has no rewards, and they stand at 0.
    dropped: Mapping[str, int] = field(default_factory=dict)  # Stored rows that are no steps, by reason.
    stored_rows: np.ndarray | None = None  # Where each row lies in the file, if they were reordered.
    blank: Mapping[str, np.ndarray] = field(default_factory=dict)  # By array, the rows that lack a value.

    # What the file says about itself, if anything.
    discrete: bool | None = None
    action_space: Continuous | Discrete | None = None  # Its bounds may be infinite.
    categories: Mapping[Route, tuple[Category, ...]] = field(default_factory=dict)
    step_limit: int | None = None
    own: bool = False  # offrl wrote it, from transitions that it had already read.
    first_rows: np.ndarray | None = None  # Of each episode, where the file stores episodes apart.
    propensities: np.ndarray | None = None  # How likely it says that each logged action was.
    masks: np.ndarray | None = None  # bool [rows, 2, choices]: those allowed in s and in s'

    warnings: tuple[str, ...] = ()
    skipped: int = 0  # The file's rows before these, or its episodes where it stores them apart.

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
            return f"row {self.skipped + row if self.stored_rows is None else self.stored_rows[row]}"
        episode = np.searchsorted(self.first_rows, row, side="right") - 1
        return f"episode {self.skipped + episode}, row {row - self.first_rows[episode]}"

    def locate_cell(self, name: str, array: np.ndarray, marked: np.ndarray) -> tuple[str, np.generic]:
        """The place and the value of the first marked cell of an array."""
        row, column = divmod(int(marked.argmax()), marked[0].size)
        place = f"{self.origin}: '{name}', {self.locate(row)}"
        return place + (f", column {column}" if array.ndim > 1 else ""), np.ravel(array[row])[column]


def differ(these: Arrays, those: Arrays) -> np.ndarray:
    """For each row, whether the two observations differ anywhere."""
    return np.any([any_in_row(array != those[route]) for route, array in these.items()], axis=0)


def either(*marks: np.ndarray | None) -> np.ndarray | None:
    """None if all are."""
    given = [each for each in marks if each is not None]
    return reduce(np.logical_or, given) if given else None


def any_in_row(marked: np.ndarray) -> np.ndarray:
    return np.asarray(marked.any(axis=tuple(range(1, marked.ndim))))


def rows_of(arrays: Arrays, rows: slice | np.ndarray) -> Arrays:
    return {route: array[rows] for route, array in arrays.items()}


def label(name: str, route: Route) -> str:
    return "/".join([name, *map(str, route)])
