"""Cut files into stretches that begin where episodes do."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from offrl.data.arrays.assembly import cut_logs
from offrl.data.formats import files as arrays
from offrl.data.memory import Budget, TooLargeError
from offrl.data.reading import are_tables
from offrl.data.sources import Extent, Stretch
from offrl.errors import InputError
from offrl.options.schema import Schema

LONGEST_EPISODE = 128 * 10**6  # Bytes. A longer one is cut, as by `--segment`.
MOST_PACKED = 2000  # No real logs unpack to more times their size. A damaged header may say so.
PROBED_ROWS, PROBED_EPISODES = 16, 5


class Division:
    """One file, or one Minari dataset."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self.path, self.schema, self.is_table = path, schema, are_tables([path])
        self.stored_bytes = sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
        self.cuts_episodes = self._is_within = False
        self._finished: set[str] = set()  # The ids of a table's episodes.

    def stretches(self, size: float) -> Iterator[tuple[Stretch | Path, float]]:
        """Each has about `size` bytes, and comes with its share of the file. Some layouts stay in one."""
        if not (extent := self._extent()) or not extent.units:
            yield self.path, 1.0
            return
        unit = self._bytes_of_a_unit(extent)
        if unit * extent.units > MOST_PACKED * self.stored_bytes:
            raise TooLargeError(
                f"{self.path} declares {unit * extent.units / 1e9:,.1f} GB, which is over {MOST_PACKED:,} "
                "times its own size, the limit. Copy or write it again."
            )
        start, step = 0, max(round(size / unit), 1)
        while start < extent.units:
            stop = start + step
            if extent.in_rows:
                stop = self._end_of_episodes(start, step, extent.units, int(LONGEST_EPISODE / unit))
            stop = extent.units if stop + step // 4 >= extent.units else stop
            yield Stretch(self.path, start, stop), (stop - start) / extent.units
            start = stop

    def _end_of_episodes(self, start: int, step: int, rows: int, most: int) -> int:
        """Where the last episode begins that is cut short by `step` rows, or by as many more as it takes."""
        length = step
        while True:
            last = self._last_start(Stretch(self.path, start, min(start + length, rows)))
            if start + length >= rows:
                return rows
            if last:
                self._is_within = False
                return start + last
            if length > most or self._is_within:
                return start + self._cut(step)
            length *= 2

    def _cut(self, step: int) -> int:
        """How many rows to take of an episode that is too long."""
        if self.schema.time_limit:
            raise InputError(
                f"{self.path} has an episode of over {LONGEST_EPISODE // 10**6} MB. Its pieces would seem to "
                "end before --time-limit. Leave that out, and flag the terminals."
            )
        self._is_within, self.cuts_episodes, segment = True, not self.schema.segment, self.schema.segment or 1
        return step + -step % segment

    def _extent(self) -> Extent | None:
        if not self.is_table:
            return arrays.extent_of(self.path)
        from offrl.data.tables import assembly, files

        assembly.require_roles(self.path, self.schema)
        return files.extent_of(self.path)

    def _bytes_of_a_unit(self, extent: Extent) -> float:
        if extent.in_rows:
            probes = [Stretch(self.path, 0, min(PROBED_ROWS, extent.units))]
        else:
            numbers = np.linspace(0, extent.units - 1, PROBED_EPISODES, dtype=int).tolist()
            probes = [Stretch(self.path, number, number + 1) for number in numbers]
        return float(np.mean([self._bytes_of(each) / (each.stop - each.start) for each in probes]))

    def _bytes_of(self, stretch: Stretch) -> int:
        budget = Budget()
        if self.is_table:
            from offrl.data.tables import gathering

            gathering.read(stretch, self.schema, budget)
        else:
            arrays.read_log(stretch, budget)
        return budget.used

    def _last_start(self, stretch: Stretch) -> int:
        """Of a whole episode. Whatever begins a stretch counts its steps from there."""
        schema = self.schema.without("segment")
        if self.is_table:
            from offrl.data.tables.assembly import last_start

            return last_start(stretch, schema, self._finished)
        (cut,) = cut_logs(arrays.read_logs([stretch], schema), schema)
        return int(np.flatnonzero(cut.starts)[-1])
