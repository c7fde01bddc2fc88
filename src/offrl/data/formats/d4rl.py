"""D4RL's HDF5 files: flat arrays, where a group of them is a dictionary observation."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from offrl.data.arrays.log import Log
from offrl.data.dataset import Dataset
from offrl.data.formats import flat
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.formats.hdf5_writer import creating, store
from offrl.errors import InputError
from offrl.spec import Continuous, Discrete

# D4RL keeps the action space in its environments. We store it in the group that its loader passes through.
BOUNDS = "offrl_action_bounds"  # The low row, then the high row.
CHOICES = "offrl_action_choices"  # How many there are, and the first.


def stated(file: Hdf5) -> set[str]:
    """What offrl stated of the actions, if it wrote the file."""
    return {BOUNDS, CHOICES} & set(file.group("metadata").names() if file.has_group("metadata") else ())


def read(file: Hdf5) -> Log:
    log, file = flat.read(file.origin, file.names(), file.nested), replace(file, rows=None)
    if CHOICES in stated(file):
        size, start = map(int, file.array(f"metadata/{CHOICES}"))
        return replace(log, discrete=True, action_space=Discrete(size, start), own=True)
    if BOUNDS in stated(file):
        low, high = map(tuple, file.array(f"metadata/{BOUNDS}").reshape(2, log.actions[0].size).tolist())
        return replace(log, discrete=False, action_space=Continuous(low, high), own=True)
    return log


def write(dataset: Dataset, path: Path) -> None:
    part, action = dataset.spec.parts[0], dataset.spec.action
    if part.route:
        raise InputError(
            f"A D4RL file holds one array of observations, but these have "
            f"{dataset.spec.describe_observation()}. Use --format minari."
        )
    arrays = {
        "observations": dataset.observations[part.name],
        "next_observations": dataset.next_observations[part.name],
        "actions": dataset.actions,
        "rewards": dataset.rewards,
        "terminals": dataset.terminals,
        "timeouts": dataset.ends & ~dataset.terminals,
    }
    if isinstance(action, Discrete):
        arrays["actions"] = dataset.actions + action.start
        arrays[f"metadata/{CHOICES}"] = np.array([action.size, action.start])
    else:
        arrays[f"metadata/{BOUNDS}"] = np.array([action.low, action.high], np.float32)
    with creating(path) as file:
        for name, array in arrays.items():
            store(file, name, array)
