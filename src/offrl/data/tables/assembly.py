"""From tables to one `Dataset`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offrl.data import error_codes, quality
from offrl.data.columns import side_by_side
from offrl.data.dataset import Dataset
from offrl.data.episodes import AT_EVERY_END, NoTransitionsError
from offrl.data.memory import Budget
from offrl.data.sources import Stretch, path_of
from offrl.data.tables import joining, roles, series, steps, vocabularies
from offrl.data.tables.gathering import read
from offrl.data.tables.steps import Steps
from offrl.data.tables.table import Table
from offrl.data.wording import count, once_each, tally
from offrl.errors import InputError
from offrl.options.schema import Schema
from offrl.spec import MASK, Category, Continuous, Discrete, Observations, Part, Spec, values_of, with_choices

Vocabularies = Mapping[str, list[str]]

REMEMBERED_IDS = 200_000  # Of a table that is read in stretches.


def require_roles(source: Any, schema: Schema) -> None:
    path = path_of(source)
    roles.require_complete(schema, str(path) if isinstance(path, Path) else "The data frame")
    roles.require_consistent(schema)


def load_tables(sources: Sequence[Any], schema: Schema) -> Dataset:
    require_roles(sources[0], schema)
    budget, tables = Budget(), []
    for source in sources:
        tables.append(read(source, schema, budget))
        tables[-1].require_order()
        error_codes.refuse_inputs(tables[-1].inputs, schema)
        schema = tables[0].schema  # The first table settles what the globs mean.
    names, actions = schema.obs or [], list(schema.action or ())
    rows = sum(map(len, tables))
    budget.take(f"--history {schema.history}", 4 * rows * (len(names) + 1) * schema.history)
    if schema.discrete and len(actions) > 1:
        raise InputError(
            f"--action names {len(actions)} columns, but a discrete action is one. Name one, or give them to "
            "--choices in place of --discrete."
        )

    ordered = [series.ordered(table) for table in tables]
    joined = joining.continued(ordered)
    cuts = [steps.cut(each) for each in ([joined] if joined else ordered)]
    counts = [*(each.dropped for each in (*ordered, joined) if each), *(cut.pairs.dropped for cut in cuts)]
    dropped = dict(sum(map(Counter, counts), Counter[str]()))
    if not any(len(cut.pairs.ends) for cut in cuts):
        cure = "Check the flags that end episodes, or give --one-step if each row is a decision of its own."
        raise NoTransitionsError(tables[0].origin, dropped, cure)

    labels = {name: vocabularies.of_category(tables, name) for name in schema.categorical or ()}
    part = _observation_part(schema, labels)
    observations, following = _observations(cuts, part, labels)
    space: Continuous | Discrete
    if schema.discrete:
        labels[actions[0]] = choices = vocabularies.of_action(tables, actions[0])
        space = vocabularies.action_space(actions[0], choices, bool(schema.mask))
        taken = np.concatenate([_choices(cut, actions[0], choices) for cut in cuts]).astype(np.int64)
    else:
        labels |= {name: vocabularies.of_choice(tables, name) for name in schema.choices or ()}
        taken = np.concatenate([_amounts(cut, labels) for cut in cuts])
        logged = zip(taken.min(axis=0).tolist(), taken.max(axis=0).tolist(), strict=True)
        bounds = [given or pair for given, pair in zip((schema.action or {}).values(), logged, strict=True)]
        space = Continuous(tuple(b[0] for b in bounds), tuple(b[1] for b in bounds), tuple(actions))
        space = with_choices(space, {actions.index(name): labels[name] for name in schema.choices or ()})

    noted = [(table.origin, [*_wild_cells(table), *table.warnings]) for table in tables]
    noted += [(joined.table.origin, joined.table.warnings)] if joined else []
    dataset = Dataset(
        spec=Spec((part,), space, schema.history),
        observations=observations,
        actions=taken,
        rewards=np.concatenate([cut.rewards[cut.pairs.rewarded] for cut in cuts]),
        next_observations=following,
        terminals=np.concatenate([cut.pairs.terminals for cut in cuts]),
        ends=np.concatenate([cut.pairs.ends for cut in cuts]),
        returns=np.concatenate([cut.pairs.returns for cut in cuts]),
        rows=rows,
        rewarded=bool(schema.reward or schema.cost),
        dropped=dropped,
        warnings=(*_doubts(schema, tables, dropped), *once_each(noted)),
        schema=_lasting(replace(schema, labels=labels or None), tables).to_json(),
        start_times=np.concatenate([c.start_times for c in cuts if c.start_times is not None])
        if schema.time
        else None,
    )
    return _with_propensities(dataset, cuts, schema.propensity) if schema.propensity else dataset


def last_start(stretch: Stretch, schema: Schema, finished: set[str]) -> int:
    """The row of a stretch at which its last episode begins. The ids before that join the `finished`."""
    table = read(stretch, schema, Budget())
    if schema.one_step:
        return len(table) - 1
    ordered = series.ordered(table)
    runs: list[str] = []
    if schema.episode:
        codes, spellings = table.labels[schema.episode]
        runs = [spellings[code] for code in codes[np.diff(codes, prepend=-1) != 0]]
    returns = len(set(runs) - finished) < len(runs)
    if returns or (np.diff(ordered.rows) < 0)[~ordered.groups[1:]].any():
        raise InputError(
            f"{table.origin} is read in windows, so it must hold one episode after another, each in order of "
            f"time. It does not near {table.unit} {table.lines[0]}. Sort it by episode and time."
        )
    finished.update(runs[:-1] if len(finished) < REMEMBERED_IDS else ())
    starts = ordered.groups if schema.episode else steps.cut(ordered).starts
    return int(table.lines[ordered.rows[starts].max()] - 1 - stretch.start)


def _observation_part(schema: Schema, labels: Vocabularies) -> Part:
    names = schema.obs or []
    listed = [(column, tuple(labels[name])) for column, name in enumerate(names) if name in labels]
    placed = [
        (step * len(names) + column, each) for step in range(schema.history or 1) for column, each in listed
    ]
    return Part(
        route=(),
        shape=(schema.history, len(names)) if schema.history else (len(names),),
        categories=tuple(Category(column, 0, len(each)) for column, each in placed),
        names=tuple(names),
        vocabularies=tuple(each for _, each in placed),
    )


def allowed(table: Table) -> np.ndarray:
    """bool [rows, choices]. Where a mask is blank, as in a final observation, the choice is allowed."""
    for name in table.schema.mask or ():
        values = table.numbers[name]
        table.refuse(
            name, (np.abs(values) > 0) & (values != 1), "but a mask is 0 or 1, or true or false. Correct it."
        )
    return np.stack([table.numbers[name] != 0 for name in table.schema.mask or ()], axis=1)


def _observations(
    cuts: Sequence[Steps], part: Part, labels: Vocabularies
) -> tuple[Observations, Observations]:
    total, seen = sum(len(cut.pairs.ends) for cut in cuts), cuts[0].pairs.observed.shape[1]
    now, then = (np.empty((total, seen, len(part.names)), np.float32) for _ in range(2))

    def stacked(table: Table, renamed: Mapping[str, str]) -> np.ndarray:
        columns = [
            vocabularies.indices(table, renamed.get(name, name), labels[name])
            if name in labels
            else table.numbers[renamed.get(name, name)]
            for name in part.names
        ]
        return side_by_side(columns)

    done = 0
    for table, pairs in ((cut.table, cut.pairs) for cut in cuts):
        span, values = slice(done, done := done + len(pairs.ends)), stacked(table, {})
        values.take(pairs.observed, axis=0, out=now[span], mode="clip")  # The default mode makes a copy.
        then[span, :-1] = now[span, 1:]
        values.take(pairs.following, axis=0, out=then[span, -1], mode="clip")
        if (own := pairs.stores_next).any():
            then[span][own, -1] = stacked(table, table.successors)[pairs.observed[own, -1]]
    current, following = ({part.name: each.reshape(total, *part.shape)} for each in (now, then))
    if cuts[0].table.schema.mask:
        masks = [(allowed(cut.table), cut.pairs) for cut in cuts]
        current[MASK] = np.concatenate([mask[pairs.observed[:, -1]] for mask, pairs in masks])
        following[MASK] = np.concatenate(
            [
                # No row says what a stored next observation allows at an episode's end.
                mask[pairs.following]
                | (pairs.stores_next & (pairs.following == pairs.observed[:, -1]))[:, None]
                for mask, pairs in masks
            ]
        )
        following[MASK][~following[MASK].any(axis=1)] = True  # An end state may allow nothing.
    return current, following


def _among(table: Table, rows: np.ndarray) -> np.ndarray:
    marked = np.zeros(len(table), bool)
    marked[rows] = True
    return marked


def _choices(cut: Steps, name: str, labels: list[str]) -> np.ndarray:
    table = cut.table
    chosen = vocabularies.indices(table, name, labels)[cut.pairs.acted]
    if table.schema.mask:
        forbidden = ~allowed(table)[cut.pairs.observed[:, -1], chosen]
        pairs = ", ".join(
            f"{label}: {mask}" for label, mask in list(zip(labels, table.schema.mask, strict=True))[:8]
        )
        table.refuse(
            name,
            _among(table, cut.pairs.acted[forbidden]),
            f"which its mask forbids. Check the order of --mask ({pairs}).",
        )
    return chosen


def _amounts(cut: Steps, labels: Vocabularies) -> np.ndarray:
    table, columns = cut.table, []
    for name, bounds in (table.schema.action or {}).items():
        if name in table.schema.labelled_actions:
            values = values_of(labels[name])[vocabularies.indices(table, name, labels[name])]
        else:
            with np.errstate(over="ignore"):
                values = table.numbers[name].astype(np.float32) * np.float32(table.schema.action_scale or 1)
        table.refuse(name, np.isinf(values), "too large for float32 with this --action-scale. Lower it.")
        if bounds:
            outside = (values < np.float32(bounds[0])) | (values > np.float32(bounds[1]))
            table.refuse(
                name,
                outside & _among(table, cut.pairs.acted),
                f"outside the bounds {name}={bounds[0]:g}:{bounds[1]:g}. Widen them, or correct the value.",
            )
        columns.append(values[cut.pairs.acted])
    return np.stack(columns, axis=1)


def _lasting(schema: Schema, tables: Sequence[Table]) -> Schema:
    """A row of units recurs in later files. Another line that was skipped would be a good one there."""
    first = min(table.lines[0] for table in tables)
    above = [line for line in schema.skip_rows or () if line < first]
    return replace(schema, skip_rows=above or None)


def _doubts(schema: Schema, tables: Sequence[Table], dropped: Mapping[str, int]) -> Iterator[str]:
    lost = {reason: number for reason, number in dropped.items() if reason not in AT_EVERY_END}
    if sum(lost.values()) > (rows := sum(map(len, tables))) / 4:
        yield f"Over a quarter of the {count(rows, 'row')} are left out ({tally(lost)})."
    for name in roles.unused_formulas(schema):
        yield f"--derive makes '{name}', which no flag names in that spelling, so it is not used."
    for name in filter(None, (schema.terminal, schema.timeout)):
        if all(table.blank(name).all() for table in tables):
            yield f"Column '{name}' is empty throughout, so it flags no end."
    if not (schema.terminal or schema.timeout or schema.time_limit or schema.one_step):
        yield (
            "No column flags the ends, so every episode's end counts as a time-out. If the task itself can "
            "end, give --terminal or --time-limit."
        )
    marks_ends = schema.episode or schema.terminal or schema.timeout or schema.one_step
    if not (marks_ends or schema.segment or schema.max_gap or len(tables) > 1):
        yield (
            f"{tables[0].origin} is read as one episode. If it holds several, give --episode, --max-gap or "
            "--segment."
        )


def _wild_cells(table: Table) -> Iterator[str]:
    for name in dict.fromkeys(roles.named_columns(table.schema, ["obs", "action", "reward", "cost"])):
        if name not in table.labels and (wild := quality.wild(table.numbers[name])).any():
            yield quality.wild_warning(table.place(wild.argmax(), name), table.numbers[name][wild][0], wild)


def _with_propensities(dataset: Dataset, cuts: Sequence[Steps], name: str) -> Dataset:
    for cut in cuts:
        values = cut.table.numbers[name]
        wrong = ~((values > 0) & (values <= 1)) & _among(cut.table, cut.pairs.acted)
        cut.table.refuse(
            name, wrong, "but the probability of a logged action is above 0 and at most 1. Correct it."
        )
    propensities = np.concatenate([cut.table.numbers[name][cut.pairs.acted] for cut in cuts])
    return quality.with_propensities(dataset, propensities, f"'{name}'")
