"""What continuous CQL, EDAC and MOBILE take from SAC: its actor, its temperature and its backup.

They differ in how they keep the critics wary of what the logs never showed, which their own files give.

Departure: that wariness takes far longer to settle than a default run lasts. So a cloning term, whose weight
comes from the logs, also holds the actor. No published recipe has it.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import pace
from offrl.algorithms.agent import ActorCritic
from offrl.algorithms.tuning import Choice, Choices, SurveyedLogs
from offrl.batch import Batch, Clock, Metrics
from offrl.losses import temperature_loss
from offrl.nn import Learner, Normal, QFunctions, SquashedActor
from offrl.nn.critics import QEnsemble, values_of_each
from offrl.nn.layers import as_parameter
from offrl.options.fields import setting
from offrl.spec import Spec


class Soft(ActorCritic):
    """Its state has the fields `actor`, `critics` and `log_temperature`."""

    advice: ClassVar = "Try tilt. Or raise cloning, which keeps it nearer to the logs, or train for longer."

    target_entropy: float = setting(-1.0, "H*, for each dimension of the action.")
    initial_temperature: float = setting(1.0, "The weight on entropy at the start.", above=0)
    temperature_lr: float = setting(3e-4, "Its learning rate. 0 fixes it.", at_least=0)
    entropy_backup: bool = setting(False, "Whether the critics' target counts the next action's entropy.")
    backup_samples: int = setting(
        1, "The target values the best of this many next actions. 10 is the max backup.", at_least=1
    )
    cloning: float | None = setting(
        None, "The weight of the actor's squared distance from the logged action.", at_least=0
    )
    final_cloning: float = setting(
        0.02, "Online: cloning decays geometrically to this share of its weight.", at_least=0, at_most=1
    )

    def choices(self, logs: SurveyedLogs) -> Choices:
        yield from self.pace_choices(logs)
        yield from pace.for_climbing(logs)
        if logs.short:
            settings = {"initial_temperature": float(f"{logs.spread / 10:.1g}"), "temperature_lr": 2e-3}
            yield Choice(settings, "The temperature starts below the advantages, and adapts quickly.")
        yield from logs.closeness(cloning=logs.cloning_weight())

    def target_bonus(self, spec: Spec) -> float:
        return self.entropy_backup * max(self.initial_temperature, 1) * spec.action.size

    def first_temperature(self) -> Learner[Array]:
        return Learner.of(as_parameter(np.log(self.initial_temperature)))

    def temperature(self, state: Any) -> Array:
        return jnp.exp(state.log_temperature.network)

    def next_value(self, state: Any, observation: Array, policy: Normal, key: Array) -> Array:
        """min_k Qt_k(s', a') for the best of the samples a', less alpha log pi(a'|s') if entropy counts."""
        noise = jax.random.normal(key, (self.backup_samples, *policy.mean.shape))
        actions, log_prob = policy.squashed_sample(noise)
        q = values_of_each(state.critics.target, observation, actions).min(axis=0)
        value = q - self.temperature(state) * log_prob if self.entropy_backup else q
        return jnp.take_along_axis(value, q.argmax(axis=0)[None], axis=0)[0]

    def actor_goal(self, state: Any, q: Array, policy: Normal, logged: Batch) -> Array:
        """What the actor raises beside its entropy."""
        return q

    def improved(
        self,
        state: Any,
        critics: QFunctions | QEnsemble,
        logged: Batch,
        key: Array,
        clock: Clock,
        imagined: Array | None = None,
    ) -> tuple[Any, Metrics]:
        """A step of the actor on E[alpha log pi(b|s) - min_k Q_k(s, b)], and one of the temperature alpha.

        The states s are the logged ones, unless some are `imagined`.
        """
        observation = logged.observation if imagined is None else imagined
        temperature, noise = self.temperature(state), jax.random.normal(key, logged.action.shape)

        def actor_loss(actor: SquashedActor) -> tuple[Array, Metrics]:
            policy = actor(observation)
            action, log_prob = policy.squashed_sample(noise)
            goal = self.actor_goal(state, critics(observation, action).min(axis=0), policy, logged)
            loss = (temperature * log_prob - goal).mean()
            metrics = {"entropy": -log_prob.mean(), "temperature": temperature}
            if self.cloning is not None:
                mean = policy.mean if imagined is None else actor(logged.observation).mean
                metrics["cloning_loss"] = jnp.square(jnp.tanh(mean) - logged.action).sum(axis=-1).mean()
                fading = self.final_cloning**clock.progress if clock.online else 1.0
                loss += fading * self.cloning * metrics["cloning_loss"]
            return loss, metrics | {"actor_loss": loss}

        actor, metrics = state.actor.step(actor_loss, self.actor_rate(clock))
        wanted = self.target_entropy * noise.shape[-1]
        log_temperature, _ = state.log_temperature.step(
            lambda log: temperature_loss(jnp.exp(log), metrics["entropy"], wanted), self.temperature_lr
        )
        return state._replace(actor=actor, log_temperature=log_temperature), metrics
