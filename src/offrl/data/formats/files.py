"""Give each source to the reader of its format."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py

from offrl.data.arrays.log import Log
from offrl.data.damage import reporting_damage, require_content
from offrl.data.formats import d3rlpy, d4rl, flat, grouped, minari, npz, rllib
from offrl.data.formats.fields import roles
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.memory import Budget
from offrl.data.sources import TABLE_SUFFIXES, Extent, Stretch, path_of, span_of
from offrl.data.wording import count
from offrl.errors import InputError
from offrl.options.fields import flag_of
from offrl.options.schema import Schema

Source = Path | Stretch | Mapping[str, Any]

PAIRING = ("action_offset", "reward_offset", "time_limit", "na")
OPTIONS = (
    *PAIRING,
    "obs",
    "action",
    "discrete",
    "choices",
    "max_move",
    "min_dwell",
    "keep",
    "segment",
    "history",
    "valid",
    "action_scale",
    "as_d4rl",
    "window",
    "ranges",
)


def read_logs(sources: Sequence[Source], schema: Schema) -> Iterator[Log]:
    """A log for each source, but one for all of RLlib's files, as its episodes span them."""
    if unused := [flag_of(option) for option in schema.to_json() if option not in OPTIONS]:
        raise InputError(
            f"Only tables take {', '.join(unused)}, and this data is not one. Leave that out, or if it is a "
            f"table, end its name in one of {', '.join(TABLE_SUFFIXES)}."
        )
    if schema.as_d4rl and (unused := [flag_of(option) for option in PAIRING if getattr(schema, option)]):
        raise InputError(f"--as-d4rl pairs rows as D4RL does, and takes no {unused[0]}. Leave one out.")
    budget, shards = Budget(), []
    for source in sources:
        if isinstance(source, Path) and rllib.wrote(source):
            shards.append(source)
        else:
            yield read_log(source, budget)
    if shards:
        yield _read_rllib(shards, schema, budget)


def is_paired(source: Path | Mapping[str, Any]) -> bool:
    """Whether its format leaves no doubt about which action goes with an observation."""
    if not isinstance(source, Path) or source.is_dir():
        return isinstance(source, Path)
    with reporting_damage(source):
        if not h5py.is_hdf5(source):
            return rllib.wrote(source)
        with h5py.File(source, "r") as root:
            return bool(d4rl.stated(Hdf5(root, str(source), Budget())))


def _read_rllib(paths: Sequence[Path], schema: Schema, budget: Budget) -> Log:
    files: list[list[rllib.Fragment]] = []
    for path in paths:
        with reporting_damage(path):
            files.append(list(rllib.read(path, budget)))
    origin = f"{paths[0]} (with {count(len(paths) - 1, 'more file')})" if paths[1:] else str(paths[0])
    with reporting_damage(origin):
        return rllib.join(origin, files, schema)


def read_log(source: Source, budget: Budget) -> Log:
    if not isinstance(path := path_of(source), Path):
        return flat.read("The data", path, path.__getitem__)
    with reporting_damage(path):
        log = (minari.read if path.is_dir() else _read_file)(path, budget, span := span_of(source))
    return replace(log, skipped=span.start)


def extent_of(path: Path) -> Extent | None:
    """None where the file can be read only as a whole."""
    with reporting_damage(path):
        if path.is_dir():
            return Extent(minari.count_episodes(path), in_rows=False)
        if not h5py.is_hdf5(path):
            return None
        with h5py.File(path, "r") as root:
            file = Hdf5(root, str(path), Budget())
            if file.has("num_episodes"):
                return Extent(d3rlpy.count_episodes(file), in_rows=False)
            if episodes := grouped.episodes(file):
                return Extent(len(episodes), in_rows=False)
            shapes = {role: file.shapes(name) for role, name in roles(file.origin, file.names()).items()}
    rows = {shape[0] for each in shapes.values() for shape in each if shape}
    # A ring buffer, a list of ends, or several environments side by side make sense only as a whole.
    plain = not shapes.keys() & {"position", "splits"} and math.prod(shapes.get("rewards", [()])[0][1:]) == 1
    return Extent(rows.pop(), in_rows=True) if plain and len(rows) == 1 else None


def _read_file(path: Path, budget: Budget, span: slice) -> Log:
    """The content decides the format, whatever the file is called."""
    require_content(path)
    with path.open("rb") as stream:
        is_zip = stream.read(2) == b"PK"
    if is_zip:
        return npz.read(path, budget)
    if not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is neither HDF5 nor NPZ. Give a D4RL, d3rlpy, RLlib or NPZ file, a Minari dataset's "
            "folder, or a table whose name ends in its format, such as .csv."
        )
    with h5py.File(path, "r") as root:
        file = Hdf5(root, str(path), budget)
        if file.has_group("episode_0") and "total_steps" in file.group("episode_0").node.attrs:
            raise InputError(
                f"{path} holds Minari episodes. Keep it as main_data.hdf5, beside metadata.json."
            )
        if file.has("num_episodes"):
            return d3rlpy.read_episodes(file, span)
        if episodes := _groups_in(path, path.stat().st_mtime_ns) if span.stop else grouped.episodes(file):
            return grouped.read(file.origin, list(map(file.group, episodes[span])))
        is_d3rlpy = {"episode_terminals", "discrete_action"} & set(file.names())
        return (d3rlpy.read_flat if is_d3rlpy else d4rl.read)(replace(file, rows=span))


@lru_cache(1)
def _groups_in(path: Path, version: int) -> list[str]:
    """Once for all the stretches of a file."""
    with h5py.File(path, "r") as root:
        return grouped.episodes(Hdf5(root, str(path), Budget()))
