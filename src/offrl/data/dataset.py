"""Logged transitions, in the user's units."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from offrl.spec import Discrete, Observations, Spec


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Transitions (s, a, r, s') in logged order, episode after episode. Make one with `offrl.load`."""

    spec: Spec
    observations: Observations
    actions: np.ndarray  # float32 [transitions, size], or int64 [transitions] counted from 0
    rewards: np.ndarray  # float32 [transitions]
    next_observations: Observations  # After a terminal whose successor was not logged: s again.
    terminals: np.ndarray  # bool [transitions]: the task itself ended. Never set by a time-out.
    ends: np.ndarray  # bool [transitions]: the last transition of its episode, however that ended
    returns: np.ndarray  # float64 [episodes]: every logged reward, those of dropped rows too
    rows: int  # Logged steps: the transitions, and the rows that gave none.
    dropped: Mapping[str, int] = field(default_factory=dict)  # Rows that gave no transition, by reason.
    warnings: tuple[str, ...] = ()
    source: Mapping[str, Any] | None = None  # JSON arguments of `load` that read these files again.
    schema: Mapping[str, Any] | None = None  # Those that a policy keeps: column roles and logged ranges.
    propensities: np.ndarray | None = None  # float64 [transitions]: how likely each logged action was
    start_times: np.ndarray | None = None  # float64 [episodes with transitions], where a table has a time

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} transitions, {self.episodes:,} episodes>"

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the transitions as float32, whatever format held them.

        The observation after a terminal is left out, since most formats store only a placeholder.
        """
        # Choices 1 to 3 count as those numbers, whether or not the format states that there is no 0.
        start = max(self.spec.action.start, 0) if isinstance(self.spec.action, Discrete) else 0
        columns = [self.actions + start, self.rewards, self.terminals]
        for part in self.spec.parts:
            columns += [self.observations[part.name], self.next_observations[part.name][~self.terminals]]
        digest = hashlib.sha256()
        for column in columns:
            for start in range(0, len(column), 4096):
                # Adding zero turns -0.0 into 0.0.
                digest.update((column[start : start + 4096].astype("<f4") + np.float32(0)).tobytes())
        return digest.hexdigest()
