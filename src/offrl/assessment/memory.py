"""How far back the models must look. Delays, sensor noise and slow disturbances all make the past matter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from offrl.assessment.episodes import Episodes
from offrl.assessment.regression import DECAYS, fit_ensemble, unexplained

CHOICES = (0, 1, 2, 4, 6, 8, 12, 16)
TOO_LONG = 32
WIDEST_CONTEXT = 128
ROWS, UPDATES = 12_000, 1000
EXACT = 0.005  # An outcome with less than this share of its variance unexplained needs no past.
COST_PER_SLOPE = 3.0  # In log-likelihood doubled; Akaike's 2 would chase noise.


class Memory(NamedTuple):
    lags: int
    enough: bool  # False where steps further back than the models can hold would still help.


def choose_memory(episodes: Episodes, rng: np.random.Generator) -> Memory:
    """Fit a model of the present alone, and see how much of the past explains its errors."""
    rows = rng.permutation(np.flatnonzero(episodes.followed))[:ROWS]
    if episodes.horizon == 1 or len(rows) < TOO_LONG:
        return Memory(0, True)

    def inputs(lags: int) -> np.ndarray:
        return np.hstack([episodes.context(episodes.window(rows, lags + 1), lags), episodes.actions[rows]])

    change = (episodes.following - episodes.frames)[rows][:, episodes.columns.amounts]
    outcomes = np.column_stack([change, episodes.data.rewards[rows]])
    present, counts = inputs(0), episodes.folds(5, rng)[:1, rows]
    model = fit_ensemble(present, outcomes, counts, "gaussian", UPDATES, rng, decays=DECAYS[:1])
    errors = outcomes - model(present)[0]
    errors = errors[:, errors.var(axis=0) > EXACT * outcomes.var(axis=0) + 1e-30]

    def cost(lags: int) -> float:
        past = inputs(lags)
        misfit = len(rows) * np.log(unexplained(past, errors).var(axis=0) + 1e-30).sum()
        return float(misfit + COST_PER_SLOPE * past.shape[1] * errors.shape[1])

    width = present.shape[1]
    affordable = [
        lags for lags in CHOICES if lags < 2 or width * (lags + 1) < min(WIDEST_CONTEXT, len(rows) / 10)
    ]
    costs = {lags: cost(lags) for lags in affordable if lags < episodes.horizon}
    best = min(costs, key=costs.__getitem__)
    longer = min(TOO_LONG, 4 * affordable[-1])
    return Memory(best, width * longer > len(rows) / 5 or cost(longer) > costs[best] - 0.05 * len(rows))
