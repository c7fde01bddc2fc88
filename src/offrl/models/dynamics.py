"""The ensemble of Gaussians that MOPO and MOBILE learn in: Chua et al., "Deep Reinforcement Learning in a
Handful of Trials using Probabilistic Dynamics Models" (arXiv 1805.12114).

Departures: one more output says whether the episode ends. Targets are standardised, and their held-out
errors have a geometric mean, so that no large or noisy column picks the elites and ends the fitting. Whole
episodes are held out, since neighbouring steps give each other away.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from offrl import progress
from offrl.nn.compiling import compiled

BATCH, BLOCK = 256, 50
RATE, FALLING_RATE = 1e-3, 4e-3  # A rate that falls to nothing can start higher.
DECAYS = (2.5e-5, 5e-5, 7.5e-5, 7.5e-5, 1e-4)  # From the first layer to the last.
PATIENCE, PROGRESS = 5, 0.01  # Epochs in which some member must beat its record, and by what share.
USUAL_EPOCHS = 50  # A guess, for the progress bar alone.
HELD_OUT, SCORED_ROWS = 0.1, 5000
FARTHEST = 10  # A state this many logged ranges from their middle comes from a rollout that has blown up.


class Experience(NamedTuple):
    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray
    terminal: np.ndarray
    last: np.ndarray  # Of a stretch that is held out as a whole, or not at all.


class Forecast(NamedTuple):
    """Each array starts with the axes [members, B]."""

    next_mean: Array
    reward_mean: Array
    deviation: Array  # Of the next observation, and last of the reward.
    end_chance: Array

    def step(self, key: Array, elites: int) -> tuple[Array, Array, Array]:
        """The next observation, the reward and whether that ends the episode, by any elite for each row."""
        member_key, noise_key, end_key = jax.random.split(key, 3)
        rows = self.reward_mean.shape[1]
        member = jax.random.randint(member_key, (rows,), 0, elites)
        own = Forecast(*(each[member, jnp.arange(rows)] for each in self))
        noise = own.deviation * jax.random.normal(noise_key, own.deviation.shape)
        ended = jax.random.bernoulli(end_key, own.end_chance)
        return own.next_mean + noise[:, :-1], own.reward_mean + noise[:, -1], ended


class Members(NamedTuple):
    layers: tuple[tuple[Any, Any], ...]  # Weights and biases, with the members on the first axis.
    highest: Any  # The bounds of the log-variance, which all members share.
    lowest: Any

    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        """Means and log-variances of the standardised targets, and the logit of an end."""
        for weight, bias in self.layers[:-1]:
            x = jax.nn.swish(x @ weight + bias)
        outputs = x @ self.layers[-1][0] + self.layers[-1][1]
        mean, log_variance = jnp.split(outputs[..., :-1], 2, axis=-1)
        log_variance = self.highest - jax.nn.softplus(self.highest - log_variance)
        return mean, self.lowest + jax.nn.softplus(log_variance - self.lowest), outputs[..., -1]

    def ending_at(self, rate: float) -> Members:
        """With the end's output started at its logged rate, so that logs without one never imagine it."""
        weight, bias = self.layers[-1]
        logit = np.log((rate + 1e-9) / (1 + 1e-9 - rate))
        return self._replace(layers=(*self.layers[:-1], (weight, bias.at[..., -1].set(logit))))

    def only(self, members: Any) -> Members:
        return self._replace(layers=jax.tree.map(lambda leaf: leaf[members], self.layers))


class Scale(NamedTuple):
    middle: Any
    size: Any

    @staticmethod
    def standard(values: np.ndarray) -> Scale:
        deviation = values.std(axis=0, dtype=float) * (np.ptp(values, axis=0) > 0)
        return Scale(values.mean(axis=0, dtype=float).astype(np.float32), deviation.astype(np.float32))

    def __call__(self, values: Any) -> Any:
        """A constant becomes 0."""
        return (values - self.middle) * (self.size > 0) / (self.size + (self.size == 0))


class Dynamics(NamedTuple):
    members: Members  # The best first.
    errors: Any  # Each one's squared error on held-out episodes, in standardised units.
    inputs: Scale
    targets: Scale
    extent: Scale  # The middle and the range of the logged observations.
    least_reward: Any

    @staticmethod
    def unfitted(
        rng: np.random.Generator, features: int, actions: int, hidden: Sequence[int], members: int
    ) -> Dynamics:
        targets = features + 1
        layers = tuple(
            (rng.normal(0, 0.5 / inputs**0.5, (members, inputs, outputs)), np.zeros((members, 1, outputs)))
            for inputs, outputs in itertools.pairwise((features + actions, *hidden, 2 * targets + 1))
        )
        scales = [Scale(np.zeros(width), np.ones(width)) for width in (features + actions, targets, features)]
        networks = Members(layers, np.full(targets, 0.5), np.full(targets, -10.0))
        model = Dynamics(networks, np.zeros(members), scales[0], scales[1], scales[2], 0.0)
        return jax.tree.map(lambda leaf: jax.device_put(np.asarray(leaf, np.float32)), model)

    def __call__(self, observation: Array, action: Array, members: int) -> Forecast:
        x = self.inputs(jnp.concatenate([observation, action], axis=-1))
        mean, log_variance, end_logit = self.members.only(slice(members))(x)
        mean = self.targets.middle + self.targets.size * mean
        deviation = self.targets.size * jnp.exp(log_variance / 2)
        return Forecast(observation + mean[..., :-1], mean[..., -1], deviation, jax.nn.sigmoid(end_logit))

    def is_plausible(self, observation: Array) -> Array:
        """False for NaN too."""
        return (jnp.abs(self.extent(observation)) <= FARTHEST).all(axis=-1)

    def fitted_to(self, logs: Experience, updates: int | None) -> Dynamics:
        x = np.hstack([logs.observation, logs.action], dtype=np.float32)
        y = np.column_stack([logs.next_observation - logs.observation, logs.reward]).astype(np.float32)
        inputs, targets = Scale.standard(x), Scale.standard(y)
        low, high = logs.observation.min(axis=0), logs.observation.max(axis=0)
        start = self.members.ending_at(logs.terminal.mean())
        table = np.column_stack([inputs(x), targets(y), logs.terminal]).astype(np.float32)
        with progress.phase("modelling", updates or USUAL_EPOCHS * len(table) / BATCH):
            members, errors = _fit(start, table, logs.last, updates)
        order, extent = np.argsort(errors), Scale((low + high) / 2, high - low)
        fitted = Dynamics(members.only(order), errors[order], inputs, targets, extent, y[:, -1].min())
        return jax.device_put(fitted)


def split_by_episode(last: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and those to score on. A single row is both."""
    episode = np.cumsum(last) - last
    held = np.isin(episode, rng.permutation(episode[-1] + 1)[: max(1, round(HELD_OUT * episode[-1]))])
    return np.flatnonzero(held if held.all() else ~held), rng.permutation(np.flatnonzero(held))[:SCORED_ROWS]


def model_loss(members: Members, rows: Array) -> Array:
    """sum_k (E[(mu - x)^2 exp(-v) + v] + the end's cross-entropy) + 0.01 sum(hi - lo) + sum w |W|^2 / 2."""
    x, wanted, ended = _columns(members, rows)
    mean, log_variance, end_logit = members(x)
    surprise = (jnp.square(mean - wanted) * jnp.exp(-log_variance) + log_variance).mean(axis=(1, 2))
    ending = optax.sigmoid_binary_cross_entropy(end_logit, ended).mean(axis=1)
    depths = np.linspace(0, len(DECAYS) - 1, len(members.layers))
    decays = np.interp(depths, range(len(DECAYS)), DECAYS)
    decay = sum(
        w * jnp.square(weight).sum() / 2 for w, (weight, _) in zip(decays, members.layers, strict=True)
    )
    return (surprise + ending).sum() + 0.01 * (members.highest - members.lowest).sum() + decay


def _fit(members: Members, table: np.ndarray, last: np.ndarray, limit: int | None) -> tuple[Members, Any]:
    """Each member at its best epoch, and its held-out error then."""
    rng, count = np.random.default_rng(0), len(members.layers[0][0])
    learnt, scored = split_by_episode(last, rng)
    resampled = rng.choice(learnt, (count, len(learnt)))  # Each member's own bootstrap.
    blocks = -(-len(learnt) // (BLOCK * BATCH))
    train, score = _programs()
    best, records = jax.device_get(members), np.full(count, np.inf, np.float32)
    state = jax.device_put((members, optax.scale_by_adam().init(best)))
    step = stale = 0
    while (step < limit) if limit else (stale < PATIENCE):
        epoch = rng.permuted(resampled, axis=1).take(range(blocks * BLOCK * BATCH), axis=1, mode="wrap")
        for rows in epoch.reshape(count, blocks, BLOCK, BATCH).transpose(1, 2, 0, 3):
            if step < (limit or np.inf):
                rate = FALLING_RATE * np.cos(np.pi / 2 * step / limit) ** 2 if limit else RATE
                state = jax.block_until_ready(train(state, table[rows], np.float32(rate)))
                step += BLOCK
                progress.done(BLOCK)
        now, errors = jax.device_get((state[0], score(state[0], table[scored])))
        better = errors < (1 - PROGRESS) * records
        layers = jax.tree.map(lambda *both: np.where(better[:, None, None], *both), now.layers, best.layers)  # noqa: B023
        best, records = now._replace(layers=layers), np.where(better, errors, records)
        stale = 0 if better.any() else stale + 1
    return best, records


def _columns(members: Members, rows: Array) -> tuple[Array, Array, Array]:
    inputs = members.layers[0][0].shape[1]
    return rows[..., :inputs], rows[..., inputs:-1], rows[..., -1]


@cache
def _programs() -> tuple[Callable[..., Any], Callable[..., Any]]:
    def train(state: tuple[Members, Any], batches: Array, rate: Array) -> tuple[Members, Any]:
        def update(state: tuple[Members, Any], rows: Array) -> tuple[Any, None]:
            members, moments = state
            direction, moments = optax.scale_by_adam().update(jax.grad(model_loss)(members, rows), moments)
            return (jax.tree.map(lambda leaf, step: leaf - rate * step, members, direction), moments), None

        return jax.lax.scan(update, state, batches)[0]

    def score(members: Members, rows: Array) -> Array:
        x, wanted, ended = _columns(members, rows)
        mean, _, end_logit = members(x)
        end_error = (jax.nn.sigmoid(end_logit) - ended)[..., None]
        errors = jnp.square(jnp.concatenate([mean - wanted, end_error], axis=-1)).mean(axis=1)
        return jnp.exp(jnp.log(errors + 1e-5).mean(axis=1))

    return compiled(train), compiled(score)
