"""`load`: from files or arrays to one checked `Dataset`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from offrl.data import error_codes, quality
from offrl.data.columns import observed_ranges
from offrl.data.dataset import Dataset
from offrl.data.diagnosis import diagnosed
from offrl.data.formats import rllib
from offrl.data.large.scanning import scan
from offrl.data.memory import TooLargeError
from offrl.data.reading import read, stated_schema
from offrl.data.rules import with_rules
from offrl.data.sources import Frame, find
from offrl.errors import InputError
from offrl.options.schema import Schema, SchemaSource, settle

Source = str | os.PathLike[str] | Mapping[str, Any] | Frame


def load(data: Source | Sequence[Source], *, schema: SchemaSource | None = None, **options: Any) -> Dataset:
    """Read logged steps.

    Args:
        data: A file, folder, glob or Minari id, a data frame, a mapping of arrays under D4RL's names, or a
            list of these.
        schema: A TOML file or a mapping that holds options. Keywords override it.
        options: The command line's table flags, with underscores. A table needs `obs` and `action`, and
            `reward` or `cost` unless it is only cloned; docs/tables.md has the rest. These apply to
            every format:

            obs: The columns of a table, or names for those of a plain vector observation.
            action: The same for actions. A mapping gives each its `(low, high)` or None. Bounds that are not
                given come from the file's action space, or else from the logged range.
            discrete: Whether actions are choices. A table's are not, unless this says so. Other files
                decide, and where they do not say, only a single column of integers is discrete.
            choices: The action columns that take only their logged values.
            max_move: For some actions, the most that each may change in a step.
            min_dwell: For some actions, the steps for which each must stay after a change.
            keep: Conditions on the observed columns that should always hold, such as "temp < 90".
            segment: Cut episodes to at most this many rows. Each cut is a time-out.
            history: The policy sees this many observations.
            action_offset: Observation t goes with the action of row t + this. So too `reward_offset`.
            time_limit: Episodes of this many steps timed out, and shorter ones terminated.
            na: Marks for a missing value, such as -999. Their rows are left out.
            valid: Far values that are true readings, though they look like error codes.
            action_scale: Multiply the logged actions by this.
            as_d4rl: Give the same transitions as D4RL's `qlearning_dataset`, to reproduce papers.
            window: Read the logs in windows of this many megabytes. Those that do not fit always are.

    Raises:
        InputError: The data cannot be read, or cannot be trained on.
    """
    settle(schema, options)  # A mistyped option is refused before any file is opened.
    sources = find(data)
    settled = settle(stated_schema(sources), schema, options)
    dataset, window = _checked(sources, settled.without("window"), settled.window)
    warnings = (*dataset.warnings, *quality.doubts(dataset))
    source = None
    if all(isinstance(each, Path) for each in sources):
        source = {"data": list(map(str, sources)), **replace(settled, window=window).to_json()}
    lasting = {**(dataset.schema or {}), "ranges": observed_ranges(dataset)}
    return diagnosed(replace(dataset, warnings=warnings, source=source, schema=lasting), settled)


def _checked(sources: Sequence[Any], schema: Schema, window: int | None) -> tuple[Dataset, int | None]:
    """All the logs, or else a sample of them and the size of their windows."""
    if window and not _divisible(sources):
        raise InputError("--window is for files, other than RLlib's. Leave it out.")
    try:
        if not window:
            dataset, is_own = read(sources, schema)
            dataset = with_rules(dataset, schema)
            if not is_own:
                error_codes.refuse(dataset, schema)
            return dataset, None
    except MemoryError as error:
        if not _divisible(sources):
            raise InputError("The data does not fit in the free memory. Free some, or load less.") from error
    except TooLargeError:
        if not _divisible(sources):
            raise
    return scan(sources, schema, window)


def _divisible(sources: Sequence[Any]) -> bool:
    """RLlib's episodes span its files."""
    return all(isinstance(each, Path) and not rllib.wrote(each) for each in sources)
