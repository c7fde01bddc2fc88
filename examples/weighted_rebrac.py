"""An agent from outside the package: ReBRAC whose cloning term is weighted by advantage.

ReBRAC pulls the actor towards every logged action alike. Here the pull is stronger where the critics
prefer the logged action to the actor's own. From this folder:

    PYTHONPATH=. offrl train weighted_rebrac:WeightedReBRAC,rebrac logs.hdf5 --preset fast --out runs/both
"""

from typing import Any

import jax
import jax.numpy as jnp

import offrl
from offrl.algorithms import Batch, Clock, Metrics, setting
from offrl.losses import exponential_weights, q_normaliser, td_target
from offrl.nn import DeterministicActor, polyak


class WeightedReBRAC(offrl.ReBRAC):
    """ReBRAC that stays nearest to the logged actions that beat its own."""

    # A field is a setting: --set, --sweep, `offrl agents` and checkpoints all know of it.
    beta: float = setting(1.0, "Multiplies the advantage in the cloning weight. 0 is ReBRAC.", at_least=0)

    def update(self, state: Any, batch: Batch, key: jax.Array, clock: Clock) -> tuple[Any, Metrics]:
        cloning = self.final_cloning**clock.progress if clock.online else 1.0

        # As in ReBRAC: y = r + gamma m (min_k Qt_k(s', a') - b_c |a' - a_next|^2).
        next_action = self.target_action(state, batch.next_observation, key)
        next_q = state.critics.target(batch.next_observation, next_action).min(axis=0)
        distance = batch.has_next_action * jnp.square(next_action - batch.next_action).sum(axis=-1)
        target = td_target(batch, next_q - cloning * self.critic_penalty * distance)
        critics, metrics = state.critics.fit(batch, target, self.critic_lr)
        if not clock.actor_turn:
            return state._replace(critics=critics), metrics

        logged_q = critics.live(batch.observation, batch.action).min(axis=0)

        def loss(actor: DeterministicActor) -> tuple[jax.Array, Metrics]:
            """E[b_a w |pi(s) - a|^2 - lambda Q(s, pi(s))], with w ~ exp(beta (Q(s, a) - Q(s, pi(s))))."""
            action = actor(batch.observation)
            q = critics.live(batch.observation, action).min(axis=0)
            weights = jax.lax.stop_gradient(exponential_weights(self.beta * (logged_q - q)))
            weights /= weights.mean() + 1e-8  # So that actor_penalty keeps its meaning.
            cloning_loss = (weights * jnp.square(action - batch.action).sum(axis=-1)).mean()
            loss = cloning * self.actor_penalty * cloning_loss - q_normaliser(q) * q.mean()
            return loss, {"actor_loss": loss, "cloning_loss": cloning_loss, "largest_weight": weights.max()}

        actor, actor_metrics = state.actor.step(loss, self.actor_rate(clock))
        target_actor = polyak(state.target_actor, actor.network, self.tau)
        state = state._replace(actor=actor, target_actor=target_actor, critics=critics.track(self.tau))
        return state, metrics | actor_metrics
