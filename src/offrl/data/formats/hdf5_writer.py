"""Write HDF5 files in which every byte that matters has a checksum, which any HDF5 reader verifies."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

CHUNK_BYTES = 2**19


@contextmanager
def creating(path: Path) -> Iterator[h5py.File]:
    """The file is built in memory, since HDF5 can crash the process when a write fails."""
    image = io.BytesIO()
    # The layout of HDF5 1.10 is the first in which all of the file's own structure has checksums.
    with h5py.File(image, "w", libver=("v110", "v110"), track_order=True) as file:
        yield file
    path.write_bytes(image.getbuffer())


def store(group: h5py.Group, name: str, array: np.ndarray) -> None:
    count = 1 + array.nbytes // CHUNK_BYTES  # Chunks of equal size, because a short one is padded.
    chunks = (-(-len(array) // count), *array.shape[1:])
    group.create_dataset(name, data=array, chunks=chunks, fletcher32=True)
