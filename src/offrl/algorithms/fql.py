"""FQL: Park et al., "Flow Q-Learning" (arXiv 2502.02538).

A flow v learns to turn noise z into the logged actions, however many ways of acting they hold. An actor
mu(s, z) does that in one step, and climbs the critics as far as it can while it stays near the flow.
All gradients of an update are taken at the old parameters.

Departures: the paper draws z whenever it acts, as `Policy.sample` and online learning do here. `act` and
ONNX must be repeatable, so they take the commonest action of several fixed z. With z = 0 alone, an actor
could go between two ways. Outside the benchmarks' presets, observations and rewards are scaled, and Q is
normalised as the authors advise for new tasks.
"""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import pace
from offrl.algorithms.agent import ActorCritic
from offrl.algorithms.in_sample import ACTION_LIMIT, ANTMAZE, UNSCALED
from offrl.algorithms.tuning import Choices, SurveyedLogs
from offrl.batch import Batch, Clock, Metrics, RewardScaling
from offrl.data import Dataset
from offrl.losses import q_normaliser, td_target
from offrl.nn import MLP, Critics, Learner, NormPlace, QFunctions, polyak
from offrl.nn.initialisers import glorot
from offrl.options.fields import setting
from offrl.policy import network as stored
from offrl.policy.modes import even_noises
from offrl.spec import Spec

FEWEST_STEPS = 6000  # A flow takes longer to part two ways than a clone takes to average them.


class Flow(eqx.Module):
    body: MLP

    def __call__(self, observation: Array, x: Array, time: Array) -> Array:
        """The velocity v(s, x, t)."""
        return self.body(jnp.concatenate([observation, x, time], axis=-1))

    def action(self, observation: Array, noise: Array, steps: int) -> Array:
        """F(s, z): Euler's steps from x = z, and one clip at their end."""

        def step(index: Array, x: Array) -> Array:
            return x + self(observation, x, jnp.full((len(x), 1), index / steps)) / steps

        return jax.lax.fori_loop(0, steps, step, noise).clip(-1, 1)


class OneStepActor(eqx.Module):
    body: MLP

    def __call__(self, observation: Array, noise: Array) -> Array:
        """mu(s, z), which may lie beyond the bounds."""
        return self.body(jnp.concatenate([observation, noise], axis=-1))

    def explore(self, observation: Array, noise: Array) -> Array:
        return self(observation, noise).clip(-1, 1)

    def adopt(self, body: MLP, log_std: np.ndarray) -> Self:
        return type(self)(body)

    def export(self) -> stored.Network:
        noises = even_noises(len(self.body.layers[-1].bias))
        return stored.Network(self.body.export(), "clipped", noises=noises)


class State(NamedTuple):
    actor: Learner[OneStepActor]
    flow: Learner[Flow]
    critics: Critics


def flow_loss(flow: Flow, batch: Batch, noise: Array, time: Array) -> tuple[Array, Metrics]:
    """MSE(v(s, (1 - t) z + t a, t), a - z)."""
    velocity = flow(batch.observation, (1 - time) * noise + time * batch.action, time)
    loss = jnp.square(velocity - (batch.action - noise)).mean()
    return loss, {"flow_loss": loss}


class FQL(ActorCritic):
    """FQL: keeps apart the different ways in which the logs act, and improves on them."""

    advice: ClassVar = "Try tilt. Or raise alpha, which keeps fql nearer to the logs, or train for longer."
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "antmaze": ANTMAZE | {"normalise_q": False},
        "adroit": UNSCALED | {"normalise_q": False, "alpha": 10_000.0, "target_value": "min"},
    }

    hidden: tuple[int, ...] = (512, 512, 512, 512)
    critic_norm: NormPlace = "after-relu"
    # Dividing by E|Q| takes Q from zero, so values must not be measured from their mean.
    reward_scaling: RewardScaling = "deviation"
    alpha: float | None = setting(
        None, "The weight on staying near the flow. None: 1, or 10 if Q is not normalised.", at_least=0
    )
    normalise_q: bool = setting(True, "Divide Q by its mean size in the actor's loss.")
    flow_steps: int = setting(10, "Euler's steps from noise to an action.", at_least=1)
    target_value: Literal["mean", "min"] = setting("mean", "How the target combines the critics.")

    def steps_for(self, data: Dataset) -> int:
        return self.schedule_steps or max(super().steps_for(data), FEWEST_STEPS)

    def choices(self, logs: SurveyedLogs) -> Choices:
        yield from self.pace_choices(logs)
        yield from pace.for_costly_updates(logs, flow_steps=5, batch_size=256)  # Fewer rows roughen a flow.
        weight = 1 / logs.q_weight() if self.normalise_q else logs.cloning_weight()
        yield from logs.closeness(alpha=weight * logs.data.spec.action.size)

    def init(self, rng: np.random.Generator, spec: Spec) -> State:
        def body(inputs: int) -> MLP:
            sizes = (spec.features + inputs, *self.hidden, spec.action.width)
            return self.body(rng, "actor", sizes, glorot, activation="gelu", images=spec.images)

        actor, flow = OneStepActor(body(spec.action.width)), Flow(body(spec.action.width + 1))
        critics = QFunctions(self.critic_bodies(rng, spec, glorot, activation="gelu"))
        return State(Learner.of(actor), Learner.of(flow), Critics.of(critics))

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        batch = batch._replace(action=batch.action.clip(-ACTION_LIMIT, ACTION_LIMIT))
        noise_key, time_key = jax.random.split(key)
        next_noise, flow_noise, noise = jax.random.normal(noise_key, (3, *batch.action.shape))

        # 1. y = r + gamma m agg_k Qt_k(s', clip(mu(s', z))). The critics' errors are averaged.
        next_action = state.actor.network.explore(batch.next_observation, next_noise)
        next_q = state.critics.target(batch.next_observation, next_action)
        target = td_target(batch, next_q.mean(axis=0) if self.target_value == "mean" else next_q.min(axis=0))
        fitted, metrics = state.critics.fit(batch, target, self.critic_lr, 1 / self.critics)

        # 2. The flow learns the straight way from noise to the logged action.
        time = jax.random.uniform(time_key, (len(noise), 1))
        flow, flow_metrics = state.flow.step(
            lambda flow: flow_loss(flow, batch, flow_noise, time), self.actor_rate(clock)
        )

        # 3. alpha MSE(mu(s, z), F(s, z)) - lambda E[mean_k Q_k(s, clip(mu(s, z)))], all with the same z.
        flowed = state.flow.network.action(batch.observation, noise, self.flow_steps)
        alpha = (1.0 if self.normalise_q else 10.0) if self.alpha is None else self.alpha

        def actor_loss(actor: OneStepActor) -> tuple[Array, Metrics]:
            action = actor(batch.observation, noise)
            distance = jnp.square(action - flowed).mean()  # Unclipped, so it alone pulls an action back in.
            q = state.critics.live(batch.observation, action.clip(-1, 1)).mean(axis=0)
            loss = alpha * distance - (q_normaliser(q) if self.normalise_q else 1) * q.mean()
            return loss, {"actor_loss": loss, "cloning_loss": distance}

        actor, actor_metrics = state.actor.step(actor_loss, self.actor_rate(clock))

        # The targets follow the critics as they were before this step.
        critics = Critics(fitted.learner, polyak(state.critics.target, state.critics.live, self.tau))
        return State(actor, flow, critics), metrics | flow_metrics | actor_metrics
