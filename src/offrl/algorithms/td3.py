"""TD3: Fujimoto et al., "Addressing Function Approximation Error in Actor-Critic Methods" (arXiv 1802.09477).

Departures: noise is measured in half of each action's range, and without a preset the random warm-up is
1,000 steps.
"""

from typing import Any, ClassVar

from jax import Array

from offrl.algorithms.td3_family import State, TD3Family
from offrl.batch import Batch, Clock, Metrics
from offrl.losses import td_target
from offrl.nn import DeterministicActor, polyak


class TD3(TD3Family):
    """TD3: a deterministic actor that climbs twin critics. Meant for online use."""

    advice: ClassVar = "Nothing keeps td3 near the logs. Use td3bc, or train for longer online."
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "locomotion": {"warmup_steps": 25_000, "observation_scaling": "raw", "reward_scaling": "raw"},
    }

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        # y = r + gamma m min_k Qt_k(s', a').
        next_action = self.target_action(state, batch.next_observation, key)
        next_q = state.critics.target(batch.next_observation, next_action).min(axis=0)
        critics, metrics = state.critics.fit(batch, td_target(batch, next_q), self.critic_lr)
        if not clock.actor_turn:
            return state._replace(critics=critics), metrics

        def actor_loss(actor: DeterministicActor) -> tuple[Array, Metrics]:
            loss = -critics.live.first(batch.observation, actor(batch.observation)).mean()
            return loss, {"actor_loss": loss}

        actor, actor_metrics = state.actor.step(actor_loss, self.actor_rate(clock))
        target_actor = polyak(state.target_actor, actor.network, self.tau)
        return State(actor, target_actor, critics.track(self.tau)), metrics | actor_metrics
