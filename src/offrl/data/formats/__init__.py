"""A reader for each format. Each returns a `Log`, and leaves cutting episodes to `offrl.data.episodes`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py

from offrl.data.formats import d3rlpy, d4rl, flat, minari, npz
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.log import Log
from offrl.data.memory import Budget
from offrl.errors import InputError


def read(source: Path | Mapping[str, Any], budget: Budget) -> Log:
    if not isinstance(source, Path):
        return flat.read("The data", source, source.__getitem__)
    try:
        return minari.read(source, budget) if source.is_dir() else _read_file(source, budget)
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
            f"{path} is neither HDF5 nor NPZ. Give a D4RL, d3rlpy or NPZ file, or a Minari dataset's folder."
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
