"""CQL for continuous actions: Kumar et al., "Conservative Q-Learning for Offline Reinforcement Learning"
(arXiv 2006.04779), in the form of JaxCQL and CORL.

SAC (`soft.py`) without entropy in its backup, and with a penalty that lowers the values of sampled actions
against that of the logged one. All gradients of an update are taken at the old parameters.

Departures: `soft.py`'s cloning term.
Outside the benchmarks' presets, observations and rewards are standardised.
"""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from offrl.algorithms import pace
from offrl.algorithms.in_sample import UNSCALED
from offrl.algorithms.soft import Soft
from offrl.algorithms.tuning import Choices, SurveyedLogs
from offrl.batch import Batch, Clock, Metrics
from offrl.losses import td_target
from offrl.nn import MLP, Critics, Learner, Normal, QFunctions, SquashedActor
from offrl.nn.critics import regression_loss, values_of_each
from offrl.nn.initialisers import fan_in_uniform, orthogonal, small_orthogonal
from offrl.nn.layers import Linear, as_parameter
from offrl.options.fields import setting
from offrl.policy import network as stored
from offrl.spec import Spec

LARGEST_MULTIPLIER = 1e6
ACTOR_INITS = {"uniform": (fan_in_uniform, fan_in_uniform), "orthogonal": (orthogonal, small_orthogonal)}
ANTMAZE = {  # Its rewards become 10 r - 5.
    **UNSCALED,
    "reward_shift": -0.5,
    "reward_scale": 10.0,
    "gap": 0.8,
    "backup_samples": 10,
}


class Actor(SquashedActor):
    """log sigma = clip(k h(s) + o, -20, 2), where the two numbers k and o are learnt."""

    gain: Array
    offset: Array

    def unclipped_log_std(self, hidden: Array) -> Array:
        return self.gain * self.spread(hidden) + self.offset

    def adopt(self, body: MLP, log_std: np.ndarray) -> Self:
        return eqx.tree_at(lambda actor: actor.offset, super().adopt(body, log_std), as_parameter(0))

    def export(self) -> stored.Network:
        spread, gain, offset = self.spread.export(), np.array(self.gain), np.array(self.offset)
        log_std = stored.Linear(gain * spread.weight, gain * spread.bias + offset)
        return stored.Network(self.body.export(), "squashed", log_std)


class State(NamedTuple):
    actor: Learner[Actor]
    critics: Critics
    log_temperature: Learner[Array]
    log_multiplier: Learner[Array]  # l_c. It moves only where there is a `gap`.


def proposals(policy: Normal, next_policy: Normal, count: int, key: Array) -> tuple[Array, Array]:
    """Actions b [3 count, B, d] and their log-densities: uniform, from pi(.|s), and from pi(.|s')."""
    uniform_key, normal_key = jax.random.split(key)
    shape = (count, *policy.mean.shape)
    uniform = jax.random.uniform(uniform_key, shape, minval=-1), jnp.full(shape[:2], -shape[2] * np.log(2))
    noise = jax.random.normal(normal_key, (2, *shape))
    groups = uniform, policy.squashed_sample(noise[0]), next_policy.squashed_sample(noise[1])
    actions, log_densities = map(jnp.concatenate, zip(*groups, strict=True))
    return stop_gradient((actions, log_densities))


def conservative_gaps(sampled: Array, log_densities: Array, logged: Array, floor: float | None) -> Array:
    """D_k = E[logsumexp_b (Q_k(s, b) - log p(b)) - Q_k(s, a)]. A sum of N terms adds log N to D."""
    gaps = jax.nn.logsumexp(sampled - log_densities, axis=1) - logged
    return (gaps if floor is None else jnp.maximum(gaps, floor)).mean(axis=1)


class ContinuousCQL(Soft):
    """CQL: climbs critics that distrust the actions that the logs did not try."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "locomotion": {
            "hidden": (256, 256, 256),
            "alpha": 10.0,
            "actor_lr": 3e-5,
            "temperature_lr": 3e-5,
            "std_offset": 1e-3,
            "reward_scaling": "raw",
        },
        "antmaze": ANTMAZE | {"hidden": (256,) * 3, "critic_hidden": (256,) * 5, "penalty_floor": -200.0},
    }

    actor_lr: float = 1e-4
    temperature_lr: float = 1e-4
    alpha: float = setting(5.0, "The weight of the penalty. Lower it for random logs.", at_least=0)
    action_samples: int = setting(10, "Actions in each of the penalty's three groups.", at_least=1)
    gap: float | None = setting(None, "A Lagrange multiplier holds the penalty's D at this. None: it is 1.")
    multiplier_lr: float = setting(3e-4, "That multiplier's learning rate.", at_least=0)
    penalty_floor: float | None = setting(None, "The least that a row adds to D.")
    imitation_steps: int = setting(
        0, "First updates, in which the actor raises the logs' likelihood in place of Q.", at_least=0
    )
    actor_init: Literal["uniform", "orthogonal"] = setting("uniform", "How the actor's weights start.")

    def choices(self, logs: SurveyedLogs) -> Choices:
        yield from super().choices(logs)
        yield from pace.for_costly_updates(logs, action_samples=1, backup_samples=min(self.backup_samples, 2))
        yield from logs.by_trust(alpha=min(0.1 / logs.sharpness(), 5.0))

    def target_bonus(self, spec: Spec) -> float:
        return super().target_bonus(spec) + self.alpha

    def init(self, rng: np.random.Generator, spec: Spec) -> State:
        init, last = ACTOR_INITS[self.actor_init]
        body = self.actor_body(rng, spec, init, last)
        spread = Linear(rng, len(body.layers[-1].weight), spec.action.width, last)
        return State(
            Learner.of(Actor(body, spread, True, as_parameter(1), as_parameter(-1))),
            self.init_critics(rng, spec, orthogonal, small_orthogonal),
            self.first_temperature(),
            Learner.of(as_parameter(1)),
        )

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        target_key, proposal_key, actor_key = jax.random.split(key, 3)
        policy, next_policy = map(state.actor.network, (batch.observation, batch.next_observation))
        # 1. y = r + gamma m min_k Qt_k(s', a').
        target = td_target(batch, self.next_value(state, batch.next_observation, next_policy, target_key))

        # 2. Each critic adds alpha D_k to its loss. Every proposal is valued at s, wherever it was drawn.
        actions, log_densities = proposals(policy, next_policy, self.action_samples, proposal_key)

        def critic_loss(critics: QFunctions) -> tuple[Array, Metrics]:
            loss, metrics = regression_loss(critics, batch, target, weight=1)
            sampled, reported = self.calibrated(values_of_each(critics, batch.observation, actions), batch)
            logged = critics(batch.observation, batch.action)
            gaps = conservative_gaps(sampled, log_densities, logged, self.penalty_floor)
            loss += self.penalty(gaps, state.log_multiplier.network).sum()
            return loss, metrics | reported | {"conservative_loss": gaps.mean()}

        learner, metrics = state.critics.learner.step(critic_loss, self.critic_lr)

        # 3. The actor and the temperature are SAC's.
        state, actor_metrics = self.improved(state, state.critics.live, batch, actor_key, clock)

        # 4. The multiplier rises while D is above the gap.
        if self.gap is not None:
            log_multiplier, reported = state.log_multiplier.step(
                lambda log: (-self.penalty(metrics["conservative_loss"], log), {"multiplier": jnp.exp(log)}),
                self.multiplier_lr,
            )
            state, metrics = state._replace(log_multiplier=log_multiplier), metrics | reported
        critics = Critics(learner, state.critics.target).track(self.tau)
        return state._replace(critics=critics), metrics | actor_metrics

    def calibrated(self, sampled: Array, batch: Batch) -> tuple[Array, Metrics]:
        """The values [critics, proposals, B] that the penalty pushes down."""
        return sampled, {}

    def penalty(self, gaps: Array, log_multiplier: Array) -> Array:
        """alpha D, or c alpha (D - gap) with c = min(exp(l_c), 1e6)."""
        if self.gap is None:
            return self.alpha * gaps
        return jnp.minimum(jnp.exp(log_multiplier), LARGEST_MULTIPLIER) * self.alpha * (gaps - self.gap)

    def actor_goal(self, state: State, q: Array, policy: Normal, logged: Batch) -> Array:
        if not self.imitation_steps:
            return q
        return jnp.where(state.actor.count < self.imitation_steps, policy.squashed_log_prob(logged.action), q)
