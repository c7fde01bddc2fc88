"""Number the labels of categories and discrete actions, alike in every table."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from offrl.data.tables.labels import meaning, sort_key
from offrl.data.tables.names import fold
from offrl.data.tables.table import Table
from offrl.data.wording import count
from offrl.errors import InputError
from offrl.options.schema import MAX_CHOICES, MAX_MIXED_CHOICES
from offrl.spec import Discrete

MAX_CATEGORIES = 1000


def of_category(tables: Sequence[Table], name: str) -> list[str]:
    return _stated(tables[0], name) or _logged(tables, name, MAX_CATEGORIES)


def of_choice(tables: Sequence[Table], name: str) -> list[str]:
    """Of one action among several."""
    return _stated(tables[0], name) or _logged(tables, name, MAX_MIXED_CHOICES)


def of_action(tables: Sequence[Table], name: str) -> list[str]:
    """Whole numbers that lie close together run without holes. Mask columns may name the choices."""
    masks = tables[0].schema.mask or []
    labels = _stated(tables[0], name)
    if not labels:
        labels = _logged(tables, name, MAX_CHOICES)
        whole = _whole_numbers(labels)
        if masks and (named := _named_by(masks, labels)):
            labels = named
        elif whole and masks and whole[0] >= 0 and whole[-1] < len(masks):
            labels = list(map(str, range(len(masks))))
        elif whole and whole[-1] - whole[0] < 2 * len(whole) and len(masks) != len(whole):
            labels = list(map(str, range(whole[0], whole[-1] + 1)))
    if masks and len(masks) != len(labels):
        raise InputError(
            f"--mask names {count(len(masks), 'column')}, but '{name}' has {len(labels)} choices: "
            f"{', '.join(labels[:8])}. Give a column for each, in that order, or list the choices under "
            "`labels` in a --schema."
        )
    return labels


def joint(parts: Sequence[Mapping[str, list[str]]]) -> dict[str, list[str]]:
    """For each column, the labels that any of several stretches of a table has."""
    labels = {}
    for name in parts[0]:
        counted = Counter(label for part in parts for label in part[name])
        spelt = {meaning(label): label for label, _ in reversed(counted.most_common())}
        if len(spelt) > max(MAX_CATEGORIES, 2 * max(len(part[name]) for part in parts)):
            raise InputError(
                f"Column '{name}' has {len(spelt):,} labels, which is over the limit. Group them."
            )
        order, *others = {tuple(map(meaning, part[name])) for part in parts}  # It may be that of the masks.
        labels[name] = sorted(spelt.values(), key=sort_key) if others else [spelt[each] for each in order]
    return labels


def action_space(name: str, labels: list[str], masked: bool) -> Discrete:
    whole = _whole_numbers(labels)
    if whole and whole == list(range(whole[0], whole[0] + len(whole))):
        return Discrete(len(labels), whole[0], name, masked=masked)
    return Discrete(len(labels), 0, name, tuple(labels), masked)


def indices(table: Table, name: str, labels: list[str]) -> np.ndarray:
    places = table.labels[name].indices(labels)
    table.refuse(
        name, places == -2, f"but its labels are {', '.join(labels[:8])}. Correct it, or give it to --na."
    )
    return places


def _stated(table: Table, name: str) -> list[str] | None:
    return next((each for key, each in (table.schema.labels or {}).items() if fold(key) == fold(name)), None)


def _logged(tables: Sequence[Table], name: str, limit: int) -> list[str]:
    """Sorted, with the commonest of several spellings for each."""
    spellings: defaultdict[object, Counter[str]] = defaultdict(Counter)
    columns = [(table, each) for table in tables for each in (name, table.successors.get(name)) if each]
    for table, column in columns:
        codes, logged = table.labels[column]
        for spelling, times in zip(logged, np.bincount(codes + 1)[1:].tolist(), strict=True):
            spellings[meaning(spelling)][spelling] += times
            if len(spellings) > limit:
                raise InputError(
                    f"{table.origin}: column '{name}' has over {limit:,} labels, the limit. If it holds "
                    "amounts, leave out --discrete, --choices or --categorical."
                )
    for alike in spellings.values():
        # 1 and 1.0 are surely one label, but 1.1 and 1.10 may be two versions.
        if len({re.sub(r"\.00?$", "", each.replace(",", ".")) for each in alike}) > 1:
            tables[0].warnings.append(
                f"In column '{name}', {' and '.join(map(repr, alike))} are read as one label. If they "
                "differ, list both under `labels` in a --schema."
            )
    words = [next(iter(alike)) for key, alike in spellings.items() if isinstance(key, str)]
    if 0 < len(words) < len(spellings) - len(words):
        tables[0].warnings.append(
            f"Column '{name}' holds numbers, and also {words[0]!r}, which is read as one more label. If it "
            "marks a missing value, give it to --na."
        )
    return sorted((alike.most_common(1)[0][0] for alike in spellings.values()), key=sort_key)


def _whole_numbers(labels: Sequence[str]) -> list[int]:
    keys = list(map(meaning, labels))
    whole = [int(key) for key in keys if isinstance(key, Decimal) and abs(key) < 2**24 and key == int(key)]
    return whole if len(whole) == len(keys) else []


def _named_by(masks: Sequence[str], logged: Sequence[str]) -> list[str] | None:
    """The choices, in the masks' order, where the masks are called like can_heat and can_cool."""
    prefix, suffix = _shared_start(masks), _shared_start([name[::-1] for name in masks])
    spelt = {meaning(fold(label)): label for label in logged}
    for start in range(prefix, -1, -1):  # The labels may share their first or last letters too.
        for end in range(suffix, -1, -1):
            stems = [name[start : len(name) - end].strip("_ ") for name in masks]
            keys = [meaning(fold(stem)) for stem in stems]
            if spelt.keys() <= set(keys) and len(set(keys)) == len(keys):
                return [spelt.get(key, stem) for key, stem in zip(keys, stems, strict=True)]
    return None


def _shared_start(names: Sequence[str]) -> int:
    return next((i for i, letters in enumerate(zip(*names, strict=False)) if len(set(letters)) > 1), 0)
