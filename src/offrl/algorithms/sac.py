"""SAC: Haarnoja et al., "Soft Actor-Critic Algorithms and Applications" (arXiv 1812.05905).

The temperature alpha = exp(l) is learnt, so that the policy's entropy approaches a target H*.

There are two forms. The usual one steps the critics, the temperature and the actor in turn. Dopamine's
takes one gradient of their sum, and bootstraps from the noise-free action of a target actor.
The preset `rlpd` follows Ball et al., "Efficient Online Reinforcement Learning with Offline Data"
(arXiv 2302.02948).

Departures: without a preset the random warm-up is 1,000 steps, and `rlpd` has one only if you set it.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from offrl.algorithms.agent import ActorCritic
from offrl.algorithms.settings import setting
from offrl.batch import Batch, Clock, Metrics
from offrl.errors import InputError
from offrl.losses import td_target, temperature_loss
from offrl.nn import MLP, Critics, Learner, Normal, QFunctions, SquashedActor, polyak
from offrl.nn.critics import regression_loss
from offrl.nn.initialisers import fan_in_uniform, glorot
from offrl.nn.mlp import as_parameter
from offrl.spec import Spec


class State(NamedTuple):
    actor: Learner[SquashedActor]
    target_actor: SquashedActor | None  # In Dopamine's form.
    critics: Critics
    log_alpha: Learner[Array]


class SAC(ActorCritic):
    """SAC: a stochastic actor that maximises value plus entropy. Meant for online use."""

    advice: ClassVar = "Nothing keeps sac near the logs. Use iql or proto, or train for longer online."
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "dopamine": {
            "form": "dopamine",
            "target_entropy": -0.5,
            "observation_scaling": "raw",
            "reward_scaling": "raw",
            "reward_scale": 0.1,
            "warmup_steps": 10_000,
        },
        "rlpd": {
            "offline_fraction": 0.5,
            "critic_norm": "before-relu",
            "critics": 10,
            "target_critics": 2,
            "actor_value": "mean",
            "updates_per_step": 20.0,
            "actor_delay": 20,
            "target_entropy": -0.5,
        },
    }

    form: Literal["usual", "dopamine"] = setting("usual", "Three steps in turn, or one on their sum.")
    target_entropy: float = setting(-1.0, "H*, for each dimension of the action.")
    initial_alpha: float = setting(1.0, "The temperature at the start.", above=0)
    alpha_lr: float = setting(3e-4, "The temperature's learning rate. 0 fixes it.", at_least=0)
    actor_delay: int = setting(1, "Critic updates for each update of the actor.", at_least=1)
    target_critics: int | None = setting(
        None, "The target is the least of this many critics, drawn for each batch. None: all.", at_least=1
    )
    actor_value: Literal["min", "mean"] = setting("min", "How the actor's loss combines the critics.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.target_critics or 0) > self.critics:
            raise InputError(
                f"target_critics is {self.target_critics}. Give at most critics, {self.critics}."
            )

    def init(self, rng: np.random.Generator, spec: Spec) -> State:
        usual = self.form == "usual"
        init = fan_in_uniform if usual else glorot
        actor = SquashedActor.of(rng, MLP(rng, self.actor_sizes(spec), init), init, clip_log_std=usual)
        log_alpha = Learner.of(as_parameter(np.log(self.initial_alpha)))
        return State(
            Learner.of(actor), None if usual else actor, self.init_critics(rng, spec, init), log_alpha
        )

    def period(self, online: bool) -> int:
        return self.actor_delay

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        next_noise, noise = jax.random.normal(key, (2, *batch.action.shape))
        critics = state.critics.target
        if self.target_critics is not None:
            critics = critics.draw(jax.random.fold_in(key, 1), self.target_critics)
        next_policy = (state.target_actor or state.actor.network)(batch.next_observation)
        target, metrics = self.critic_target(batch, critics, next_policy, next_noise, state.log_alpha.network)
        step = self._step_in_turn if self.form == "usual" else self._step_together
        state, step_metrics = step(state, batch, target, noise, clock)
        return state._replace(critics=state.critics.track(self.tau)), metrics | step_metrics

    def critic_target(
        self, batch: Batch, critics: QFunctions, policy: Normal, noise: Array, log_alpha: Array
    ) -> tuple[Array, Metrics]:
        """y = r + gamma m (min_k Qt_k(s', a') - alpha log pi(a'|s')), for a sample a'.

        Dopamine's form values tanh(f(s')) and keeps the sample's log-density.
        """
        action, log_prob = policy.squashed_sample(noise)
        q = critics(batch.next_observation, action if self.form == "usual" else jnp.tanh(policy.mean))
        return td_target(batch, q.min(axis=0) - jnp.exp(log_alpha) * log_prob), {"target_q": q.mean()}

    def actor_loss(
        self, critics: QFunctions, observation: Array, policy: Normal, noise: Array, log_alpha: Array
    ) -> tuple[Array, Metrics]:
        """E[sg(alpha) log pi(b|s) - min_k Q_k(s, b)], for a sample b. It trains no critic."""
        action, log_prob = policy.squashed_sample(noise)
        q = stop_gradient(critics)(observation, action)
        alpha = jnp.exp(stop_gradient(log_alpha))
        loss = (alpha * log_prob - (q.min(axis=0) if self.actor_value == "min" else q.mean(axis=0))).mean()
        return loss, {"actor_loss": loss, "entropy": -log_prob.mean(), "alpha": alpha}

    def alpha_loss(self, log_alpha: Array, entropy: Array, dimensions: int) -> tuple[Array, Metrics]:
        """alpha sg(entropy - H*). Dopamine's form has l in place of alpha."""
        factor = jnp.exp(log_alpha) if self.form == "usual" else log_alpha
        return temperature_loss(factor, entropy, self.target_entropy * dimensions)

    def _step_in_turn(
        self, state: State, batch: Batch, target: Array, noise: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        critics, metrics = state.critics.fit(batch, target, self.critic_lr)
        if not clock.actor_turn:
            return state._replace(critics=critics), metrics
        entropy = -state.actor.network(batch.observation).squashed_sample(noise)[1].mean()
        log_alpha, alpha_metrics = state.log_alpha.step(
            lambda log_alpha: self.alpha_loss(log_alpha, entropy, noise.shape[-1]), self.alpha_lr
        )

        def loss(actor: SquashedActor) -> tuple[Array, Metrics]:
            policy = actor(batch.observation)
            return self.actor_loss(critics.live, batch.observation, policy, noise, log_alpha.network)

        actor, actor_metrics = state.actor.step(loss, self.actor_rate(clock))
        return State(actor, None, critics, log_alpha), metrics | alpha_metrics | actor_metrics

    def total_loss(
        self, batch: Batch, target: Array, critics: QFunctions, policy: Normal, noise: Array, log_alpha: Array
    ) -> tuple[Array, Metrics]:
        """L_Q / 2 + L_pi + L_alpha, of which Dopamine's form takes one gradient."""
        critic_loss, metrics = regression_loss(critics, batch, target, weight=1)
        actor_loss, actor_metrics = self.actor_loss(critics, batch.observation, policy, noise, log_alpha)
        alpha_loss, alpha_metrics = self.alpha_loss(log_alpha, actor_metrics["entropy"], noise.shape[-1])
        return critic_loss / 2 + actor_loss + alpha_loss, metrics | actor_metrics | alpha_metrics

    def _step_together(
        self, state: State, batch: Batch, target: Array, noise: Array, clock: Clock
    ) -> tuple[State, Metrics]:
        def loss(critics: QFunctions, actor: SquashedActor, log_alpha: Array) -> tuple[Array, Metrics]:
            return self.total_loss(batch, target, critics, actor(batch.observation), noise, log_alpha)

        networks = state.critics.live, state.actor.network, state.log_alpha.network
        (of_critics, of_actor, of_alpha), metrics = jax.grad(loss, (0, 1, 2), has_aux=True)(*networks)
        critics = Critics(state.critics.learner.apply(of_critics, self.critic_lr), state.critics.target)
        if not clock.actor_turn:
            return state._replace(critics=critics), metrics
        actor = state.actor.apply(of_actor, self.actor_rate(clock))
        target_actor = polyak(state.target_actor, actor.network, self.tau)
        return State(actor, target_actor, critics, state.log_alpha.apply(of_alpha, self.alpha_lr)), metrics
