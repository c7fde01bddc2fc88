"""Logged transitions, in the user's units."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from offrl.data.moments import Census
from offrl.data.sources import Stretch
from offrl.options.schema import Schema
from offrl.spec import Discrete, Observations, Spec


class Piece(NamedTuple):
    source: Stretch | Path
    fingerprint: str


class Whole(NamedTuple):
    """Logs that stay in their files, and are read a window at a time."""

    pieces: tuple[Piece, ...]
    together: int  # How many make a window.
    schema: Schema  # What reads each alike.
    spec: Spec  # Before any rules.
    census: Census
    varied_actions: np.ndarray | None  # With `--choices`, some that show every value of each.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """Transitions (s, a, r, s') in logged order, episode after episode. `len` counts them.

    Make one with `offrl.load`, and do not change its arrays.

    Attributes:
        spec: The observation's `parts`, the `action` space and the length of the `history`.
        observations: For each part's name, an array [transitions, ...]. Where actions are masked, "mask"
            holds those allowed.
        actions: float32 [transitions, size], or if discrete int64 [transitions], counted from 0.
        rewards: float32 [transitions]. A cost is negated.
        next_observations: As `observations`. After a terminal whose successor was not logged: s again.
        terminals: bool [transitions]: the task itself ended. Never set by a time-out.
        ends: bool [transitions]: the last transition of its episode, however that ended.
        returns: float64 [episodes]: the sum of the logged rewards, with those of rows that have no successor.
        rows: The logged steps: the transitions, and the rows that gave none.
        rewarded: Whether the logs have rewards. If not, they all stand at 0, and only cloning can use them.
        dropped: How many rows gave no transition, by reason.
        warnings: What loaded, but deserves a look.
        faults: Those of the warnings that would make a result wrong. They stop what learns or judges.
        source: Where the data came from files, the keywords of `load` that read them again.
        schema: The observed ranges and any offsets; for a table, all that `load` needs to read another alike.
        propensities: float64 [transitions]: how likely each logged action was, where the logs say.
        start_times: float64 [episodes with transitions], where a table has a time. Dates are Unix seconds.
        whole: None, unless the logs are read in windows. The arrays then hold only a fair sample of them.
    """

    spec: Spec
    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Observations
    terminals: np.ndarray
    ends: np.ndarray
    returns: np.ndarray
    rows: int
    rewarded: bool = True
    dropped: Mapping[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    source: Mapping[str, Any] | None = None
    schema: Mapping[str, Any] | None = None
    propensities: np.ndarray | None = None
    start_times: np.ndarray | None = None
    whole: Whole | None = None
    _eras: np.ndarray | None = None  # For the same episodes, which controller ran each, once that is found.

    @property
    def files(self) -> list[Path]:
        """Those that it was read from."""
        return list(map(Path, (self.source or {}).get("data", ())))

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} transitions, {self.episodes:,} episodes>"

    @property
    def _bytes(self) -> int:
        arrays = *self.observations.values(), *self.next_observations.values(), self.actions
        return sum(each.nbytes for each in arrays) + 16 * len(self)

    @property
    def episodes(self) -> int:
        """How many were logged, with any that are too short to give a transition."""
        return len(self.returns)

    @property
    def mean_return(self) -> float:
        """The mean of `returns`, or of all the logs' if these are a sample."""
        return (self.whole.census.returns.mean if self.whole else self.returns.mean()).item()

    @property
    def transitions(self) -> int:
        """In all the logs: their `len`, unless these are a sample."""
        return self.whole.census.transitions if self.whole else len(self)

    @property
    def _yardsticks(self) -> Observations:
        """What to scale by: the observations, or for a sample two with the mean and deviation of all."""
        if not self.whole:
            return self.observations
        return {
            part.name: np.array(
                [
                    np.resize(each.max if part.image else each.mean + sign * each.std, part.shape)
                    for sign in (-1, 1)
                ]
            )
            for part, each in zip(self.spec.parts, self.whole.census.blocks, strict=False)
        }

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the transitions as float32, whatever format held them.

        The observation after a terminal is left out, since most formats store only a placeholder.
        Logs that are read in windows have another, which starts with "windows-".
        """
        if self.whole:
            pieces = " ".join([*(each.fingerprint for each in self.whole.pieces), str(self.whole.together)])
            return f"windows-{hashlib.sha256(pieces.encode()).hexdigest()}"
        # Choices 1 to 3 count as those numbers, whether or not the format states that there is no 0.
        start = max(self.spec.action.start, 0) if isinstance(self.spec.action, Discrete) else 0
        columns = [self.actions + start, self.rewards, self.terminals]
        for part in self.spec.parts:
            columns += [self.observations[part.name], self.next_observations[part.name][~self.terminals]]
        digest = hashlib.sha256()
        for column in columns:
            for row in range(0, len(column), 4096):
                # Adding zero turns -0.0 into 0.0.
                digest.update((column[row : row + 4096].astype("<f4") + np.float32(0)).tobytes())
        return digest.hexdigest()
