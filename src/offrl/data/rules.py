"""The plant's rules: from the user's words to a `Spec`, and how often some logs break each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from offrl.data.conditions import breaches, conditions_of, newest
from offrl.data.dataset import Dataset
from offrl.data.episodes import first_rows, starts_after
from offrl.data.tables.names import among_actions, fold
from offrl.errors import InputError
from offrl.options.schema import MAX_MIXED_CHOICES, Schema
from offrl.spec import (
    Continuous,
    Discrete,
    Mixed,
    Rules,
    Spec,
    labels_of,
    one_vector,
    values_of,
    with_choices,
)

PROBES = 20_000
FEWEST_TIMES = 10  # A rule that is broken less often is not broken by most of the logs.


class Broken(NamedTuple):
    rule: str  # As its flag.
    times: int
    chances: int
    counted: str  # What those are.

    @property
    def share(self) -> float:
        return self.times / max(self.chances, 1)


def with_rules(data: Dataset, schema: Schema) -> Dataset:
    if schema.choices or schema.max_move or schema.min_dwell:
        data = as_vector(data)
        space, names = data.spec.action, data.spec.action_names
        assert isinstance(space, Continuous)
        marked = [
            i for i in among_actions("--choices", schema.choices or (), names) if not labels_of(space)[i]
        ]
        logged = (
            data.actions if not data.whole or data.whole.varied_actions is None else data.whole.varied_actions
        )
        space = with_choices(space, {i: _logged_values(names[i], logged[:, i]) for i in marked})
        data = replace(data, spec=replace(data.spec, action=space))
    rules = Rules(
        _for_each_action("--max-move", schema.max_move, data.spec, None),
        _for_each_action("--min-dwell", schema.min_dwell, data.spec, 1),
        tuple(dict.fromkeys(schema.keep or ())),
    )
    if rules == Rules():
        return data
    data = replace(data, spec=replace(data.spec, rules=rules))
    _require_movable(data.spec)
    _require_compatible(data)
    return data


def under_rules_of(spec: Spec, data: Dataset) -> Dataset:
    """The logs with a policy's choices, and any of its rules that they lack, if they are of its shape."""
    if isinstance(spec.action, Mixed):
        data = _with_choices_of(spec, as_vector(data))
    own = data.spec
    if spec.rules == Rules() or (len(own.columns), own.action.size) != (len(spec.columns), spec.action.size):
        return data
    keep = tuple(dict.fromkeys(own.rules.keep + spec.rules.keep))
    rules = Rules(
        own.rules.max_move or spec.rules.max_move, own.rules.min_dwell or spec.rules.min_dwell, keep
    )
    parts = tuple(replace(a, names=a.names or b.names) for a, b in zip(own.parts, spec.parts, strict=False))
    return replace(data, spec=replace(own, parts=parts, rules=rules))


def _with_choices_of(spec: Spec, data: Dataset) -> Dataset:
    """Later logs may lack some of a choice's labels, and so number the others differently."""
    space, actions = data.spec.action, data.actions.copy()
    assert isinstance(space, Continuous)
    if space.size != spec.action.size:
        return data
    choices = {column: labels for column, labels in enumerate(labels_of(spec.action)) if labels}
    for column, labels in choices.items():
        logged, known = (
            labels_of(space)[column] or labels,
            dict(zip(map(fold, labels), values_of(labels), strict=True)),
        )
        for label, value in zip(logged, values_of(logged), strict=True):
            as_number = value if Discrete(len(logged), labels=logged).are_numbers else np.nan
            actions[data.actions[:, column] == value, column] = known.get(fold(label), as_number)
        if not np.isin(actions[:, column], values_of(labels)).all():
            raise InputError(
                f"The logs have values of '{spec.action_names[column]}' that the policy does not know. "
                f"Give logs in which it is one of {', '.join(labels)}."
            )
    return replace(data, spec=replace(data.spec, action=with_choices(space, choices)), actions=actions)


def as_vector(data: Dataset) -> Dataset:
    """One discrete action becomes a vector of one choice."""
    space = data.spec.action
    if not isinstance(space, Discrete):
        return data
    if space.masked or space.size > MAX_MIXED_CHOICES:
        raise InputError(
            f"Rules on a choice take no masks, and at most {MAX_MIXED_CHOICES} values. Leave out the rules."
        )
    vector = one_vector({(space.name,) * bool(space.name): space})
    actions = space.values.astype(np.float32)[data.actions, None]
    unused = ["The propensities are not used for a choice that has rules."] * (data.propensities is not None)
    spec, warnings = replace(data.spec, action=vector), (*data.warnings, *unused)
    return replace(data, spec=spec, actions=actions, propensities=None, warnings=warnings)


def _logged_values(name: str, column: np.ndarray) -> list[str]:
    if len(values := np.unique(column)) > MAX_MIXED_CHOICES:
        raise InputError(
            f"'{name}' has {len(values):,} values, and the limit for a choice is {MAX_MIXED_CHOICES}. If it "
            "holds amounts, leave it out of --choices."
        )
    return [np.format_float_positional(value, trim="-") for value in values]


def _for_each_action(flag: str, limits: Mapping[str, Any] | None, spec: Spec, free: Any) -> tuple[Any, ...]:
    names, found = spec.action_names, dict[int, Any]()
    for pattern, limit in (limits or {}).items():
        for place in among_actions(flag, [pattern], names):
            if found.setdefault(place, limit) != limit:
                raise InputError(
                    f"{flag} gives '{names[place]}' both {found[place]:g} and {limit:g}. Keep one."
                )
    return tuple(found.get(place, free) for place in range(len(names))) if found else ()


def _require_movable(spec: Spec) -> None:
    for column, choice in spec.action.choices.items() if isinstance(spec.action, Mixed) else ():
        if not (most := spec.rules.max_move and spec.rules.max_move[column]):
            continue
        name, gap = spec.action_names[column], float(np.diff(np.sort(choice.values)).max())
        if not choice.are_numbers:
            raise InputError(
                f"--max-move is for numbers, and '{name}' holds labels. Give it --min-dwell instead."
            )
        if gap > most * (1 + 1e-7):
            raise InputError(
                f"--max-move {name}={most:g} contradicts its choices, of which two are {gap:g} apart, so "
                "it could never get from one to the other. Raise it, or give --min-dwell instead."
            )


def _require_compatible(data: Dataset) -> None:
    """Tried on logged states, with some columns moved anywhere from near the logs to far from them."""
    if len(conditions := conditions_of(data.spec)) < 2:
        return
    rng, logged = np.random.default_rng(0), newest(data.spec, data.next_observations)
    probes = logged[rng.integers(len(logged), size=PROBES)]
    sizes = (np.abs(probes).max(axis=0) + 1e-6) * 10 ** rng.uniform(-3, 3, probes.shape)
    probes = np.vstack([logged, probes + sizes * rng.integers(-1, 2, probes.shape)])
    for first, second in combinations(conditions, 2):
        holds = ~first.breached(probes), ~second.breached(probes)
        if holds[0].any() and holds[1].any() and not (holds[0] & holds[1]).any():
            raise InputError(
                f"--keep '{first.text}' contradicts --keep '{second.text}': they never hold together. "
                "Correct one."
            )


def broken(data: Dataset) -> Iterator[Broken]:
    """For each rule. A move may seem too large by as much as the logs are rounded."""
    rules, inner = data.spec.rules, ~starts_after(data.ends)
    for name, most, values in zip(data.spec.action_names, rules.max_move, data.actions.T, strict=False):
        if most:
            moves = np.abs(np.diff(values, prepend=values[0]))[inner]
            too_far = moves > most + 1e-6 * np.abs(values).max() + min(1.01 * resolution(values), 0.05 * most)
            yield Broken(f"--max-move {name}={most:g}", int(too_far.sum()), len(moves), "steps")
    for name, least, values in zip(data.spec.action_names, rules.min_dwell, data.actions.T, strict=False):
        if least > 1:
            changes = np.flatnonzero((values != np.roll(values, 1)) & inner)
            same_episode = np.diff(first_rows(data.ends).searchsorted(changes, "right")) == 0
            early = (np.diff(changes) < least) & same_episode
            yield Broken(f"--min-dwell {name}={least}", int(early.sum()), len(changes), "changes")
    for text, breached in zip(rules.keep, breaches(data).T if rules.keep else (), strict=True):
        yield Broken(f"--keep '{text}'", int(breached.sum()), len(breached), "steps")


def resolution(values: np.ndarray) -> float:
    """The last decimal place that some logged numbers use, or 0 if they are not rounded."""
    sample = values[:: 1 + len(values) // 5000].astype(float)
    noise = 2e-7 * np.abs(sample).max()
    places = (
        n for n in range(8) if 10.0**-n > 10 * noise and np.abs(sample - sample.round(n)).max() <= noise
    )
    return next((10.0**-n for n in places), 0.0)


def mostly_broken(data: Dataset) -> Iterator[str]:
    for each in broken(data):
        if each.share > 0.5 and each.times >= FEWEST_TIMES:
            yield (
                f"The logs break {each.rule} on {each.share:.0%} of their {each.counted}, so they do not "
                "show a plant that runs under it. Check its units, its direction and the time between rows."
            )
