"""Episodes laid end to end, and the pairing of their rows into transitions, for every format.

A reader finds where episodes begin and end. `pair` then says which rows make up each transition.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offrl.data.wording import count, tally
from offrl.errors import InputError
from offrl.options.schema import Schema

AT_EVERY_END = ("final observation", "offset leads outside the episode", "no next observation")
"""The reasons to drop a row that say nothing against the logs."""


class NoTransitionsError(InputError):
    def __init__(self, origin: str, dropped: Mapping[str, int], cure: str) -> None:
        rows = count(sum(dropped.values()), "row")
        super().__init__(f"{origin}: none of the {rows} gives a transition ({tally(dropped)}). {cure}")
        self.dropped = dropped


class Offsets(NamedTuple):
    """Observation t goes with the action of row t + `action`, and the reward of row t + `reward`."""

    action: int = 0
    reward: int = 0

    def unless_stated(self, schema: Schema) -> Offsets:
        stated = schema.action_offset, schema.reward_offset
        return Offsets(*(own if each is None else each for each, own in zip(stated, self, strict=True)))


class Boundaries(NamedTuple):
    """Each mask has an entry for every row, in order."""

    starts: np.ndarray  # The first row of an episode.
    terminal: np.ndarray  # The task ended here.
    final: np.ndarray  # Holds an episode's final observation, and no decision.
    stores_next: np.ndarray  # Holds its own next observation.
    left_out: Mapping[str, np.ndarray]  # By reason. Such a row is no step, and cuts its episode.


@dataclass(frozen=True)
class Pairs:
    """The first seven have an entry for each transition."""

    observed: np.ndarray  # [transitions, history or 1]: the rows that the policy sees, oldest first.
    following: np.ndarray  # The row that it sees next,
    stores_next: np.ndarray  # unless the observed row holds that itself.
    acted: np.ndarray
    rewarded: np.ndarray
    terminals: np.ndarray
    ends: np.ndarray
    openings: np.ndarray  # The first row of each episode that has transitions.
    sizes: np.ndarray  # The rows of each episode,
    returns: np.ndarray  # and the sum of their rewards.
    dropped: dict[str, int]


def pair(
    rows: np.ndarray, boundaries: Boundaries, rewards: np.ndarray, offsets: Offsets, history: int = 0
) -> Pairs:
    """`rows` puts the stored rows in order. A transition needs a successor, unless the task ended there."""
    starts, terminal, final, stores_next, left_out = boundaries
    if (unusable := np.any([np.zeros(len(rows), bool), *left_out.values()], axis=0)).any():
        starts = starts | previous(unusable)
        rows, starts, terminal, final, stores_next = (
            each[~unusable] for each in (rows, starts, terminal, final, stores_next)
        )

    here, (first, last) = np.arange(len(rows)), _spans(starts)
    inner = here < last
    aligned = _aligned(starts, offsets)
    kept = aligned & ~final & (inner | terminal | stores_next)
    ends = kept & ~(upcoming(kept) & inner)
    at_ends = final, ~aligned & ~final & inner, ~kept & ~final & ~inner
    reasons = {**left_out, **dict(zip(AT_EVERY_END, at_ends, strict=True))}
    at = here[kept]
    return Pairs(
        observed=rows[windows(starts, history)[at]] if history > 1 else rows[at, None],
        following=rows[at + inner[at]],
        stores_next=stores_next[at],
        acted=rows[at + offsets.action],
        rewarded=rows[at + offsets.reward],
        terminals=(ends & terminal[last])[at],
        ends=ends[at],
        openings=rows[first[ends]],
        sizes=last[starts] - first[starts] + 1,
        returns=np.bincount(starts.cumsum() - 1, np.nan_to_num(rewards[rows].astype(np.float32))),
        dropped={reason: int(marked.sum()) for reason, marked in reasons.items() if marked.any()},
    )


def rows_used(starts: np.ndarray, final: np.ndarray, offsets: Offsets) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose action some decision needs, and those whose reward it needs."""
    deciding = _aligned(starts, offsets) & ~final
    return np.roll(deciding, offsets.action), np.roll(deciding, offsets.reward)


def terminals_by_limit(
    terminal: np.ndarray, timeout: np.ndarray, steps: np.ndarray, limit: int
) -> np.ndarray:
    """An end at the step limit is a time-out, unless the logs tell the two kinds apart themselves."""
    return terminal if timeout.any() else terminal & (steps < limit)


def segmented(starts: np.ndarray, size: int | None, final: np.ndarray) -> np.ndarray:
    if size is None:
        return starts
    return ((np.arange(len(starts)) - _spans(starts)[0]) % size == 0) & ~final


def shifted(starts: np.ndarray, offset: int) -> np.ndarray:
    """For each row, the one `offset` rows on in its episode, or -1."""
    there, (first, last) = np.arange(len(starts)) + offset, _spans(starts)
    return np.where((first <= there) & (there <= last), there, -1)


def so_far(marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """How many rows of its episode are marked, up to and including each row."""
    total = marked.cumsum()
    return total - (total - marked)[_spans(starts)[0]]


def previous(marked: np.ndarray) -> np.ndarray:
    """Whether the row before is marked."""
    return np.append(False, marked)[:-1]


def upcoming(marked: np.ndarray) -> np.ndarray:
    """Whether the row after is marked."""
    return np.append(marked, False)[1:]


def starts_after(ends: np.ndarray) -> np.ndarray:
    return np.append(True, ends)[:-1]


def first_rows(ends: np.ndarray) -> np.ndarray:
    return np.flatnonzero(starts_after(ends))


def lengths(ends: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(ends), prepend=-1)


def discounted_sums(values: np.ndarray, discounts: np.ndarray, most_steps: float = np.inf) -> np.ndarray:
    """v_t + d_t v_(t+1) + d_t d_(t+1) v_(t+2) + ..., where d is 0 at each episode's end."""
    reach = 1
    while reach < most_steps and discounts.any():  # Each round doubles the steps that are summed.
        values = values + discounts * np.roll(values, -reach)
        discounts = discounts * np.roll(discounts, -reach)
        reach *= 2
    return values


def roughness(values: np.ndarray, led_to: np.ndarray) -> np.ndarray:
    """Von Neumann's ratio of each column: near 0 where rows follow on, and near 1 where they are shuffled.

    `led_to` is each row's successor if that is known, and otherwise the row. A constant column gives NaN.
    """
    with np.errstate(all="ignore"):
        jumps = np.square(values[1:] - led_to[:-1]).sum(axis=0)
        spread = np.square(values - values.mean(axis=0)).sum(axis=0)
        return np.where(values.max(axis=0) > values.min(axis=0), jumps / (2 * spread), np.nan)


def windows(starts: np.ndarray, history: int) -> np.ndarray:
    """For each row, the last `history` rows up to it. An episode's first row stands in for earlier ones."""
    back = np.arange(max(history, 1) - 1, -1, -1, dtype=np.int32)
    rows = np.arange(len(starts), dtype=np.int32)
    return np.maximum(rows[:, None] - back, np.maximum.accumulate(rows * starts)[:, None])


def _aligned(starts: np.ndarray, offsets: Offsets) -> np.ndarray:
    """The rows whose action and reward lie inside their own episode."""
    aligned = np.ones(len(starts), bool)
    for offset in set(offsets) - {0}:
        aligned &= shifted(starts, offset) >= 0
    return aligned


def _spans(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first and the last row of its episode."""
    firsts = np.flatnonzero(starts).astype(np.int32)
    sizes = np.diff(firsts, append=np.int32(len(starts)))
    return np.repeat(firsts, sizes), np.repeat(firsts + sizes - 1, sizes)
