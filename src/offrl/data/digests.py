"""A small sketch of some logs, by which a policy later recognises the episodes that it was trained on.

It holds the smallest digests of the logged steps. That is a fair sample of them which any other logs can
reproduce, however they are ordered or cut into episodes.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from offrl.data.dataset import Dataset
from offrl.data.episodes import first_rows, lengths

KEPT = 4096
SPANS = (1, 8, 64)  # Steps in a digest: the fewest that seldom repeat by chance.
MOST_REPEATS = 0.001
MOST_COLUMNS = 64

_ODD = np.uint64(0x9E3779B97F4A7C15)


def sketch(data: Dataset) -> dict[str, Any] | None:
    """None where the logs repeat themselves so much that a match would mean nothing."""
    steps = _step_digests(data)
    for span in SPANS:
        digests, counts = np.unique(_spanning(steps, span), return_counts=True)
        if len(digests) and (counts > 1).mean() <= MOST_REPEATS and (counts == 1).any():
            single = digests[counts == 1]
            packed = base64.b64encode(single[:KEPT].astype("<u8").tobytes()).decode()
            return {"span": span, "share": min(1.0, KEPT / len(single)), "digests": packed}
    return None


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

    known = np.frombuffer(base64.b64decode(saved["digests"]), "<u8")
    span, matches = saved["span"], np.zeros(len(data), bool)
    found = np.flatnonzero(np.isin(_spanning(_step_digests(data), span), known))
    if len(found) <= 5 * MOST_REPEATS * saved["share"] * min(len(data), len(known) / saved["share"]):
        return np.zeros(len(sizes), bool)  # No more than chance would give.
    matches[found] = matches[found + span - 1] = True
    seen = np.logical_or.reduceat(matches, first_rows(data.ends))
    could_be_missed = ((1 - saved["share"]) ** sizes).sum()
    return seen if could_be_missed <= 0.1 * (~seen).sum() else np.ones(len(sizes), bool)


def _step_digests(data: Dataset) -> np.ndarray:
    """Of the newest observation and the action. Rewards are left out, since users redefine them."""
    observed = [data.observations[part.name] for part in data.spec.parts]
    digests = np.zeros(len(data), np.uint64)
    for array in [*(each[:, -1] if data.spec.history else each for each in observed), data.actions]:
        columns = array.reshape(len(data), -1)
        for column in columns.T[:: -(-columns.shape[1] // MOST_COLUMNS)]:
            digests = _mixed(digests, (column.astype(np.float32) + np.float32(0)).view(np.uint32))
    return digests


def _spanning(steps: np.ndarray, span: int) -> np.ndarray:
    """A digest for each run of `span` steps, which is a power of two."""
    for doubling in range(span.bit_length() - 1):
        steps = _mixed(steps[: -(2**doubling)] * _ODD, steps[2**doubling :])
    return steps


def _mixed(digests: np.ndarray, values: np.ndarray) -> np.ndarray:
    product = (digests + values + np.uint64(1)) * _ODD
    return (product ^ (product >> np.uint64(29))) * _ODD
