"""A small clone and critic for each half of the logs. Where the halves agree, the logs have spoken.

Batches are gathered on the host, so the compiled programs do not depend on the number of rows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl import progress
from offrl.losses import among_allowed, expectile_loss
from offrl.machine import side_by_side
from offrl.nn import MLP, Learner, fan_in_uniform, polyak
from offrl.nn.compiling import compiled
from offrl.spec import Discrete, Spec
from offrl.survey.logs import ScaledLogs, width_of

HIDDEN, BATCH, BLOCK, ROWS_AT_ONCE = (64, 64), 256, 100, 4096
RATE, EXPECTILE, TAU = 5e-3, 0.7, 0.05
CLONE_DECAY = 0.03
LEAST_NOISE = 1e-3


class Recipe(NamedTuple):
    """How closely a critic is fitted."""

    updates: int
    decay: float
    unit: float  # Of the values that it learns, in deviations of the reward. A larger one is learnt sooner.


class Clone(eqx.Module):
    body: MLP
    discrete: bool = eqx.field(static=True)

    @staticmethod
    def of(rng: np.random.Generator, spec: Spec) -> Clone:
        body = MLP(rng, (width_of(spec), *HIDDEN, spec.action.width), fan_in_uniform)
        return Clone(body, isinstance(spec.action, Discrete))

    def __call__(self, observation: Array, allowed: Array) -> Array:
        """The usual action, or the chance of each choice."""
        outputs = self.body(observation)
        return jax.nn.softmax(among_allowed(outputs, allowed)) if self.discrete else outputs

    def loss(self, observation: Array, action: Array, allowed: Array) -> Array:
        outputs = self.body(observation)
        if self.discrete:
            return -(action * jax.nn.log_softmax(among_allowed(outputs, allowed))).sum(axis=1).mean()
        return jnp.square(outputs - action).mean()


class Critic(eqx.Module):
    """Q reads an amount as its departure from the clone's. The amount itself would tell it of the state too,
    and be credited with the state's value. It is linear in a one-hot choice, whose values are then its slope.
    """

    q_body: MLP
    v_body: MLP
    discrete: bool = eqx.field(static=True)

    @staticmethod
    def of(rng: np.random.Generator, spec: Spec) -> Critic:
        width, size, discrete = width_of(spec), spec.action.width, isinstance(spec.action, Discrete)
        q_sizes = (width, *HIDDEN, size) if discrete else (width + size, *HIDDEN, 1)
        q_body, v_body = (MLP(rng, sizes, fan_in_uniform) for sizes in (q_sizes, (width, *HIDDEN, 1)))
        return Critic(q_body, v_body, discrete)

    def q(self, observation: Array, action: Array) -> Array:
        if self.discrete:
            return (self.q_body(observation) * action).sum(axis=1)
        return self.q_body(jnp.concatenate([observation, action], axis=1))[:, 0]

    def v(self, observation: Array) -> Array:
        return self.v_body(observation)[:, 0]

    def times(self, factor: float) -> Critic:
        def outputs(critic: Critic) -> list[Array]:
            return jax.tree.leaves([critic.q_body.layers[-1], critic.v_body.layers[-1]])

        return eqx.tree_at(outputs, self, replace_fn=lambda leaf: np.float32(factor) * np.asarray(leaf))


class Reading(NamedTuple):
    usual: np.ndarray  # [rows, actions]: from `unseen_actions`.
    # By the critic of each half:
    slope: np.ndarray  # [2, rows, actions]: of Q at the usual action.
    advantage: np.ndarray  # [2, rows]: Q(s, a) - Q(s, the usual action)
    q: np.ndarray
    value: np.ndarray
    next_value: np.ndarray


class Guide(NamedTuple):
    clones: tuple[Clone, ...]
    critics: tuple[Critic, ...]
    noise: Any  # For each action, the deviation of its departures from the clones.

    @staticmethod
    def unfitted(rng: np.random.Generator, spec: Spec) -> Guide:
        clones, critics = (Clone.of(rng, spec),) * 2, (Critic.of(rng, spec),) * 2
        return Guide(clones, critics, np.ones(spec.action.width, np.float32))

    @staticmethod
    def fit(
        logs: ScaledLogs, clones: tuple[Clone, ...], rewards: np.ndarray, gamma: float, recipe: Recipe
    ) -> Guide:
        departures = logs.actions - unseen_actions(clones, logs)
        actions, discounts = (
            logs.actions if logs.discrete else departures,
            np.float32(gamma) * ~logs.terminals,
        )
        columns = logs.observations, actions, rewards / recipe.unit, discounts, logs.next_observations
        states, drawn = [], []
        for half, rows in enumerate(logs.halves):
            rng = np.random.default_rng([half, 1])
            states.append((Learner.of(critic := Critic.of(rng, logs.spec)), critic))
            drawn.append(rng.choice(rows, _blocks(recipe.updates)))
        fitted = _fit(_critic_step, states, drawn, recipe.decay, *columns)
        critics = tuple(learner.network.times(recipe.unit) for learner, _ in fitted)
        return Guide(clones, critics, np.maximum(departures.std(axis=0), LEAST_NOISE))

    def read(self, logs: ScaledLogs) -> Reading:
        usual = unseen_actions(self.clones, logs)
        origin = 0 if logs.discrete else usual
        columns = logs.observations, logs.actions - origin, usual - origin, logs.next_observations
        halves = side_by_side([partial(_in_chunks, _read, critic, *columns) for critic in self.critics])
        return Reading(usual, *map(np.stack, zip(*halves, strict=True)))


def directions(slope: np.ndarray) -> np.ndarray:
    """g / max(|g|, the median |g|) for each row: a few steep slopes must not drown the rest."""
    size = np.linalg.norm(slope, axis=1, keepdims=True)
    return slope / np.maximum(size, np.median(size) + 1e-20)


def fit_clones(logs: ScaledLogs, weights: np.ndarray, updates: int) -> tuple[Clone, ...]:
    """One on each half. They start alike whatever the weights, so that any difference is the weights' own."""
    learners, drawn = [], []
    for half, rows in enumerate(logs.halves):
        rng = np.random.default_rng([half, 0])
        learners.append(Learner.of(Clone.of(rng, logs.spec)))
        chances = weights[rows] + 1e-30
        drawn.append(rng.choice(rows, _blocks(updates), p=chances / chances.sum()))
    fitted = _fit(_clone_step, learners, drawn, CLONE_DECAY, logs.observations, logs.actions, logs.allowed)
    return tuple(learner.network for learner in fitted)


def unseen_actions(clones: tuple[Clone, ...], logs: ScaledLogs) -> np.ndarray:
    """For each row, the action of the clone that never saw it."""
    actions = np.zeros_like(logs.actions)
    for clone, rows in zip(clones, reversed(logs.halves), strict=True):
        actions[rows] = _in_chunks(Clone.__call__, clone, logs.observations[rows], logs.allowed[rows])
    return actions.clip(-1, 1)


def _clone_step(learner: Learner[Clone], rate: Array, decay: Array, *batch: Array) -> Learner[Clone]:
    return learner.step(lambda clone: (clone.loss(*batch), {}), rate)[0].decayed(decay)


def _critic_step(state: tuple[Learner[Critic], Critic], rate: Array, decay: Array, *batch: Array) -> Any:
    """IQL's two losses, which ask about logged actions alone."""
    (learner, target), (observation, action, reward, discount, next_observation) = state, batch
    q, y = target.q(observation, action), reward + discount * learner.network.v(next_observation)

    def loss(critic: Critic) -> tuple[Array, dict]:
        q_loss = jnp.square(critic.q(observation, action) - y).mean()
        return q_loss + expectile_loss(q - critic.v(observation), EXPECTILE), {}

    learner = learner.step(loss, rate)[0].decayed(decay)
    return learner, polyak(target, learner.network, TAU)


def _read(critic: Critic, observation: Array, taken: Array, usual: Array, next_observation: Array) -> Any:
    slope = jax.grad(lambda action: critic.q(observation, action).sum())(usual)
    q = critic.q(observation, taken)
    return slope, q - critic.q(observation, usual), q, critic.v(observation), critic.v(next_observation)


def _blocks(updates: int) -> tuple[int, int, int]:
    return -(-updates // BLOCK), BLOCK, BATCH


def _fit(
    step: Callable[..., Any], states: list[Any], drawn: list[np.ndarray], decay: float, *columns: np.ndarray
) -> list[Any]:
    """For each half, `drawn` holds the rows of each batch of each block. The rate falls on a cosine."""

    def advanced(state: Any, rows: np.ndarray, rates: np.ndarray) -> Any:
        batches = (column.take(rows, axis=0) for column in columns)
        return jax.block_until_ready(program(state, (rates, decay * rates, *batches)))

    program = _looped(step)
    falling = RATE * np.cos(np.linspace(0, np.pi / 2, len(drawn[0]) * BLOCK, dtype=np.float32)) ** 2
    for rates, *rows in zip(falling.reshape(-1, BLOCK), *drawn, strict=True):  # By blocks, to hear Ctrl-C.
        states = side_by_side([partial(advanced, *each, rates) for each in zip(states, rows, strict=True)])
        progress.done(BLOCK)
    return states


@cache
def _looped(step: Callable[..., Any]) -> Callable[..., Any]:
    return compiled(
        lambda state, block: jax.lax.scan(lambda s, batch: (step(s, *batch), None), state, block)[0]
    )


_program = cache(compiled)


def _in_chunks(function: Callable[..., Any], networks: Any, *columns: np.ndarray) -> Any:
    """Each chunk is padded to one size, which is compiled once."""
    count, answers = len(columns[0]), []
    for start in range(0, count, ROWS_AT_ONCE):
        rows = np.arange(start, start + ROWS_AT_ONCE)
        chunk = (column.take(rows, axis=0, mode="clip") for column in columns)
        answers.append(jax.device_get(_program(function)(networks, *chunk)))
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[:count], *answers)
