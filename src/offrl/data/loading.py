"""`load`: from files or arrays to one checked `Dataset`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from offrl.data import episodes, formats, quality, spaces
from offrl.data.checks import checked
from offrl.data.dataset import Dataset
from offrl.data.log import count
from offrl.data.memory import Budget
from offrl.data.sources import find
from offrl.errors import InputError
from offrl.spec import Discrete, Spec

Source = str | os.PathLike[str] | Mapping[str, Any]


def load(
    data: Source | Sequence[Source],
    *,
    obs: Sequence[str] | None = None,
    action: Sequence[str] | spaces.Bounds | None = None,
    discrete: bool | None = None,
    segment: int | None = None,
    as_d4rl: bool = False,
) -> Dataset:
    """Read logged steps.

    Args:
        data: A file, folder, glob or Minari id, a mapping of arrays under D4RL's names, or a list of these.
        obs: Names for the columns of a plain vector observation.
        action: Names for the action columns, in order. A mapping gives each its `(low, high)` or None.
            Bounds that are not given come from the file's action space, or else from the logged range.
        discrete: Whether actions are choices. By default the file decides; where it does not say,
            only a single column of integers is discrete.
        segment: Cut episodes to at most this many rows. Each cut is a time-out.
        as_d4rl: Give the same transitions as D4RL's `qlearning_dataset`, to reproduce papers.

    Raises:
        InputError: The data cannot be read, or cannot be trained on.
    """
    names = None if obs is None else _names("--obs", obs)
    bounds = None if action is None else _bounds(action)
    segment = None if segment is None else _row_count(segment)
    sources = find(data)

    budget = Budget()
    logs = list(map(checked, formats.read_all(sources, budget)))
    spaces.require_alike(logs)
    cut = episodes.cut_as_d4rl if as_d4rl else episodes.cut
    dataset = _assemble([cut(log, segment) for log in logs], names, bounds, discrete)

    warnings = (*dataset.warnings, *quality.constant_columns(dataset), *quality.unused_actions(dataset))
    options = {"obs": names, "action": bounds, "discrete": discrete, "segment": segment, "as_d4rl": as_d4rl}
    on_disk = all(isinstance(source, Path) for source in sources)
    source = {"data": [str(path) for path in sources], **options} if on_disk else None
    return replace(dataset, warnings=warnings, source=source)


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
    return Dataset(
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


def _join(arrays: Iterable[np.ndarray]) -> np.ndarray:
    first, *rest = arrays
    return np.ascontiguousarray(np.concatenate([first, *rest]) if rest else first)


def _names(flag: str, given: Iterable[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str | set) else []
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise InputError(f"{flag} got {given!r}. Give a list with a different name for each column.")
    return names


def _bounds(action: Sequence[str] | spaces.Bounds) -> spaces.Bounds:
    given = action if isinstance(action, Mapping) else {}
    return {name: _interval(name, given.get(name)) for name in _names("--action", action)}


def _interval(name: str, pair: Sequence[float] | None) -> list[float] | None:
    if pair is None:
        return None
    fault = InputError(
        f"--action gives '{name}' the bounds {pair!r}. Give two finite numbers, low then high."
    )
    try:
        low, high = np.asarray(pair, dtype=float).tolist()
        ordered = -spaces.UNBOUNDED < low <= high < spaces.UNBOUNDED
    except (TypeError, ValueError) as error:
        raise fault from error
    if not ordered:
        raise fault
    return [low, high]


def _row_count(segment: object) -> int:
    if not isinstance(segment, Integral) or not 1 <= int(segment) < 2**63:
        raise InputError(f"--segment got {segment!r}. Give a whole number of rows, 1 or more.")
    return int(segment)
