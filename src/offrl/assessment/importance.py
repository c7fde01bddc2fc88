"""Estimates that weight each logged episode by how much likelier its choices are under the policy."""

from __future__ import annotations

import numpy as np

from offrl.assessment.episodes import Episodes
from offrl.assessment.fqe import Values
from offrl.assessment.results import SecondOpinion

FEWEST_EFFECTIVE = 30


def weighted_sampling(episodes: Episodes, proposed: np.ndarray) -> SecondOpinion:
    """sum_i w_i G_i / sum_i w_i, where w_i is the product of the episode's ratios."""
    method = "weighted importance sampling"
    weights = _normalised(_log_weights(episodes, proposed)[episodes.data.ends])
    if not weights.any():
        return SecondOpinion(
            method, None, None, "No logged episode makes only the policy's choices.", None, 0.0
        )
    mean = weights @ episodes.returns
    return _opinion(method, episodes, weights, mean, weights * (episodes.returns - mean))


def doubly_robust(episodes: Episodes, proposed: np.ndarray, values: Values) -> SecondOpinion:
    """V(s_0) + sum_t w_t (r_t + V(s_t+1) - Q(s_t, a_t)), with each step's weights normalised.

    An episode that has ended keeps its last weight.
    """
    log_weights, ends = _log_weights(episodes, proposed), episodes.data.ends
    surprises = episodes.data.rewards + np.append(values.states[1:], 0) * ~ends - values.actions
    first = values.states[episodes.starts]
    mean, influence = first.mean(), (first - first.mean()) / len(episodes)
    for step in range(episodes.horizon):
        rows = episodes.starts + np.minimum(step, episodes.lengths - 1)
        weights, surprise = _normalised(log_weights[rows]), surprises[rows] * (step < episodes.lengths)
        mean += weights @ surprise
        influence += weights * (surprise - weights @ surprise)
    return _opinion("doubly robust", episodes, _normalised(log_weights[ends]), mean, influence)


def _log_weights(episodes: Episodes, proposed: np.ndarray) -> np.ndarray:
    """For each row, the logarithm of the product of its episode's ratios so far."""
    assert episodes.data.propensities is not None
    chances = proposed[np.arange(len(proposed)), episodes.data.actions]
    logs = episodes.so_far(np.log(np.where(chances > 0, chances, 1) / episodes.data.propensities))
    return np.where(episodes.so_far(chances == 0) > 0, -np.inf, logs)


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    if np.isneginf(log_weights).all():
        return np.zeros(len(log_weights))
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _opinion(
    method: str, episodes: Episodes, weights: np.ndarray, mean: float, influence: np.ndarray
) -> SecondOpinion:
    effective = float(1 / np.square(weights).sum()) if weights.any() else 0.0
    enough = effective >= FEWEST_EFFECTIVE
    return SecondOpinion(
        method,
        mean_return=float(mean),
        gain=float(mean - episodes.returns.mean()),
        words=f"In effect it rests on {effective:,.0f} of the {len(episodes):,} episodes"
        + ("." if enough else ", which is too few to rely on."),
        standard_error=float(np.linalg.norm(influence)) if enough else None,
        effective_sample_size=effective,
    )
