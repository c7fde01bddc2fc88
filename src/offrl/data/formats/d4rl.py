"""D4RL's HDF5 files: flat arrays, where a group of them is a dictionary observation."""

from __future__ import annotations

from offrl.data.formats import flat
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.log import Log


def read(file: Hdf5) -> Log:
    return flat.read(file.origin, file.names(), file.nested)
