"""From replays to a gain and its uncertainty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from offrl.assessment.replay import Replay

DEVIATIONS = 3.0
MISFIT = 0.03  # The members share errors of about this share of the gain.
BLOCKS = 10


class Estimate(NamedTuple):
    gain: float
    low: float
    high: float
    episode_gains: np.ndarray


def estimate(replays: list[Replay], logged_returns: np.ndarray) -> Estimate:
    """The gain is that of the last replay, and the interval holds those of all."""
    ends = []
    for each in replays:
        gains = each.returns - logged_returns
        gain, disagreement = float(gains.mean()), float(gains.mean(axis=1).std(ddof=1))
        reach = DEVIATIONS * float(
            np.linalg.norm([disagreement, standard_error(gains.mean(axis=0)), MISFIT * gain])
        )
        ends += [gain - reach, gain + reach]
    return Estimate(gain, min(ends), max(ends), gains.mean(axis=0))


def standard_error(values: np.ndarray) -> float:
    """Of the mean. Neighbouring episodes may share a slow disturbance, which the means of blocks show."""
    blocks = np.array([block.mean() for block in np.array_split(values, min(BLOCKS, len(values)))])
    return max(float(each.std(ddof=1) / np.sqrt(len(each))) for each in (values, blocks))
