"""Equations that several algorithms share. Per-sample values have shape [B], never [B, 1]."""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from offrl.batch import Batch, Metrics

__all__ = [  # For agents of your own. The rest may change.
    "among_allowed",
    "expectile_loss",
    "exponential_weights",
    "huber",
    "q_normaliser",
    "smoothed_action",
    "td_target",
    "weighted_likelihood_loss",
]

WEIGHT_CAP = 100.0


def check_per_sample(*values: Array) -> None:
    """[B] against [B, 1] broadcasts to [B, B] without an error, and turns any weighting into none."""
    shapes = {value.shape for value in values}
    if len(shapes) != 1 or values[0].ndim != 1:
        raise ValueError(f"Expected one value for each sample, but the shapes are {sorted(shapes)}.")


def td_target(batch: Batch, next_value: Array) -> Array:
    """y = r + gamma m V(s')."""
    check_per_sample(batch.reward, next_value)
    return stop_gradient(batch.reward + batch.discount * batch.continues * next_value)


def critic_loss(q: Array, target: Array) -> Array:
    """The sum over critics k of E[(Q_k - y)^2], for `q` of shape [critics, B]."""
    check_per_sample(q[0], target)
    return jnp.square(q - target).mean(axis=1).sum()


def smoothed_action(action: Array, noise: Array, scale: float, clip: float) -> Array:
    """clip(a + clip(scale eps, -c, c), -1, 1): target policy smoothing (Fujimoto et al., 2018)."""
    return jnp.clip(action + jnp.clip(scale * noise, -clip, clip), -1, 1)


def q_normaliser(q: Array) -> Array:
    """1 / sg(E|Q|), which frees a weight on Q from the scale of the rewards (Fujimoto and Gu, 2021)."""
    return 1 / stop_gradient(jnp.maximum(jnp.abs(q).mean(), 1e-8))


def expectile_loss(advantage: Array, expectile: float) -> Array:
    """E[|e - 1{A < 0}| A^2] (Kostrikov et al., 2022)."""
    return (jnp.where(advantage < 0, 1 - expectile, expectile) * jnp.square(advantage)).mean()


def exponential_weights(exponent: Array) -> Array:
    """min(exp(x), 100), capped before the exponential so that it cannot overflow."""
    return jnp.exp(jnp.minimum(exponent, jnp.log(WEIGHT_CAP)))


def weighted_likelihood_loss(log_prob: Array, weights: Array) -> Array:
    """-E[sg(w) log pi(a|s)]."""
    check_per_sample(log_prob, weights)
    return -(stop_gradient(weights) * log_prob).mean()


def temperature_loss(temperature: Array, entropy: Array, target_entropy: float) -> tuple[Array, Metrics]:
    """alpha sg(entropy - H*): entropy above its target lowers the temperature (Haarnoja et al., 2018)."""
    loss = temperature * stop_gradient(entropy - target_entropy)
    return loss, {"alpha_loss": loss}


def huber(error: Array, threshold: float = 1.0) -> Array:
    """x^2 / 2 up to the threshold k, and k (|x| - k / 2) beyond it."""
    size = jnp.abs(error)
    return jnp.where(size <= threshold, jnp.square(error) / 2, threshold * (size - threshold / 2))


def distributional_target(batch: Batch, next_returns: Array) -> Array:
    """R + g m z, for each of the next state's N returns z."""
    return stop_gradient(batch.reward[:, None] + (batch.discount * batch.continues)[:, None] * next_returns)


def among_allowed(scores: Array, mask: Array | None) -> Array:
    """Scores [B, actions] with the forbidden ones so low that they never win, and have no probability."""
    return scores if mask is None else jnp.where(mask, scores, -1e30)
