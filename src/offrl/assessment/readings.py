"""What each member's models of the reward and of early ends are told, where the logs have set points.

A controller answers the gap from its set point, so the action, the gap and the measurement can each stand in
for another. A model told of all three may blame the action for what the gap costs or trips, and a policy then
seems to gain by doing nothing. So a member is told only of as few topics as explain the outcome. Where
several such readings do, the members take different ones, and so disagree wherever the logs cannot say.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from itertools import chain, combinations, cycle, islice, repeat

import numpy as np

from offrl.assessment.episodes import Episodes
from offrl.assessment.memory import ACTION
from offrl.models.regression import standardisation, unexplained

WORTH_A_TOPIC, LEAST_FROM_A_TOPIC = 0.1, 0.001  # The shares of the error and of the variance to be explained.
# The error on rare ends is partly chance: by up to this share of it, over the root of the number of ends.
BY_CHANCE, FEWEST_ENDS = 2.0, 10
# The freedom from the gaps that actions need for a cost on them to show, and for its share to be clear.
# With less, either may bear all of the cost.
TO_SHOW_A_COST, TO_SHARE_A_COST = 0.01, 0.2
FEWEST_ROWS = 100
GAP, MOVE, FLAG = -2, -3, -4  # Like ACTION, the sources of inputs that are no column of a frame.


class Topic(IntEnum):
    """Of an input. Set points and the other tied columns are only in the widest reading."""

    GAPS, ACTIONS, MEASUREMENTS, ALWAYS, TIED = range(5)


Reading = tuple[Topic, ...]
Trial = Callable[[np.ndarray], float]  # The error of a model that is told these inputs.

_MAIN = Topic.GAPS, Topic.ACTIONS, Topic.MEASUREMENTS
_ALONE: list[Reading] = [(topic,) for topic in _MAIN]
WIDEST = tuple(Topic)
TRIED: list[Reading] = [*_ALONE, *combinations(_MAIN, 2), WIDEST]


def reward_readings(
    episodes: Episodes, inputs: np.ndarray, sources: np.ndarray, trial: Trial, members: int
) -> np.ndarray:
    """[members, inputs]: in turn, the narrowest that explain about as much of the reward as any."""
    told = _told(episodes, sources)
    errors = {each: trial(inputs[:, told[each]]) for each in TRIED}
    enough = (1 + WORTH_A_TOPIC) * min(errors.values()) + LEAST_FROM_A_TOPIC * episodes.data.rewards.var()
    found = _narrowest(errors, enough)
    charges_both = any({Topic.GAPS, Topic.ACTIONS} <= set(each) for each in found)
    if _freedom_of_actions(episodes, inputs, sources) < (TO_SHARE_A_COST if charges_both else TO_SHOW_A_COST):
        others = (Topic.MEASUREMENTS,) if Topic.MEASUREMENTS in found[0] else ()
        found = [(Topic.GAPS, *others), (Topic.ACTIONS, *others)]
    return np.array([told[each] for each in islice(cycle(found), members)])


def end_readings(
    episodes: Episodes, inputs: np.ndarray, sources: np.ndarray, trial: Trial, members: int
) -> np.ndarray:
    """[members, inputs]: each of the narrowest that explain the early ends, and the one that fits best.

    Ends are too rare to rule out a second cause, so the other members are told everything.
    """
    told, ends = _told(episodes, sources), episodes.stops.sum()
    found = _ALONE  # So few ends rule out none of them.
    if ends >= FEWEST_ENDS:
        errors = {each: trial(inputs[:, told[each]]) for each in TRIED}
        best = min(errors, key=errors.__getitem__)
        enough = (1 + WORTH_A_TOPIC + BY_CHANCE / np.sqrt(ends)) * errors[best]
        found = list(dict.fromkeys([*_narrowest(errors, enough), best]))
    return np.array([told[each] for each in islice(chain(found, repeat(WIDEST)), members)])


def _narrowest(errors: dict[Reading, float], enough: float) -> list[Reading]:
    fitting = [each for each in TRIED if errors[each] <= enough]
    return [each for each in fitting if len(each) == len(fitting[0])]


def _told(episodes: Episodes, sources: np.ndarray) -> dict[Reading, np.ndarray]:
    tied = np.isin(sources, [*episodes.ties.columns, *episodes.ties.targets])
    kinds = sources == GAP, np.isin(sources, [ACTION, MOVE]), sources == FLAG, tied
    topics = np.select(kinds, [Topic.GAPS, Topic.ACTIONS, Topic.ALWAYS, Topic.TIED], Topic.MEASUREMENTS)
    return {each: np.isin(topics, [*each, Topic.ALWAYS]) for each in TRIED}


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
