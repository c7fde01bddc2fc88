"""What each member's models of the reward and of early ends are told, where the logs have set points.

A controller answers the gap from its set point, so the action, the gap and the measurement can each stand in
for another. A model told of all three may blame the action for what the gap costs or trips, and a policy then
seems to gain by doing nothing. So a member is told only of as few topics as explain the outcome. Where
several such readings do, the members take different ones, and so disagree wherever the logs cannot say.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from itertools import combinations

import numpy as np

from offrl.assessment.episodes import Episodes
from offrl.assessment.memory import ACTION
from offrl.models.regression import standardisation, unexplained

# The freedom from the gaps that actions need for a cost on them to show, and for its share to be clear.
# With less, either may bear all of the cost.
TO_SHOW_A_COST, TO_SHARE_A_COST = 0.01, 0.2
FEWEST_ROWS = 100
GAP, MOVE, FLAG = -2, -3, -4  # Like ACTION, the sources of inputs that are no column of a frame.


class Topic(IntEnum):
    """Of an input. Set points and the other tied columns are only in the widest reading."""

    GAPS, ACTIONS, MEASUREMENTS, ALWAYS, TIED = range(5)


_MAIN = Topic.GAPS, Topic.ACTIONS, Topic.MEASUREMENTS
TRIED: list[tuple[Topic, ...]] = [*combinations(_MAIN, 1), *combinations(_MAIN, 2), tuple(Topic)]


def readings(
    episodes: Episodes,
    inputs: np.ndarray,
    sources: np.ndarray,
    members: int,
    error_of: Callable[[np.ndarray], float],
    tolerance: Callable[[float], float],
) -> np.ndarray:
    """[members, inputs]: in turn, the narrowest readings whose error is within `tolerance` of the least."""
    topics = _topics(episodes, sources)
    told = {each: np.isin(topics, [*each, Topic.ALWAYS]) for each in TRIED}
    errors = {each: error_of(inputs[:, told[each]]) for each in TRIED}
    least = min(errors.values())
    fitting = [each for each in TRIED if errors[each] <= least + tolerance(least)]
    found = [each for each in fitting if len(each) == len(fitting[0])]
    charges_both = any({Topic.GAPS, Topic.ACTIONS} <= set(each) for each in found)
    if _freedom_of_actions(episodes, inputs, sources) < (TO_SHARE_A_COST if charges_both else TO_SHOW_A_COST):
        others = (Topic.MEASUREMENTS,) if Topic.MEASUREMENTS in found[0] else ()
        found = [(Topic.GAPS, *others), (Topic.ACTIONS, *others)]
    return np.array([told[found[member % len(found)]] for member in range(members)])


def _topics(episodes: Episodes, sources: np.ndarray) -> np.ndarray:
    tied = np.isin(sources, [*episodes.ties.columns, *episodes.ties.targets])
    kinds = sources == GAP, np.isin(sources, [ACTION, MOVE]), sources == FLAG, tied
    return np.select(kinds, [Topic.GAPS, Topic.ACTIONS, Topic.ALWAYS, Topic.TIED], Topic.MEASUREMENTS)


def _freedom_of_actions(episodes: Episodes, inputs: np.ndarray, sources: np.ndarray) -> float:
    """The least share of an action's or a move's variance that the gaps leave. A P controller has none."""
    gaps, shares = inputs[:, sources == GAP], [1.0]
    gaps = gaps * standardisation(gaps)[1]
    unhindered = (episodes.step > 0)[:, None] & (episodes.chosen | ~episodes.at_limit)
    for action, move, free in zip(
        episodes.actions.T, inputs[:, sources == MOVE].T, unhindered.T, strict=True
    ):
        varied = (each[free] for each in (action, move) if free.sum() > FEWEST_ROWS and np.ptp(each[free]))
        shares += [unexplained(gaps[free], each).var() / each.var() for each in varied]
    return min(shares)
