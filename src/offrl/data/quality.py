"""Warnings about numbers that are valid but will spoil learning."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offrl.data.columns import blocks, ranges
from offrl.data.dataset import Dataset
from offrl.data.episodes import lengths
from offrl.data.wording import count, listed
from offrl.spec import MASK, Discrete

WILD_FACTOR = 1000
SAMPLED_CELLS = 200_000
IDS, CODES = "id uid uuid idx index key no nr", "code type class category mode recipe sku kind"


def wild(array: np.ndarray) -> np.ndarray:
    """Cells far outside the bulk of their column, such as a spike."""
    sample = np.sort(array[:: 1 + array.size // SAMPLED_CELLS].astype(np.float64), axis=0)
    if sample.ndim == 1 and not np.isnan(sample[0]):  # A table's column may have blanks.
        sample = sample[~np.isnan(sample)]
    tail = min(len(sample) // 10 + 1, (len(sample) - 1) // 2)
    low, middle, high = sample[tail], sample[(len(sample) - 1) // 2], sample[-1 - tail]
    # The floor of 1 spares columns that are mostly zero, such as sparse rewards.
    reach = WILD_FACTOR * np.maximum(np.maximum(high - low, np.abs(middle)), 1)
    far = (array < middle - reach) | (array > middle + reach)
    # Nor is a column wild that rests at one value and often leaves it, such as a valve that is mostly shut.
    return far & ((low < high) | (far.sum(axis=0) <= max(10, len(array) // 100))) if far.any() else far


def wild_warning(place: str, value: np.generic, marked: np.ndarray) -> str:
    return (
        f"{place} is {value:g}, far outside the rest of its column ({count(marked.sum(), 'such cell')} "
        "in all). Wild values distort scaling and training: correct them if they are faults."
    )


def doubts(dataset: Dataset) -> Iterator[str]:
    yield from _constant_columns(dataset)
    yield from _unused_actions(dataset)
    yield from _labels_as_amounts(dataset)
    yield from _terminals_at_a_limit(dataset)
    if not dataset.rewarded:
        yield "The logs have no rewards, so only `bc` can learn from them, and no policy can be judged."


def is_called(name: str, kinds: str) -> bool:
    """Whether the name's last word is one of these. `id_order` counts as `order_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().split()
    return bool(words) and ("id" if words[0] == "id" else words[-1]) in kinds.split()


def _labels_as_amounts(dataset: Dataset) -> Iterator[str]:
    part = dataset.spec.parts[0]
    labelled, values = {each.column for each in part.categories}, next(blocks(dataset)).values
    suspects = [
        name
        for column, name in enumerate(part.names)
        if column not in labelled
        and (is_called(name, IDS) or is_called(name, CODES))
        and (values[:, column] == np.floor(values[:, column])).all()
        and np.ptp(values[:, column]) > 1
    ]
    if suspects:
        yield (
            f"These columns are read as amounts, but seem to be ids or codes: {listed(suspects)}. Leave an "
            "id out of --obs, and give a code to --categorical."
        )


def _terminals_at_a_limit(dataset: Dataset) -> Iterator[str]:
    """Terminals that pile up at the greatest length, where no time-out does, are likely to be time-outs."""
    sizes, ended = lengths(dataset.ends), dataset.terminals[dataset.ends]
    longest = int(sizes.max())
    at_limit, near = int((ended & (sizes == longest)).sum()), (sizes >= 0.8 * longest)
    told_apart = "time_limit" in (dataset.schema or {}) or (near & ~ended)[:-1].any()
    if longest > 1 and at_limit >= 3 and at_limit > near.sum() / 2 and not told_apart:
        share = "Every terminal comes" if at_limit == ended.sum() else f"{at_limit:,} terminals come"
        yield (
            f"{share} at step {longest:,}, so they may be time-outs, which would make the values wrong. If "
            f"so, give --time-limit {longest}. If the task itself ends there, give a greater one."
        )


def _constant_columns(dataset: Dataset) -> Iterator[str]:
    constant = [
        name
        for block, lows, highs in ranges(dataset)
        for name, same in zip(block.names, lows == highs, strict=True)
        # Where episodes terminate, a constant reward still says to last long, or to finish soon.
        if same and not (block.role == "reward" and (dataset.terminals.any() or not dataset.rewarded))
    ]
    if constant and len(dataset) > 1:
        yield f"These columns never change: {listed(constant)}."


def _unused_actions(dataset: Dataset) -> Iterator[str]:
    space = dataset.spec.action
    if isinstance(space, Discrete):
        unused = np.flatnonzero(np.bincount(dataset.actions, minlength=space.size) == 0)
        if len(unused):
            names = [choice_name(space, index) for index in unused]
            yield f"These actions are never taken, so their worth is unknown: {listed(names)}."


def with_propensities(dataset: Dataset, propensities: np.ndarray, what: str) -> Dataset:
    """The dataset with these, or else with a warning that they cannot be true."""
    if doubt := _miscalibration(dataset, propensities):
        warning = f"{what} does not match how often the actions were taken, and is not used: {doubt}."
        return replace(dataset, warnings=(*dataset.warnings, warning))
    return replace(dataset, propensities=propensities)


def _miscalibration(dataset: Dataset, propensities: np.ndarray) -> str | None:
    """With true probabilities, a choice's sum of 1 / p is close to the number of steps that allowed it."""
    if not ((propensities > 0) & (propensities <= 1)).all():
        return "it is not always above 0 and at most 1"
    space = dataset.spec.action
    assert isinstance(space, Discrete)
    chances = dataset.observations[MASK].sum(axis=0) if space.masked else np.full(space.size, len(dataset))
    weights = 1 / np.maximum(propensities, 1e-100)
    implied = np.bincount(dataset.actions, weights, space.size)
    noise = np.sqrt(np.bincount(dataset.actions, weights * (weights - 1), space.size))
    excess = np.where(implied > 0, np.abs(implied - chances) - 4 * noise - 0.1 * chances, 0)
    if excess[worst := int(excess.argmax())] <= 0:
        return None
    return (
        f"it implies {implied[worst]:,.0f} chances to take {choice_name(space, worst)}, "
        f"and there were {chances[worst]:,}"
    )


def choice_name(space: Discrete, index: int | np.integer) -> str:
    return space.labels[index] if space.labels else str(index + space.start)
