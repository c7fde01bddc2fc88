"""Numbers, names and the verdict in words for someone who knows no RL."""

from __future__ import annotations

import numpy as np

from offrl.assessment.results import Interval, Verdict
from offrl.data import Dataset
from offrl.data.columns import blocks


def number(value: float) -> str:
    """Three significant figures, or a whole number."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0.0:.3g}"


def named_actions(data: Dataset, marked: np.ndarray | None = None) -> str:
    *_, acted, _ = blocks(data)
    return ", ".join(f"'{name}'" for i, name in enumerate(acted.names) if marked is None or marked[i])


def named_observations(data: Dataset, columns: np.ndarray) -> str:
    *observed, _, _ = blocks(data)
    names = [name for block in observed for name in block.names]
    return ", ".join(f"'{names[column]}'" for column in columns)


def summary(
    data: Dataset, verdict: Verdict, gain: float | None, interval: Interval | None, doubt: str
) -> str:
    """`doubt` holds the words of a check that failed, if any did."""
    because = doubt[:1].lower() + doubt[1:].split(". ")[0].removesuffix(".") + "."
    if gain is None or interval is None:
        return f"These logs cannot tell whether the policy is better: {because}"

    cost = "cost" in (data.schema or {})
    sign = 1 if gain >= 0 else -1
    low, high = sorted(sign * end for end in interval)
    what = f"{'cost' if cost else 'reward'} per {'decision' if data.ends.all() else 'episode'}"
    direction = "rise" if (gain >= 0) != cost else "fall"
    change = f"{what} would {direction} by {number(abs(gain))} ({number(low)} to {number(high)})"
    if verdict != "inconclusive":
        return f"The policy is {verdict} than the logged controller: {change}."
    if doubt:
        return f"The models say that {change}, but that cannot be relied on: {because}"
    return f"The policy is not clearly better or worse than the logged controller: {change}."
