"""Parquet files and data frames. Structs and lists become the columns `state.temp` and `obs[0]`."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from offrl.data.memory import Budget
from offrl.data.sources import Stretch
from offrl.data.tables.batches import Batch, Opened, column_of
from offrl.data.tables.names import Header, fold, stem
from offrl.data.tables.order import holds_times
from offrl.errors import InputError

MAX_MEMBERS = 16_384
BATCH_ROWS, BATCH_BYTES = 100_000, 2**26


def open_parquet(path: Path, wanted: Sequence[str], budget: Budget) -> Opened:
    file = _Parquet(path, wanted)
    for group in file.groups:
        budget.require_room(str(path), group.total_byte_size)
    return _opened(str(path), 1, file.batches(0), file.unread)._replace(rows=file.first_rows[-1])


def open_stretch(stretch: Stretch, wanted: Sequence[str]) -> Opened:
    stored = stretch.path.stat()
    file = _kept_open(stretch.path, tuple(wanted), stored.st_mtime_ns, stored.st_size, threading.get_ident())
    return _opened(str(stretch.path), 1 + stretch.start, file.rows(stretch.start, stretch.stop), file.unread)


@lru_cache(1)
def _kept_open(path: Path, wanted: Sequence[str], *version: int) -> _Parquet:
    return _Parquet(path, wanted)


class _Parquet:
    """Plain columns that are not wanted stay unread, and look blank."""

    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        self.file = pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False, buffer_size=2**16)
        self.groups = list(map(self.file.metadata.row_group, range(self.file.num_row_groups)))
        self.first_rows = [0, *accumulate(group.num_rows for group in self.groups)]
        fields = self.file.schema_arrow
        opening = next(self.file.iter_batches(16, use_threads=False), None)
        self.unread = _unread(fields, opening.columns, wanted) if opening else []
        self.columns = list(dict.fromkeys(name for name in fields.names if name not in self.unread))
        # A value that repeats is stored once, so only some rows can show what a row unpacks to.
        sizes = zip(fields.names, opening.columns if opening else (), strict=False)
        size = sum(cells.nbytes for name, cells in sizes if name not in self.unread)
        self.at_once = min(BATCH_ROWS, 1 + 16 * BATCH_BYTES // (1 + size))
        self._coming, self._kept, self._first, self._end = self.batches(0), deque[pa.RecordBatch](), 0, 0

    def batches(self, first_group: int) -> Iterator[pa.RecordBatch]:
        groups = range(first_group, len(self.groups))
        yield from self.file.iter_batches(self.at_once, groups, self.columns, use_threads=False)

    def rows(self, start: int, stop: int) -> list[pa.RecordBatch]:
        """It reads on from the last call if it can, since a row group can be entered only at its start."""
        group = bisect_right(self.first_rows, start) - 1
        if start < self._first or self._end < self.first_rows[group]:
            self._coming, self._kept = self.batches(group), deque()
            self._first = self._end = self.first_rows[group]
        while True:
            while self._kept and self._first + len(self._kept[0]) <= start:
                self._first += len(self._kept.popleft())
            if self._end >= stop:
                return pa.Table.from_batches(self._kept).slice(start - self._first, stop - start).to_batches()
            self._kept.append(next(self._coming))
            self._end += len(self._kept[-1])


def _unread(fields: pa.Schema, opening: Sequence[pa.Array], wanted: Sequence[str]) -> list[str]:
    header = Header(fields.names)
    needed = {fold(name) for pattern in header.rejoined(wanted) for name in header.expand(pattern)}
    needed |= {fold(successor) for name, successor in header.successors().items() if name in needed}
    stems = {stem(name) for name in header.names if fold(name) in needed}
    needed |= {fold(name) for name in header.names if stem(name) in stems}  # They may show a shuffle.
    return [
        each.name
        for each, cells in zip(fields, opening, strict=False)
        if needed and not (fold(each.name) in needed or each.type.num_fields or holds_times(each.name, cells))
    ]


def open_frame(frame: Any) -> Opened:
    """A pandas frame, with its index if that is named, or anything else that Arrow takes as a table."""
    if isinstance(frame, pd.DataFrame):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        columns = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
        frame = pa.table([_from_pandas(cells) for _, cells in columns], [str(name) for name, _ in columns])
    return _opened("The data frame", 0, pa.table(frame).to_batches(BATCH_ROWS))


def _from_pandas(cells: pd.Series | pd.Index) -> pa.Array:
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return column_of([None if blank else cell for cell, blank in zip(cells, cells.isna(), strict=True)])


def _opened(
    origin: str, first_row: int, stored: Iterable[pa.RecordBatch], unread: Sequence[str] = ()
) -> Opened:
    flat = (
        [leaf for pair in zip(batch.schema.names, batch.columns, strict=True) for leaf in _flattened(*pair)]
        for batch in stored
        if len(batch)
    )
    if not (first := next(flat, None)):
        raise InputError(f"{origin} has no rows. Log at least one step.")
    names = [name for name, _ in first]

    def batches(row: int) -> Generator[Batch, None, None]:
        for leaves in chain([first], flat):
            size = len(leaves[0][1])
            columns = [cells for _, cells in leaves]
            if [name for name, _ in leaves] != names:  # Lists changed their length: such cells are blank.
                columns = [dict(leaves).get(name, pa.nulls(size)) for name in names]
            yield Batch(row + np.arange(size), columns + [pa.nulls(size)] * len(unread))
            row += size

    return Opened(origin, "row", Header([*names, *unread]), batches(first_row))


def _flattened(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        yield from _flattened(name, cells.dictionary_decode())
    elif pa.types.is_struct(kind) and kind.num_fields:
        for member, values in zip(kind, cells.flatten(), strict=True):
            yield from _flattened(f"{name}.{member.name}", values)
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        sizes = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist()
        if len(sizes) != 1 or not 0 < sizes[0] <= MAX_MEMBERS:
            yield name, cells
            return
        for index in range(sizes[0]):
            yield from _flattened(f"{name}[{index}]", pc.list_element(cells, index))
    else:
        yield name, cells
