"""HDF5 files with a group for each episode, as robomimic, LIBERO and ManiSkill write them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offrl.data.arrays.log import Log
from offrl.data.formats import flat
from offrl.data.formats.fields import name_for
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.wording import numbers_by_value
from offrl.errors import InputError


def episodes(file: Hdf5) -> list[str]:
    """The groups that hold actions, at the top or under `data`. There are none in other layouts."""
    if name_for("actions", file.names()):
        return []
    parent = file.group("data") if file.has_group("data") else file
    groups = map(parent.group, filter(parent.has_group, sorted(parent.names(), key=numbers_by_value)))
    return [group.node.name.lstrip("/") for group in groups if name_for("actions", group.names())]


def read(origin: str, groups: Sequence[Hdf5]) -> Log:
    names = groups[0].names()
    actions = name_for("actions", names) or ""
    steps = np.array([len(group.array(actions)) for group in groups])

    def joined(name: str, members: Sequence[Any]) -> Any:
        if all(isinstance(each, Mapping) and each.keys() == members[0].keys() for each in members):
            return {key: joined(f"{name}/{key}", [each[key] for each in members]) for key in members[0]}
        arrays = [np.atleast_1d(each) for each in members]
        sizes = np.array([len(each) for each in arrays])
        fits = (sizes == 1).all() or not np.ptp(sizes - steps)
        if not fits or len({(each.shape[1:], each.dtype == object) for each in arrays}) > 1:
            raise InputError(f"{origin}: '{name}' is not stored alike in every episode. Store them alike.")
        return np.concatenate(arrays)

    return flat.read(
        origin, names, lambda name: joined(name, [group.nested(name) for group in groups]), steps.cumsum()
    )
