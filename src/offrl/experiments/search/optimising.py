"""Improve a policy by following the slope of its return through a learned simulator.

Each episode is run by every member, with the same luck. The policy is paid their mean return less their
deviation, and is charged for leaving what the logs show. So it gains little where the models guess.
It acts through its own rules, and is charged for nearing a limit of `keep` until it does so less than the
logs.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from offrl import interrupts
from offrl.assessment.episodes import Window
from offrl.assessment.frames import observations_of
from offrl.assessment.simulator import Luck, Simulator
from offrl.models.arrays import library_of, operate
from offrl.nn.compiling import compiled
from offrl.policy import Policy
from offrl.policy.network import Linear
from offrl.policy.rules import Actuators
from offrl.runs import TrialFolder, load_policy, trials_in
from offrl.spec import Observations
from offrl.storage import writing
from offrl.training.checkpoint import Checkpoint

UPDATES, WARM_UP, LEARNING_RATE = 400, 20, 0.006
ROLLOUT, LONG_ROLLOUT, BATCH_STEPS, MOST_EPISODES = 100, 200, 1000, 256
USUAL = 0.99  # States further from the centre of the logs than this share of theirs are charged.
CHARGE = 3.0  # For the squared excess, in deviations of the reward.
ACTION_CHARGE = 4.0  # How much more an excess in the actions counts, whose logged range is 2.
WELL_WITHIN = 0.8  # With no rule stated, a move beyond this share of the largest logged is such an excess.
WEAR = 0.02  # For the largest allowed move, or a sensor's noise would be passed on for next to no gain.
FEWER_BREACHES = 0.3  # The share of the logs' nearness to a limit that is aimed at.
NO_BREACHES = 1e-4
PRICES = 1e-3, 30.0  # The range of the charge for nearing a limit,
PRICE_RATE = 0.06  # and how far an update moves its logarithm.
WHITENING_FLOOR = 0.03
USUAL_WIDTH = 16  # Wider layers take smaller steps, in proportion to the root of their width.

Layers = list[tuple[Any, Any]]


def optimise(
    policy: Policy,
    simulator: Simulator,
    rng: np.random.Generator,
    seconds: float = np.inf,
    caution: float = 1.0,
) -> Policy:
    """`policy` is a plain network for a vector of actions. With no `caution` it exploits the models."""
    problem = _Problem(policy, simulator, caution)
    changes = jax.tree.map(np.zeros_like, problem.start)
    prices = np.full(len(problem.limits), 0.1, np.float32)
    optimiser = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))

    @compiled
    def update(changes: Layers, moments: Any, prices: Array, window: Window, luck: Luck, rate: Array) -> Any:
        gradient, nearness = jax.grad(problem.loss, has_aux=True)(changes, prices, window, luck)
        direction, moments = optimiser.update(jax.tree.map(jnp.nan_to_num, gradient), moments)
        prices = (prices * jnp.exp(PRICE_RATE * (nearness / problem.allowed - 1).clip(max=3))).clip(*PRICES)
        return jax.tree.map(lambda each, step: each - rate * step, changes, direction), moments, prices

    moments = optimiser.init(changes)
    for rate in _rates(seconds):
        interrupts.heed()
        changes, moments, prices = jax.block_until_ready(
            update(changes, moments, prices, *problem.draw(rng), np.float32(rate))
        )
    return problem.changed(jax.device_get(changes))


def _rates(seconds: float) -> Iterator[float]:
    """They fall with the share of the updates that is spent, or of the time if that is more.

    The first update compiles, and is not counted. So where time is ample, the clock changes nothing.
    """
    deadline = time.monotonic() + seconds
    yield LEARNING_RATE / WARM_UP
    started = time.monotonic()
    for done in range(1, UPDATES):
        if (now := time.monotonic()) >= deadline:
            return
        spent = max(done / UPDATES, (now - started) / (deadline - started))
        yield LEARNING_RATE * min(1, (done + 1) / WARM_UP) * np.cos(spent * np.pi / 2) ** 2


class _Problem:
    def __init__(self, policy: Policy, simulator: Simulator, caution: float) -> None:
        self.policy, self.rules = policy, policy.spec.rules
        self.simulator, self.episodes, self.caution = simulator, simulator.episodes, caution
        self.start = [(each.weight, each.bias) for each in policy.network.layers if isinstance(each, Linear)]
        episodes = self.episodes
        self.moments = max(simulator.moments, policy.spec.history)
        # A piece of a series has no real end, and a short view would use up whatever refills slowly.
        self.horizon = np.inf if episodes.is_series else episodes.horizon
        is_slow = episodes.is_series or simulator.lags > ROLLOUT / 5
        self.steps = int(min(self.horizon, LONG_ROLLOUT if is_slow else ROLLOUT))
        self.unit = max(float(episodes.data.rewards.std()), episodes.deviation / episodes.horizon)

        rows = np.arange(0, len(episodes.data), 1 + len(episodes.data) // 20_000)
        # A history's readings are nearly alike, and a controller needs their differences.
        self.whiten = _whitening(policy.inputs(*self._seen(episodes.window(rows, self.moments))))
        states = episodes.columns.features(episodes.frames[rows])
        self.to_sphere = _whitening(states)
        self.usual = np.quantile(np.linalg.norm(states @ self.to_sphere, axis=-1), USUAL)

        self.limits = [each.excess(episodes.frames, episodes.following) for each in episodes.conditions]
        latest = episodes.following[episodes.eras[episodes.episode] == episodes.eras.max()]
        logged = [_nearness(limit(latest, np)).mean() for limit in self.limits]
        self.allowed = FEWER_BREACHES * np.array(logged, np.float32) + NO_BREACHES
        most = np.array([each or np.inf for each in self.rules.max_move or [None] * policy.spec.action.size])
        self.allowed_move = np.where(episodes.chosen, np.inf, most[episodes.owners] / episodes.units)
        largest = np.abs(episodes.actions - episodes.logged_actuators.previous).max(axis=0)
        exempt = np.isfinite(self.allowed_move) | episodes.chosen | (episodes.horizon == 1)
        self.usual_move = np.where(exempt, 2, WELL_WITHIN * largest)

    def changed(self, changes: Layers) -> Policy:
        (first, bias), *later = changes
        scaled = [
            (self.whiten @ first, bias),
            *((each * (USUAL_WIDTH / len(each)) ** 0.5, bias) for each, bias in later),
        ]
        network = self.policy.network
        tuned = iter(jax.tree.map(lambda start, change: start + change, self.start, scaled))
        layers = tuple(Linear(*next(tuned)) if isinstance(each, Linear) else each for each in network.layers)
        return replace(self.policy, network=replace(network, layers=layers))

    def draw(self, rng: np.random.Generator) -> tuple[Window, Luck]:
        """Half of the rollouts start where an episode did. All borrow their luck, to keep it new."""
        episodes, lags, members = self.episodes, self.simulator.lags, self.simulator.members
        count, lenders = (
            min(MOST_EPISODES, max(8, BATCH_STEPS // self.steps)),
            np.flatnonzero(episodes.step >= lags),
        )
        starts = np.where(
            np.arange(count) % 2, rng.choice(lenders, count), rng.choice(episodes.starts, count)
        )
        ahead, borrowed = np.arange(self.steps)[:, None], rng.choice(lenders, (self.steps, count))
        step = episodes.step[starts] + ahead
        own = np.where(step < episodes.lengths[episodes.episode[starts]], starts + ahead, borrowed)
        rows = (
            np.repeat(each[:, None], members, axis=1) for each in (np.where(step < lags, own, borrowed), own)
        )
        window = episodes.window(np.tile(starts, (members, 1)), self.moments)
        pushes = episodes.pushes(starts, rng) * _pushed(count)[:, None]
        frames = episodes.columns.moved(window.frames, pushes[:, None], rng)
        return window._replace(frames=frames), self.simulator.luck(*rows)

    def loss(self, changes: Layers, prices: Array, window: Window, luck: Luck) -> tuple[Array, Array]:
        """And how near it comes to each limit."""
        policy = self.changed(changes)

        def step(carried: tuple[Window, Array], luck: Luck) -> tuple[tuple[Window, Array], tuple[Array, ...]]:
            window, alive = carried
            action, alive = self._act(policy, window), alive * (window.step < self.horizon)
            outcome = self.simulator.smooth_step(window, action, luck)
            past = jnp.array([limit(outcome.frame, jnp) for limit in self.limits]).reshape(-1, *alive.shape)
            paid = outcome.reward / self.unit, self._excess(outcome.frame, action, window.previous)
            near = jax.nn.softplus(past), _nearness(past)
            return (window.then(action, outcome.frame), alive * (1 - outcome.stops)), tuple(
                alive * each for each in (*paid, *near)
            )

        rewards, excess, past, nearness = jax.lax.scan(step, (window, jnp.ones(window.step.shape)), luck)[1]
        returns = rewards.mean(axis=0)
        disagreement = jnp.sqrt(returns.var(axis=0) + 1e-8).mean()
        charges = self.caution * (disagreement + CHARGE * excess.mean()) + prices @ past.mean(axis=(0, 2, 3))
        return charges - returns.mean(), nearness[..., ~_pushed(returns.shape[1])].mean(axis=(0, 2, 3))

    def _excess(self, frame: Any, action: Array, previous: Any) -> Array:
        states = self.episodes.columns.features(frame) @ self.to_sphere
        far = jnp.sqrt(jnp.square(states).sum(axis=-1) + 1e-8) - self.usual
        beyond = jax.nn.relu(jnp.abs(action) - 1) + jax.nn.relu(jnp.abs(action - previous) - self.usual_move)
        wear = WEAR / CHARGE * jnp.square((action - previous) / self.allowed_move).sum(axis=-1)
        return wear + jnp.square(far.clip(0)) + jnp.square(ACTION_CHARGE * beyond).sum(axis=-1)

    def _seen(self, window: Window) -> tuple[Observations, Actuators | None]:
        frames = window.frames.reshape(-1, *window.frames.shape[-2:])
        return observations_of(self.policy.spec, frames), self.episodes.actuators(
            window
        ) if self.rules.on_actions else None

    def _act(self, policy: Policy, window: Window) -> Any:
        """A choice has no slope, so it borrows its chance's, or while it rests the last step's."""
        episodes, (observations, actuators) = self.episodes, self._seen(window)
        inputs = policy.inputs(observations, actuators, operate)
        coded = policy.network.greedy(inputs, None, operate)
        action = episodes.code(policy.applied(coded, observations, actuators, operate)).reshape(
            window.previous.shape
        )
        if not episodes.chosen.any():
            return action
        chance = policy.network.greedy(jax.lax.stop_gradient(inputs), None, operate).reshape(action.shape)
        rests = window.held < np.array(self.rules.min_dwell or [1] * policy.spec.action.size)[episodes.owners]
        stand_in = jnp.where(rests, window.previous, chance)
        return action + episodes.chosen * (stand_in - jax.lax.stop_gradient(stand_in))


def _pushed(count: int) -> np.ndarray:
    """The rollouts that start further out, so that it learns to return."""
    return np.arange(count) % 4 == 1


def _nearness(excess: Any) -> Any:
    """A breach, blurred over a step's usual change."""
    return (1 + library_of(excess).tanh(excess / 2)) / 2


def _whitening(values: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values.T)))
    return (axes / np.sqrt(variances.clip(0) + WHITENING_FLOOR)).astype(np.float32)


def save_beside(policy: Policy, name: str, parent: Path, folder: Path) -> Policy:
    """As a trial like the one that it came from. If their networks are alike, fine-tuning starts from it."""
    (trial,), own = trials_in(parent), TrialFolder(folder)
    saved, network = Checkpoint.load(trial.checkpoint), policy.network
    state = dict(saved.state)
    for index, layer in enumerate(
        each for each in network.layers if isinstance(each, Linear) and network.can_be_adopted
    ):
        for part in "weight", "bias":
            key = f"actor/network/body/layers/{index}/{part}"
            state[key] = getattr(layer, part).reshape(saved.state[key].shape)
    with writing(folder):
        folder.mkdir(exist_ok=True)
    replace(saved, state=state).save(own.checkpoint)
    replace(policy, about={**policy.about, "label": name}).save(own.policy, force=True)
    return load_policy(own.policy)
