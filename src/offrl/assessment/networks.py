"""The one small network behind every model of the logs, and the compiled program that trains it.

Batches are gathered on the host and widths are padded, so the program depends neither on the number of rows
nor on the exact number of columns, and is compiled once for most logs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from offrl.training.loop import compiled

HIDDEN, BATCH, BLOCK = 64, 128, 250
LEARNING_RATE = 0.01

Loss = Literal["gaussian", "squared", "logistic"]


class Weights(NamedTuple):
    """Two hidden layers beside a linear path. An ensemble stacks its members on a first axis."""

    first: Any
    first_bias: Any
    second: Any
    second_bias: Any
    last: Any
    last_bias: Any
    linear: Any

    def outputs(self, x: Any, activation: Callable[[Any], Any]) -> Any:
        hidden = activation(activation(x @ self.first + self.first_bias) @ self.second + self.second_bias)
        return hidden @ self.last + self.last_bias + x @ self.linear


def activation_for(loss: Loss, library: Any) -> Callable[[Any], Any]:
    """SiLU suits smooth dynamics. Rewards and choices have corners, which ReLU keeps."""
    if loss == "gaussian":
        return lambda x: (half := 0.5 * x) * library.tanh(half) + half
    return lambda x: library.maximum(x, 0)


def train(
    inputs: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    loss: Loss,
    updates: int,
    decay: float,
    rng: np.random.Generator,
) -> Weights:
    """Adam with cosine decay and decoupled weight decay, on batches drawn from `rows`."""
    (_, width), (_, outputs) = inputs.shape, targets.shape
    inputs, targets = _padded(inputs, 16), _padded(targets, 4)
    real = (np.arange(targets.shape[1]) < outputs).astype(np.float32) / outputs
    weights = _initial(width, inputs.shape[1], targets.shape[1] * (2 if loss == "gaussian" else 1), rng)
    zeros = jax.tree.map(np.zeros_like, weights)
    state = jax.device_put((weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros)))

    blocks = -(-updates // BLOCK)
    rates = LEARNING_RATE * np.cos(np.linspace(0, np.pi / 2, blocks * BLOCK, dtype=np.float32)) ** 2
    for block_rates in rates.reshape(blocks, BLOCK):
        batches = rng.choice(rows, (BLOCK, BATCH))
        drawn = inputs.take(batches, axis=0), targets.take(batches, axis=0), block_rates
        state = _program(loss)(state, drawn, real, np.float32(decay))

    # Unused weights decay towards subnormal numbers, on which NumPy is many times slower.
    trained = jax.tree.map(lambda weight: np.where(np.abs(np.asarray(weight)) < 1e-7, 0, weight), state[0])
    return trained._replace(
        first=trained.first[:width],
        last=trained.last[:, :outputs],
        last_bias=trained.last_bias[:, :outputs],
        linear=trained.linear[:width, :outputs],
    )


def _padded(array: np.ndarray, least: int) -> np.ndarray:
    width = max(least, 1 << (array.shape[1] - 1).bit_length())
    return np.pad(array.astype(np.float32, copy=False), [(0, 0), (0, width - array.shape[1])])


def _initial(used: int, inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    weights = Weights(
        first=rng.normal(0, used**-0.5, (inputs, HIDDEN)),
        first_bias=rng.normal(0, 0.5, (1, HIDDEN)),
        second=rng.normal(0, HIDDEN**-0.5, (HIDDEN, HIDDEN)),
        second_bias=np.zeros((1, HIDDEN)),
        last=np.zeros((HIDDEN, outputs)),
        last_bias=np.zeros((1, outputs)),
        linear=np.zeros((inputs, outputs)),
    )
    return Weights(*(each.astype(np.float32) for each in weights))


@cache
def _program(loss: Loss) -> Callable[..., Any]:
    return compiled(partial(_run_block, loss))


_DECAYS = Weights(first=1, first_bias=0, second=1, second_bias=0, last=1, last_bias=0, linear=0)


def _run_block(loss: Loss, state: Any, drawn: tuple[Array, Array, Array], real: Array, decay: Array) -> Any:
    def mean_loss(weights: Weights, x: Array, y: Array) -> Array:
        return _losses(loss, weights.outputs(x, activation_for(loss, jnp)), y).mean(axis=0) @ real

    def update(state: Any, batch: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (weights, moments), (x, y, rate) = state, batch
        gradient = jax.grad(mean_loss)(weights, x, y)
        gradient, _ = optax.clip_by_global_norm(1.0).update(gradient, optax.EmptyState())
        direction, moments = optax.scale_by_adam().update(gradient, moments)
        weights = jax.tree.map(
            lambda weight, step, decays: weight - rate * (step + decays * decay * weight),
            *(weights, direction, _DECAYS),
        )
        return (weights, moments), None

    return jax.lax.scan(update, state, drawn)[0]


def _losses(loss: Loss, outputs: Array, targets: Array) -> Array:
    if loss == "logistic":
        return optax.sigmoid_binary_cross_entropy(outputs, targets)
    if loss == "squared":
        return jnp.square(outputs - targets)
    mean, spread = jnp.split(outputs, 2, axis=1)
    log_deviation = 4 * jnp.tanh(spread / 4)
    deviation = jnp.exp(log_deviation)
    # Weighting by the deviation keeps the hard rows from being written off as noise.
    return jax.lax.stop_gradient(deviation) * (0.5 * jnp.square((mean - targets) / deviation) + log_deviation)
