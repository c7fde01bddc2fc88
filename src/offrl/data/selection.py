"""Some of a dataset's episodes, or those of several, as a dataset."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from offrl.data.dataset import Dataset
from offrl.data.episodes import first_rows, lengths


def select_episodes(data: Dataset, kept: np.ndarray) -> Dataset:
    """`kept` has a truth value for each episode that has transitions. The spec stays that of the whole."""
    rows = np.repeat(kept, lengths(data.ends))
    returns = data.returns
    if len(returns) != len(kept):  # Some episodes gave no transition, and it is not known which.
        returns = np.add.reduceat(data.rewards.astype(float), first_rows(data.ends))
    return replace(
        data,
        observations={name: array[rows] for name, array in data.observations.items()},
        actions=data.actions[rows],
        rewards=data.rewards[rows],
        next_observations={name: array[rows] for name, array in data.next_observations.items()},
        terminals=data.terminals[rows],
        ends=data.ends[rows],
        returns=returns[kept],
        rows=int(rows.sum()),
        dropped={},
        warnings=(),  # They are about the whole, and are said once.
        source=None,
        whole=None,
        propensities=None if data.propensities is None else data.propensities[rows],
        start_times=None if data.start_times is None else data.start_times[kept],
        _eras=None if data._eras is None else np.unique(data._eras[kept], return_inverse=True)[1],
    )


def end_to_end(*parts: Dataset) -> Dataset:
    """Their transitions, with the spec of the first. What any of them lacks is left out."""

    def joined(name: str) -> Any:
        members = [getattr(part, name) for part in parts]
        if isinstance(members[0], dict):
            return {key: np.concatenate([each[key] for each in members]) for key in members[0]}
        return None if any(each is None for each in members) else np.concatenate(members)

    names = "observations", "actions", "rewards", "next_observations", "terminals", "ends", "returns"
    arrays = {name: joined(name) for name in (*names, "propensities", "start_times")}
    return Dataset(spec=parts[0].spec, rows=sum(part.rows for part in parts), **arrays)
