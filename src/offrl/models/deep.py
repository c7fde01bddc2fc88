"""A larger ensemble, for systems that the small networks cannot follow, such as those with contacts."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from offrl import progress
from offrl.machine import side_by_side, usable_cores
from offrl.models.networks import BLOCK, activation_for, falling_rates, log_deviation
from offrl.models.regression import SCORED_ROWS, Ensemble, standardisation
from offrl.nn.compiling import compiled

WIDTH, RESIDUAL_LAYERS, BATCH = 160, 2, 256
LEARNING_RATE, WEIGHT_DECAY = 0.003, 0.01
CORNER = 0.1  # Of the Huber loss, in deviations. Larger errors, as at contacts, would drown the rest.
USUAL_ERROR = 0.1  # The size of error that the second head starts from.
MOST_PASSES, FEWEST_UPDATES = 80, 1000


class DeepWeights(NamedTuple):
    """Residual layers beside a linear path. The outputs are the means, and then the sizes of their errors."""

    first: Any
    first_bias: Any
    layers: tuple[tuple[Any, Any], ...]
    last: Any
    linear: Any
    bias: Any

    def outputs(self, x: Any, activation: Callable[[Any], Any]) -> Any:
        hidden = activation(x @ self.first + self.first_bias)
        for weight, bias in self.layers:
            hidden = hidden + activation(hidden @ weight + bias)
        return hidden @ self.last + x @ self.linear + self.bias


def fit_deep_ensemble(
    inputs: np.ndarray,
    targets: np.ndarray,
    learnt: np.ndarray,
    members: int,
    updates: int,
    rng: np.random.Generator,
) -> Ensemble:
    """Every member sees the rows marked `learnt`, so the others can test them all."""
    (mean, inverse), level = standardisation(inputs), targets.mean(axis=0, dtype=float)
    scale = targets.std(axis=0, dtype=float) + 1e-20
    x, y = (inputs - mean) * inverse, ((targets - level) / scale).astype(np.float32)
    rows = np.flatnonzero(learnt)
    fits = [_Fitting(x, y, rows, each) for each in rng.spawn(members)]
    blocks = falling_rates(LEARNING_RATE, _updates(updates, len(rows)))
    with progress.phase("modelling", len(blocks)):
        for rates in blocks:
            side_by_side([partial(each.advance, rates) for each in fits])
            progress.done(1)
    weights = jax.tree.map(lambda *each: np.stack(each), *(fit.weights for fit in fits))

    tested = rng.permutation(np.flatnonzero(~learnt))[:SCORED_ROWS]
    answers = weights.outputs(x[tested], activation_for("gaussian", np))[0, :, : len(scale)]
    error = float(np.log(np.abs(answers - y[tested]).mean(axis=0) + 1e-6).mean())
    stretch, shift = np.array([[*scale, *np.ones_like(scale)], [*level, *0 * level]], np.float32)
    weights = weights._replace(
        last=weights.last * stretch, linear=weights.linear * stretch, bias=weights.bias * stretch + shift
    )
    return Ensemble(mean, inverse, weights, "gaussian", error)


def fitting_seconds(rows: int, inputs: int, outputs: int, members: int, updates: int) -> float:
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((BATCH, width), np.float32) for width in (inputs, outputs))
    probe, rates = _Fitting(x, y, np.arange(BATCH), rng), falling_rates(LEARNING_RATE, BLOCK)[0]
    seconds = min(timeit.repeat(lambda: probe.advance(rates), repeat=3, number=1))
    return seconds * _updates(updates, rows) / BLOCK * members / min(members, usable_cores())


def _updates(asked: int, rows: int) -> int:
    return max(FEWEST_UPDATES, min(asked, MOST_PASSES * rows // BATCH))


class _Fitting:
    def __init__(self, x: np.ndarray, y: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.x, self.y, self.rows, self.rng = x, y, rows, rng
        self.weights = _initial(x.shape[1], 2 * y.shape[1], rng)
        zeros = jax.tree.map(np.zeros_like, self.weights)
        self.moments, self.program = optax.ScaleByAdamState(np.int32(0), zeros, zeros), _program()

    def advance(self, rates: np.ndarray) -> None:
        batches = self.rng.choice(self.rows, (BLOCK, BATCH))
        drawn = self.x.take(batches, axis=0), self.y.take(batches, axis=0), rates
        self.weights, self.moments = jax.device_get(self.program((self.weights, self.moments), drawn))


def _initial(inputs: int, outputs: int, rng: np.random.Generator) -> DeepWeights:
    layers = [
        (rng.normal(0, 0.5 * WIDTH**-0.5, (WIDTH, WIDTH)), np.zeros((1, WIDTH)))
        for _ in range(RESIDUAL_LAYERS)
    ]
    first = rng.normal(0, inputs**-0.5, (inputs, WIDTH)), rng.normal(0, 0.5, (1, WIDTH))
    last = (np.zeros((width, outputs)) for width in (WIDTH, inputs, 1))
    return jax.tree.map(np.float32, DeepWeights(*first, tuple(layers), *last))


def _loss(weights: DeepWeights, x: Array, y: Array) -> Array:
    mean, spread = jnp.split(weights.outputs(x, activation_for("gaussian", jnp)), 2, axis=1)
    size = log_deviation(spread, jnp) + jnp.log(USUAL_ERROR)
    laplace = size + jax.lax.stop_gradient(jnp.abs(mean - y)) / jnp.exp(size)
    return (optax.huber_loss(mean, y, delta=CORNER) / CORNER + 0.02 * laplace).mean()


@cache
def _program() -> Callable[..., Any]:
    def update(state: tuple[DeepWeights, Any], batch: tuple[Array, Array, Array]) -> tuple[Any, None]:
        (weights, moments), (x, y, rate) = state, batch
        direction, moments = optax.scale_by_adam().update(jax.grad(_loss)(weights, x, y), moments)
        weights = jax.tree.map(lambda w, step: w - rate * (step + WEIGHT_DECAY * w), weights, direction)
        return (weights, moments), None

    return compiled(lambda state, drawn: jax.lax.scan(update, state, drawn)[0])
