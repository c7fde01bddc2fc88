"""A reader for each format. Each returns a `Log`, and leaves cutting episodes to `offrl.data.episodes`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from offrl.data.formats import d3rlpy, d4rl, flat, minari, npz, rllib
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.log import Log, count
from offrl.data.memory import Budget
from offrl.data.schema import Schema
from offrl.errors import InputError


def read_all(sources: Sequence[Path | Mapping[str, Any]], schema: Schema, budget: Budget) -> Iterator[Log]:
    """A log for each source, but one for all of RLlib's files, as its episodes span them."""
    shards = []
    for source in sources:
        if isinstance(source, Path) and is_rllib(source):
            shards.append(source)
        elif schema.time_limit:
            raise InputError("Only tables and RLlib's files take --time-limit. Leave it out.")
        else:
            yield read(source, budget)
    if shards:
        yield _read_rllib(shards, schema, budget)


def is_rllib(path: Path) -> bool:
    with _reporting_damage(path):
        return path.is_file() and rllib.wrote(path)


def _read_rllib(paths: Sequence[Path], schema: Schema, budget: Budget) -> Log:
    fragments: list[rllib.Fragment] = []
    for path in paths:
        with _reporting_damage(path):
            fragments += rllib.read(path, budget)
    origin = f"{paths[0]} (with {count(len(paths) - 1, 'more file')})" if paths[1:] else str(paths[0])
    with _reporting_damage(origin):
        return rllib.join(origin, fragments, schema)


def read(source: Path | Mapping[str, Any], budget: Budget) -> Log:
    if not isinstance(source, Path):
        return flat.read("The data", source, source.__getitem__)
    with _reporting_damage(source):
        return minari.read(source, budget) if source.is_dir() else _read_file(source, budget)


@contextmanager
def _reporting_damage(source: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (PermissionError, BlockingIOError) as error:
        raise InputError(
            f"{source} cannot be opened: {error}. Check its permissions, and close whatever writes it."
        ) from error
    except MemoryError as error:
        raise InputError(f"{source} does not fit in the free memory. Free some, or load less.") from error
    except Exception as error:  # On damaged bytes, the decoders raise errors of almost every type.
        raise InputError(
            f"{source} is damaged or cut short ({type(error).__name__}: {error}). Copy or write it again."
        ) from error


def _read_file(path: Path, budget: Budget) -> Log:
    """The content decides the format, whatever the file is called."""
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path} is empty, or is not a regular file. Copy or write it again.")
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
        if "episode_0" in file.names():
            raise InputError(
                f"{path} holds Minari episodes. Keep it as main_data.hdf5, beside metadata.json."
            )
        if "num_episodes" in file.names():
            return d3rlpy.read_episodes(file)
        if {"episode_terminals", "discrete_action"} & set(file.names()):
            return d3rlpy.read_flat(file)
        return d4rl.read(file)
