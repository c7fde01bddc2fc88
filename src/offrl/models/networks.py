"""The small network behind most models of the logs, and the compiled program that trains it.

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

from offrl import interrupts
from offrl.nn.compiling import compiled

HIDDEN, SQUARES, BATCH, BLOCK = 64, 16, 128, 250
LEARNING_RATE, WEIGHT_DECAY = 0.015, 0.03

Loss = Literal["gaussian", "squared", "logistic"]


class Weights(NamedTuple):
    """The sum of four paths: linear, quadratic, one hidden layer and two. An ensemble stacks its members.

    Training favours few weights, so a law that a simple path can hold is held by it alone. A quadratic or
    an absolute cost then stays right beyond the logs, where a plain deep network would understate it.
    """

    first: Any
    first_bias: Any
    second: Any
    second_bias: Any
    to_square: Any
    # From here on, the last axis is the outputs'.
    bias: Any
    linear: Any
    quadratic: Any
    shallow: Any
    deep: Any

    def outputs(self, x: Any, activation: Callable[[Any], Any]) -> Any:
        hidden = activation(x @ self.first + self.first_bias)
        deeper = activation(hidden @ self.second + self.second_bias)
        simple = self.bias + x @ self.linear + (x @ self.to_square) ** 2 @ self.quadratic
        return simple + hidden @ self.shallow + deeper @ self.deep

    def map_outputs(self, change: Callable[[Any], Any]) -> Weights:
        return Weights(*self[:5], *map(change, self[5:]))


_PENALTIES = Weights(1, 0, 3, 0, 1, bias=0, linear=1, quadratic=1, shallow=1, deep=3)


class _State(NamedTuple):
    weights: Weights
    moments: Any
    squared_error: Any  # A running mean.


def activation_for(loss: Loss, library: Any) -> Callable[[Any], Any]:
    """SiLU suits smooth dynamics. Rewards and choices have corners, which ReLU keeps."""
    if loss == "gaussian":
        return lambda x: (half := 0.5 * x) * library.tanh(half) + half
    return lambda x: library.maximum(x, 0)


def log_deviation(spread: Any, library: Any) -> Any:
    """From the second half of a Gaussian network's outputs."""
    return 4 * library.tanh(spread / 4)


def train(
    inputs: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    loss: Loss,
    updates: int,
    sparsity: float,
    rng: np.random.Generator,
) -> Weights:
    """Adam with cosine decay on batches drawn from `rows`, with an L1 penalty that follows the error."""
    (_, width), (_, outputs) = inputs.shape, targets.shape
    inputs, targets = _padded(inputs, 16), _padded(targets, 4)
    real, halves = np.arange(targets.shape[1]) < outputs, 2 if loss == "gaussian" else 1
    weights = _initial(width, inputs.shape[1], halves * len(real), rng)
    zeros = jax.tree.map(np.zeros_like, weights)
    state = jax.device_put(_State(weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros), np.float32(0)))

    for block_rates in falling_rates(LEARNING_RATE, updates):
        interrupts.heed()
        batches = rng.choice(rows, (BLOCK, BATCH))
        drawn = inputs.take(batches, axis=0), targets.take(batches, axis=0), block_rates
        jax.block_until_ready(state)  # Or many blocks would be gathered, and wait in memory.
        state = _program(loss)(state, drawn, real.astype(np.float32), np.float32(sparsity))

    # Unused weights decay towards subnormal numbers, on which NumPy is many times slower.
    trained = Weights(*(np.where(np.abs(each) < 1e-7, 0, each) for each in jax.device_get(state.weights)))
    trained = trained._replace(
        **{name: getattr(trained, name)[:width] for name in ("first", "to_square", "linear")}
    )
    return trained.map_outputs(lambda weight: weight[:, np.tile(real, halves)])


def falling_rates(first: float, updates: int) -> np.ndarray:
    """[blocks, BLOCK], on a cosine."""
    angles = np.linspace(0, np.pi / 2, -(-updates // BLOCK) * BLOCK, dtype=np.float32)
    return (first * np.cos(angles) ** 2).reshape(-1, BLOCK)


def _padded(array: np.ndarray, least: int) -> np.ndarray:
    width = max(least, 1 << (array.shape[1] - 1).bit_length())
    return np.pad(array.astype(np.float32, copy=False), [(0, 0), (0, width - array.shape[1])])


def _initial(used: int, inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    hidden = (
        rng.normal(0, used**-0.5, (inputs, HIDDEN)),
        rng.normal(0, 0.5, (1, HIDDEN)),
        rng.normal(0, HIDDEN**-0.5, (HIDDEN, HIDDEN)),
        np.zeros((1, HIDDEN)),
        rng.normal(0, used**-0.5, (inputs, SQUARES)),
    )
    last = (np.zeros((width, outputs)) for width in (1, inputs, SQUARES, HIDDEN, HIDDEN))
    return Weights(*(each.astype(np.float32) for each in (*hidden, *last)))


@cache
def _program(loss: Loss) -> Callable[..., _State]:
    return compiled(partial(_run_block, loss))


def _run_block(
    loss: Loss, state: _State, drawn: tuple[Array, Array, Array], real: Array, sparsity: Array
) -> _State:
    def mean_loss(weights: Weights, x: Array, y: Array) -> tuple[Array, Array]:
        losses, errors = _losses(loss, weights.outputs(x, activation_for(loss, jnp)), y)
        return losses.mean(axis=0) @ real, jnp.square(errors).mean(axis=0) @ real / real.sum()

    def update(state: _State, batch: tuple[Array, Array, Array]) -> tuple[_State, None]:
        x, y, rate = batch
        gradient, squared_error = jax.grad(mean_loss, has_aux=True)(state.weights, x, y)
        squared_error = 0.98 * state.squared_error + 0.02 * squared_error
        pull = sparsity * jnp.sqrt(squared_error)
        gradient = jax.tree.map(
            lambda g, w, penalty: g + penalty * pull * jnp.sign(w), gradient, state.weights, _PENALTIES
        )
        direction, moments = optax.scale_by_adam().update(gradient, state.moments)
        weights = jax.tree.map(
            lambda w, step, penalty: w - rate * (step + bool(penalty) * WEIGHT_DECAY * w),
            *(state.weights, direction, _PENALTIES),
        )
        return _State(weights, moments, squared_error), None

    return jax.lax.scan(update, state, drawn)[0]


def _losses(loss: Loss, outputs: Array, targets: Array) -> tuple[Array, Array]:
    """Each output's loss, and its slope."""
    if loss == "logistic":
        return optax.sigmoid_binary_cross_entropy(outputs, targets), jax.nn.sigmoid(outputs) - targets
    if loss == "squared":
        return jnp.square(outputs - targets) / 2, outputs - targets
    mean, spread = jnp.split(outputs, 2, axis=1)
    deviation = jnp.exp(logarithm := log_deviation(spread, jnp))
    surprise = (mean - targets) / deviation
    # Weighting by the deviation keeps the hard rows from being written off as noise.
    losses = jax.lax.stop_gradient(deviation) * (optax.huber_loss(surprise, delta=10) + logarithm)
    return losses, surprise.clip(-10, 10)
