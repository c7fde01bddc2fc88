"""`load`: from files or arrays to one checked `Dataset`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offrl.data import episodes, formats, quality, spaces
from offrl.data.checks import checked
from offrl.data.columns import observed_ranges
from offrl.data.dataset import Dataset
from offrl.data.log import Log, count
from offrl.data.memory import Budget
from offrl.data.schema import FOR_ANY_FORMAT, Schema, SchemaSource, flag_of, settle
from offrl.data.sources import TABLE_SUFFIXES, Frame, are_tables, find
from offrl.errors import InputError
from offrl.spec import MASK, Continuous, Discrete, Spec

Source = str | os.PathLike[str] | Mapping[str, Any] | Frame


def load(data: Source | Sequence[Source], *, schema: SchemaSource | None = None, **options: Any) -> Dataset:
    """Read logged steps.

    Args:
        data: A file, folder, glob or Minari id, a data frame, a mapping of arrays under D4RL's names, or a
            list of these.
        schema: A TOML file or a mapping that holds options. Keywords override it.
        options: The command line's table flags, with underscores. A table needs `obs`, `action` and `reward`
            or `cost`; docs/tables.md has the rest. These apply to every format:

            obs: The columns of a table, or names for those of a plain vector observation.
            action: The same for actions. A mapping gives each its `(low, high)` or None. Bounds that are not
                given come from the file's action space, or else from the logged range.
            discrete: Whether actions are choices. A table's are not, unless this says so. Other files
                decide, and where they do not say, only a single column of integers is discrete.
            segment: Cut episodes to at most this many rows. Each cut is a time-out.
            action_scale: Multiply the logged actions by this.
            as_d4rl: Give the same transitions as D4RL's `qlearning_dataset`, to reproduce papers.

    Raises:
        InputError: The data cannot be read, or cannot be trained on.
    """
    settled = settle(schema, options)
    sources = find(data)
    try:
        if are_tables(sources):
            from offrl.data.tables.assembly import load_tables
            from offrl.data.tables.files import own_schema

            settled = settle(own_schema(sources[0]), schema, options)
            dataset = load_tables(sources, settled)
        else:
            dataset = _assemble(cut_logs(sources, settled), settled.obs, settled.action, settled.discrete)
    except MemoryError as error:
        raise InputError("The data does not fit in the free memory. Free some, or load less.") from error

    warnings = (*dataset.warnings, *quality.constant_columns(dataset), *quality.unused_actions(dataset))
    on_disk = all(isinstance(source, Path) for source in sources)
    source = {"data": [str(path) for path in sources], **settled.to_json()} if on_disk else None
    lasting = {**(dataset.schema or {}), "ranges": observed_ranges(dataset)}
    return replace(dataset, warnings=warnings, source=source, schema=lasting)


def cut_logs(sources: Sequence[Any], schema: Schema) -> list[episodes.Cut]:
    """Read and cut the formats that say for themselves what their arrays mean."""
    usable = (*FOR_ANY_FORMAT, "time_limit")  # The readers decide on the last.
    if unused := [flag_of(option) for option in schema.to_json() if option not in usable]:
        raise InputError(
            f"Only tables take {', '.join(unused)}, and this data is not one. Leave that out, or if it is a "
            f"table, end its name in one of {', '.join(TABLE_SUFFIXES)}."
        )
    budget = Budget()
    logs = [checked(_scaled(log, schema.action_scale)) for log in formats.read_all(sources, schema, budget)]
    spaces.require_alike(logs)
    cut = episodes.cut_as_d4rl if schema.as_d4rl else episodes.cut
    return [cut(log, schema.segment) for log in logs]


def _scaled(log: Log, scale: float | None) -> Log:
    """A stated action space is that of the logged numbers, so it is scaled with them."""
    if scale is None:
        return log
    space = log.action_space
    if isinstance(space, Continuous):
        low, high = np.sort(scale * np.array([space.low, space.high]), axis=0).tolist()
        space = replace(space, low=tuple(low), high=tuple(high))
    with np.errstate(over="ignore"):  # `checked` reports these, with their place.
        return replace(log, actions=log.actions.astype(np.float32) * np.float32(scale), action_space=space)


def _assemble(
    cuts: Sequence[episodes.Cut], names: list[str] | None, bounds: spaces.Bounds | None, discrete: bool | None
) -> Dataset:
    logs = [cut.log for cut in cuts]
    rows = sum(map(len, logs))
    if not any(cut.kept.any() for cut in cuts):
        raise InputError(
            f"{logs[0].origin}: none of the {count(rows, 'row')} gives a transition, as each ends an episode "
            "and has no next observation. Check the end flags and --segment, or store 'next_observations'."
        )

    parts = spaces.observation_parts(logs, names)
    actions = _join(cut.take(cut.log.actions) for cut in cuts)
    space, warnings = spaces.action_space(cuts, actions, bounds, discrete)
    if isinstance(space, Discrete):
        actions = actions[:, 0].astype(np.int64) - space.start
    else:
        actions = actions.astype(np.float32, copy=False)

    dropped: Counter[str] = Counter()
    for cut in cuts:
        dropped += Counter(cut.dropped)
        warnings += [*cut.log.warnings, *cut.warnings, *quality.wild_cells(cut.log)]

    successors = [cut.next_observations() for cut in cuts]
    dataset = Dataset(
        spec=Spec(parts, space),
        observations={p.name: _join(cut.take(cut.log.observations[p.route]) for cut in cuts) for p in parts},
        actions=actions,
        rewards=_join(cut.take(cut.log.rewards) for cut in cuts),
        next_observations={p.name: _join(arrays[p.route] for arrays in successors) for p in parts},
        terminals=_join(cut.take(cut.log.terminals) for cut in cuts),
        ends=_join(cut.last_transitions() for cut in cuts),
        returns=_join(cut.returns() for cut in cuts),
        rows=rows,
        dropped=dict(dropped),
        warnings=tuple(warnings),
    )
    masks = [cut.take(cut.log.masks) for cut in cuts if cut.log.masks is not None]
    if isinstance(space, Discrete) and len(masks) == len(cuts) and masks[0].shape[-1] == space.size:
        now, then = _join(masks).swapaxes(0, 1)
        dataset = replace(
            dataset,
            spec=dataset.spec.with_masks(),
            observations=dataset.observations | {MASK: now},
            next_observations=dataset.next_observations | {MASK: then},
        )
    stated = [cut.take(cut.log.propensities) for cut in cuts if cut.log.propensities is not None]
    if isinstance(space, Discrete) and len(stated) == len(cuts):
        return quality.with_propensities(dataset, _join(stated), "The recorded probability")
    return dataset


def _join(arrays: Iterable[np.ndarray]) -> np.ndarray:
    first, *rest = arrays
    return np.ascontiguousarray(np.concatenate([first, *rest]) if rest else first)
