"""The one pass over large logs, which checks every row and keeps only what adds up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np

from offrl import progress
from offrl.data import error_codes
from offrl.data.dataset import Dataset, Piece, Whole
from offrl.data.episodes import NoTransitionsError
from offrl.data.large.dividing import LONGEST_EPISODE, Division
from offrl.data.large.windows import window_of
from offrl.data.memory import TooLargeError
from offrl.data.moments import Census
from offrl.data.reading import read
from offrl.data.rules import with_rules
from offrl.data.sources import path_of
from offrl.data.summary import census_of
from offrl.data.wording import once_each
from offrl.errors import InputError
from offrl.machine import machine_memory
from offrl.options.schema import MAX_MIXED_CHOICES, Schema
from offrl.spec import Continuous, Discrete, Spec

MEGABYTE = 10**6
WINDOW, PIECES = 64, 16  # Megabytes, and the places in the logs that they come from.
FOR_IMAGES = 1024  # Where there is room, since each row is large.
FEWEST_FILES = 4  # In a window, of those that can be read only whole.
GLOBBED = ("obs", "next_obs", "action", "categorical", "choices", "mask")


class _Scanned(NamedTuple):
    piece: Piece
    spec: Spec
    census: Census
    size: int  # In bytes.
    labels: dict[str, list[str]]
    warnings: tuple[str, ...]
    rewarded: bool


def scan(paths: Sequence[Path], schema: Schema, window: int | None) -> tuple[Dataset, int]:
    """A fair sample of the logs, which knows the `whole` of them, and the megabytes of a window."""
    if schema.as_d4rl:
        raise InputError("--as-d4rl needs all the logs in memory. Leave it out, or load fewer.")
    if len(paths) > 1 and schema.episode and schema.time and schema.time_limit:
        raise InputError(
            "These logs are read in windows, where an episode that goes on in the next file would seem to "
            "end before --time-limit. Flag the ends with --terminal instead, or join the files."
        )
    scanning = _Pass(paths, schema, min(window or WINDOW, WINDOW) * MEGABYTE / PIECES)
    found = scanning.found
    if any(each.labels != found[0].labels for each in found):
        from offrl.data.tables.vocabularies import joint

        return scan(paths, replace(schema, labels=joint([each.labels for each in found])), window)

    spec = reduce(lambda spec, each: _covering(spec, found[0], each), found, found[0].spec)
    window = window or _window_for(found)
    census = reduce(add, (each.census for each in found))
    census = replace(census, rows=census.rows + scanning.lost.total(), dropped=census.dropped + scanning.lost)
    together, sampled = (_pieces_in(size, found) for size in (window, max(window, WINDOW)))
    pieces, schema = tuple(each.piece for each in found), scanning.schema
    if labels := found[0].labels:
        schema = replace(schema, labels=labels)
    whole = Whole(pieces, together, schema, spec, census, scanning.varied)
    # The survey and the verdict need many episodes, however small the windows are.
    sample = with_rules(replace(window_of(whole._replace(together=sampled), 0, 0), whole=whole), schema)
    if scanning.extremes:
        error_codes.refuse(sample, schema, scanning.extremes)

    by_file = [
        (str(path), [*once_each(((str(each.piece.source), each.warnings) for each in own), "stretches")])
        for path, own in groupby(found, lambda each: path_of(each.piece.source))
    ]
    warnings = [*once_each(by_file), *sample.warnings]
    warnings += [
        f"{each.path} has episodes of over {LONGEST_EPISODE // MEGABYTE} MB. They are cut into shorter ones."
        for each in scanning.divisions
        if each.cuts_episodes
    ]
    warnings.append(
        f"The {census.transitions:,} transitions are read in windows of {window:,} MB. `train` draws window "
        f"after window from them, and whatever judges a policy uses one fair sample of {len(sample):,}."
    )
    return replace(sample, warnings=tuple(warnings)), window


class _Pass:
    def __init__(self, paths: Sequence[Path], schema: Schema, size: float) -> None:
        self.schema, self.divisions = schema, [Division(path, schema) for path in paths]
        self.lost = Counter[str]()  # The rows of stretches that give no transition.
        self.extremes = error_codes.Extremes()
        self.varied: np.ndarray | None = None
        with progress.phase("reading", sum(each.stored_bytes for each in self.divisions)):
            self.found = list(self._scanned(size))
        if not self.found:
            raise NoTransitionsError(str(paths[0]), self.lost, "Check the flags that end episodes.")

    def _scanned(self, size: float) -> Iterator[_Scanned]:
        for division in self.divisions:
            for source, share in division.stretches(size):
                progress.done(share * division.stored_bytes)
                try:
                    data, is_own = read([source], self.schema)
                except NoTransitionsError as error:
                    self.lost.update(error.dropped)
                    continue
                if not is_own:
                    self.extremes.update(error_codes.extremes_of(data, self.schema))
                if self.schema.choices:
                    self.varied = _with_new_values(self.varied, data.actions)
                told = data.schema or {}  # The first table settles what the globs mean.
                self.schema = replace(self.schema, **{name: told[name] for name in GLOBBED if name in told})
                division.schema = self.schema
                yield _Scanned(
                    Piece(source, data.fingerprint),
                    data.spec,
                    census_of(data),
                    data._bytes,
                    told.get("labels", {}),
                    data.warnings,
                    data.rewarded,
                )


def _pieces_in(megabytes: int, found: Sequence[_Scanned]) -> int:
    fitting = round(megabytes * MEGABYTE * len(found) / sum(each.size for each in found))
    return min(max(fitting, 1), len(found))


def _with_new_values(known: np.ndarray | None, actions: np.ndarray) -> np.ndarray:
    """Rows that show every value of each column, or more than a choice may have."""
    rows = actions.reshape(len(actions), -1)
    rows = rows if known is None else np.vstack([known, rows])
    firsts = [np.unique(column, return_index=True)[1][: MAX_MIXED_CHOICES + 1] for column in rows.T]
    return rows[np.unique(np.concatenate(firsts))]


def _covering(spec: Spec, first: _Scanned, other: _Scanned) -> Spec:
    """With actions that reach as far as those of another stretch."""
    ours, theirs, reach = spec.action, other.spec.action, dict[str, object]()
    if isinstance(ours, Discrete) and isinstance(theirs, Discrete):
        start = min(ours.start, theirs.start)
        reach = {"start": start, "size": max(each.start + each.size for each in (ours, theirs)) - start}
    elif isinstance(ours, Continuous) and isinstance(theirs, Continuous) and ours.size == theirs.size:
        reach = {
            "low": tuple(map(min, ours.low, theirs.low)),
            "high": tuple(map(max, ours.high, theirs.high)),
        }
    spec, others = (replace(each, action=replace(each.action, **reach)) for each in (spec, other.spec))  # type: ignore[arg-type]
    if (spec, first.rewarded) != (others, other.rewarded):
        raise InputError(
            f"{first.piece.source} and {other.piece.source} differ in their observations, actions or "
            "rewards. Load together only the logs of one task, and say what the actions are with --discrete "
            "or --continuous."
        )
    return spec


def _window_for(found: Sequence[_Scanned]) -> int:
    room = machine_memory() // 8 // MEGABYTE
    window = min(max(2 ** room.bit_length() // 4, WINDOW), FOR_IMAGES) if found[0].spec.images else WINDOW
    files = [(each.size, each.piece.source) for each in found if isinstance(each.piece.source, Path)]
    size, path = max(files, default=(0, None))
    if (needed := -(-FEWEST_FILES * size // MEGABYTE)) > max(room, window):
        raise TooLargeError(
            f"The logs take over a third of this machine's memory, and {path} can be read only whole. Store "
            f"them as Parquet, HDF5 or Minari, or in files of up to {room // FEWEST_FILES:,} MB of numbers."
        )
    return max(window, needed)
