"""Read arrays from an HDF5 file, without ever leaving that file or overrunning memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from offrl.data.arrays.checks import as_numbers, require_numeric
from offrl.data.memory import Budget, check_depth
from offrl.errors import InputError


@dataclass(frozen=True)
class Hdf5:
    """One group of an open file."""

    node: h5py.Group
    origin: str
    budget: Budget
    rows: slice | None = None  # Of each array, if not all are wanted.

    def names(self) -> list[str]:
        return list(self.node)

    def has(self, name: str) -> bool:
        return self.node.get(name, getlink=True) is not None

    def has_group(self, name: str) -> bool:
        is_own = isinstance(self.node.get(name, getlink=True), h5py.HardLink)
        return is_own and isinstance(self.node[name], h5py.Group)

    def group(self, name: str) -> Hdf5:
        return replace(self, node=self._member(name))

    def array(self, name: str) -> np.ndarray:
        return as_numbers(self._what(name), self._values(name))

    def scalar(self, name: str) -> float:
        return self._values(name).item()

    def nested(self, name: str, depth: int = 0) -> Any:
        """An array or a single number, or a group as a dictionary of them."""
        check_depth(self._what(name), depth)
        if not isinstance(self._member(name), h5py.Group):
            return self.array(name) if self._dataset(name).shape else self._values(name)
        group = self.group(name)
        return {key: group.nested(key, depth + 1) for key in group.names()}

    def shapes(self, name: str, depth: int = 0) -> list[tuple[int, ...]]:
        """Of an array, or of all those in a group."""
        check_depth(self._what(name), depth)
        if not isinstance(self._member(name), h5py.Group):
            return [self._dataset(name).shape]
        group = self.group(name)
        return [shape for key in group.names() for shape in group.shapes(key, depth + 1)]

    def array_or_bytes(self, name: str) -> np.ndarray:
        """As `array`, but each row may also be a run of bytes of its own length."""
        dataset = self._dataset(name)
        if h5py.check_vlen_dtype(dataset.dtype) != np.uint8:
            return self.array(name)
        self.budget.claim(self._what(name), dataset.shape, dataset.dtype)
        return dataset[()]

    def _values(self, name: str) -> np.ndarray:
        dataset = self._dataset(name)
        require_numeric(self._what(name), dataset.dtype)
        if self.rows is None or not dataset.shape:
            self.budget.claim(self._what(name), dataset.shape, dataset.dtype)
            return dataset[...]
        count = len(range(len(dataset))[self.rows])
        self.budget.claim(self._what(name), (count, *dataset.shape[1:]), dataset.dtype)
        return dataset[self.rows]

    def _dataset(self, name: str) -> h5py.Dataset:
        dataset = self._member(name)
        if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
            raise InputError(f"{self._what(name)} is not an array. Store it as one.")
        if dataset.is_virtual or dataset.external:
            raise InputError(f"{self._what(name)} is stored in other files. Copy its values into this one.")
        return dataset

    def _member(self, name: str) -> Any:
        node = self.node
        for step in name.split("/"):  # One link at a time: h5py would follow any in the middle of a path.
            link = node.get(step, getlink=True) if isinstance(node, h5py.Group) else None
            if link is None:
                raise InputError(f"{self._what(name)} is missing. Copy or write the file again.")
            if not isinstance(link, h5py.HardLink):
                raise InputError(
                    f"{self._what(name)} is a link, and links are not followed. Store the array."
                )
            node = node[step]
        return node

    def _what(self, name: str) -> str:
        return f"{self.origin}: '{f'{self.node.name}/{name}'.lstrip('/')}'"
