"""A small sketch of some logs, by which a policy later recognises the episodes that it was trained on.

It holds the smallest digests of the logged steps. That is a fair sample of them which any other logs can
reproduce, however they are ordered or cut into episodes. Beside the exact digests are some of the cells of a
coarse grid, most of which outlast rounding.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from offrl.data.dataset import Dataset
from offrl.data.episodes import first_rows, lengths

KEPT = 4096
SPANS = (1, 8, 64)  # Steps in a digest: the fewest that seldom repeat by chance.
MOST_REPEATS = 0.001
MOST_COLUMNS = 64
PAIRS, CELLS = 3, 4  # Pairs of columns that get a grid, and its cells to a standard deviation.
COARSE_SPANS, FEWEST_COARSE = (2, 4, 8, 16, 32), 8

_ODD = np.uint64(0x9E3779B97F4A7C15)
_SKETCHES: WeakKeyDictionary[Dataset, dict[str, Any] | None] = WeakKeyDictionary()


def sketch(data: Dataset) -> dict[str, Any] | None:
    """None where the logs repeat themselves so much that a match would mean nothing, or are just a sample."""
    if data not in _SKETCHES:
        _SKETCHES[data] = None if data.whole else _sketch(data)
    return _SKETCHES[data]


def _sketch(data: Dataset) -> dict[str, Any] | None:
    columns = _columns(data)
    if not (exact := _smallest(_exact_digests(columns), SPANS, KEPT)):
        return None
    coarse = []
    for pair in _pairs(data, columns):
        sample = np.array([columns[each][:: 1 + len(data) // 10_000] for each in pair], float)
        grid = {
            "columns": pair,
            "centres": sample.mean(axis=1).tolist(),
            "cells": (sample.std(axis=1) / CELLS).tolist(),
        }
        if found := _smallest(_coarse_digests(columns, grid), COARSE_SPANS, KEPT // 2, widened=2):
            coarse.append(grid | found)
    return exact | {"coarse": coarse}


def episodes_seen(about: Mapping[str, Any], data: Dataset) -> np.ndarray | None:
    """Which episodes a policy with this `about` was trained on, or None if it does not say.

    Where some were and the sketch is too sparse to tell which, all are marked.
    """
    sizes = lengths(data.ends)
    if about.get("fingerprint") == data.fingerprint:
        return np.ones(len(sizes), bool)
    if not (saved := about.get("sketch")):
        learnt_online = "fingerprint" in about and about["fingerprint"] is None
        return np.zeros(len(sizes), bool) if learnt_online else None

    columns = _columns(data)
    matches, share = _matches(_exact_digests(columns), saved, fewest=1), saved["share"]
    seen = np.logical_or.reduceat(matches, first_rows(data.ends))
    for grid in saved.get("coarse", ()):
        found = _matches(_coarse_digests(columns, grid), grid, FEWEST_COARSE)
        if (more := np.logical_or.reduceat(found, first_rows(data.ends)) & ~seen).any():
            share = min(share, found.sum() / 2 / sizes[more | seen].sum())
            seen |= more
    could_be_missed = ((1 - share) ** sizes).sum()
    return seen if not seen.any() or could_be_missed <= 0.1 * (~seen).sum() else np.ones(len(sizes), bool)


def _smallest(steps: np.ndarray, spans: Sequence[int], kept: int, widened: int = 1) -> dict[str, Any] | None:
    """The digests of the shortest runs of steps that seldom repeat by chance, or of `widened` ones."""
    for span in spans:
        digests, counts = np.unique(_spanning(steps, span), return_counts=True)
        if len(digests) and (counts > 1).mean() <= MOST_REPEATS and (counts == 1).any():
            if widened > 1:
                return _smallest(steps, [span * widened], kept)
            single = digests[counts == 1]
            packed = base64.b64encode(single[:kept].astype("<u8").tobytes()).decode()
            return {"span": span, "share": min(1.0, kept / len(single)), "digests": packed}
    return None


def _matches(steps: np.ndarray, saved: Mapping[str, Any], fewest: int) -> np.ndarray:
    """The first and the last step of each known run, unless they are no more than chance would give."""
    known, matches = np.frombuffer(base64.b64decode(saved["digests"]), "<u8"), np.zeros(len(steps), bool)
    found = np.flatnonzero(np.isin(_spanning(steps, saved["span"]), known))
    by_chance = 5 * MOST_REPEATS * min(len(steps) * saved["share"], len(known))
    if len(found) > by_chance and len(found) >= fewest:
        matches[found] = matches[found + saved["span"] - 1] = True
    return matches


def _columns(data: Dataset) -> list[np.ndarray]:
    """Of the newest observation and the action. Rewards are left out, since users redefine them."""
    observed = [data.observations[part.name] for part in data.spec.parts]
    arrays = [*(each[:, -1] if data.spec.history else each for each in observed), data.actions]
    flat = (array.reshape(len(data), -1) for array in arrays)
    return [column for each in flat for column in each.T[:: -(-each.shape[1] // MOST_COLUMNS)]]


def _pairs(data: Dataset, columns: Sequence[np.ndarray]) -> list[list[int]]:
    """Several, as rounding may ruin one. Each has an action, since fresh episodes may share the weather."""
    varying = [index for index, column in enumerate(columns) if column.min() < column.max()]
    first_action = len(columns) - min(data.actions[0].size, MOST_COLUMNS)
    observed, acted = [i for i in varying if i < first_action], [i for i in varying if i >= first_action]
    richest = sorted(observed, key=lambda index: -len(np.unique(columns[index][:1000])))[:PAIRS]
    return [[column, action] for column, action in zip(richest, cycle(acted))]


def _exact_digests(columns: Sequence[np.ndarray]) -> np.ndarray:
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        digests = _mixed(digests, (column.astype(np.float32) + np.float32(0)).view(np.uint32))
    return digests


def _coarse_digests(columns: Sequence[np.ndarray], grid: Mapping[str, Any]) -> np.ndarray:
    placed = zip(grid["columns"], grid["centres"], grid["cells"], strict=True)
    return _exact_digests(
        [np.round((columns[index] - centre) / (cell or 1)) for index, centre, cell in placed]
    )


def _spanning(steps: np.ndarray, span: int) -> np.ndarray:
    """A digest for each run of `span` steps, which is a power of two."""
    for doubling in range(span.bit_length() - 1):
        steps = _mixed(steps[: -(2**doubling)] * _ODD, steps[2**doubling :])
    return steps


def _mixed(digests: np.ndarray, values: np.ndarray) -> np.ndarray:
    product = (digests + values + np.uint64(1)) * _ODD
    return (product ^ (product >> np.uint64(29))) * _ODD
