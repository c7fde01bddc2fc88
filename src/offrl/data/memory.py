"""A cap on what one load may read, checked against declared sizes before anything is allocated."""

from __future__ import annotations

import math

import numpy as np

from offrl.errors import InputError
from offrl.machine import machine_memory

MAX_DEPTH = 16


def check_depth(what: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{what} is nested more than {MAX_DEPTH} levels deep. Store it flatter.")


class TooLargeError(InputError):
    """For reading at once."""


class Budget:
    """A third of the memory, since joining and pairing rows makes up to two more copies."""

    def __init__(self) -> None:
        self.limit = machine_memory() // 3
        self.used = 0

    def claim(self, what: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        stays_bytes = dtype == np.uint8 and len(shape) != 2  # Images and raw bytes; the rest become floats.
        self.used += math.prod(shape) * (1 if stays_bytes else max(dtype.itemsize, 4))
        if self.used > self.limit:
            raise TooLargeError(
                f"{what} has shape {shape}, which brings the data to {self.used / 1e9:,.1f} GB. The limit is "
                f"{self.limit / 1e9:,.1f} GB, a third of this machine's memory. Load fewer episodes, or "
                "store them as Parquet, HDF5 or Minari, which are read in windows."
            )

    def take(self, what: str, size: int) -> None:
        """For what has a size in bytes but no shape."""
        self.require_room(what, size)
        self.used += size

    def require_room(self, what: str, size: int) -> None:
        if self.used + size > self.limit:
            raise TooLargeError(
                f"{what} brings the data to over {self.limit / 1e9:,.1f} GB, which is the limit: a third of "
                "this machine's memory. Load fewer rows or columns, or store them as Parquet."
            )
