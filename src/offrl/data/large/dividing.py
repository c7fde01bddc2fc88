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
from offrl.options.schema import Schema

LONGEST_EPISODE = 128 * 10**6  # Bytes. A longer one is cut, as by `--segment`.
MOST_PACKED = 2000  # No real logs unpack to more times their size. A damaged header may say so.
PROBED_ROWS, PROBED_EPISODES = 16, 5


class Division:
    """One file, or one Minari dataset."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self.path, self.schema, self.is_table = path, schema, are_tables([path])
        self.stored_bytes = sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
        self.cuts_episodes = False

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
        while start + length < rows:
            if last := self._last_start(Stretch(self.path, start, start + length)):
                return start + last
            if length > most or self.cuts_episodes:
                self.cuts_episodes = True
                return start + step
            length *= 2
        return rows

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
        if self.is_table:
            from offrl.data.tables.assembly import last_start

            return last_start(stretch, self.schema)
        (cut,) = cut_logs(arrays.read_logs([stretch], self.schema), self.schema)
        return int(np.flatnonzero(cut.starts)[-1])
