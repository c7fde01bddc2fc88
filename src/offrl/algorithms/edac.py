"""EDAC and SAC-N: An et al., "Uncertainty-Based Offline Reinforcement Learning with Diversified Q-Ensemble"
(arXiv 2110.01548).

SAC (`soft.py`) with the least of many critics, which is low wherever they disagree. EDAC needs fewer than
SAC-N, since it makes their slopes at the logged actions point in different ways. All gradients of an update
are taken at the old parameters.

Departures: `soft.py`'s cloning term. The targets start as copies of the critics, and the max backup reads
them. Leaving entropy out of the backup does not fix the temperature. A single action gets SAC-N, since its
direction is just a sign.
Outside the benchmarks' presets, observations and rewards are standardised.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import pace
from offrl.algorithms.in_sample import UNSCALED
from offrl.algorithms.soft import Soft
from offrl.algorithms.tuning import Choice, Choices, SurveyedLogs
from offrl.batch import Batch, Clock, Metrics
from offrl.losses import critic_loss, td_target
from offrl.nn import Critics, Learner
from offrl.nn.actors import WideSquashedActor
from offrl.nn.critics import QEnsemble
from offrl.nn.initialisers import raised_fan_in, uniform
from offrl.options.fields import setting
from offrl.spec import Spec


class State(NamedTuple):
    actor: Learner[WideSquashedActor]
    critics: Critics
    log_temperature: Learner[Array]


def diversity_loss(slopes: Array) -> Array:
    """E[sum_{i != j} g_i . g_j] / (N - 1), for the directions g of the slopes [N, B, d].

    That sum is |sum_i g_i|^2 - sum_i |g_i|^2, which needs no N x N table.
    """
    squares = jnp.square(slopes).sum(axis=-1, keepdims=True)
    g = slopes / (jnp.sqrt(jnp.where(squares > 0, squares, 1)) + 1e-10)  # A root has no slope at 0.
    return (jnp.square(g.sum(axis=0)) - jnp.square(g).sum(axis=0)).sum(axis=-1).mean() / (len(g) - 1)


class EDAC(Soft):
    """EDAC: climbs the least of many critics, which disagree about actions that the logs did not try."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "sac-n": {"eta": None},
        "locomotion": UNSCALED,
        "adroit": {"observation_scaling": "raw", "critics": 20, "actor_lr": 3e-5, "eta": 1000.0},
    }

    hidden: tuple[int, ...] = (256, 256, 256)
    critics: int = setting(10, "How many Q networks there are.", at_least=1)  # No other agent's fit them.
    entropy_backup: bool = True
    eta: float | None = setting(1.0, "The weight on the critics' diversity. None is SAC-N.", at_least=0)

    def choices(self, logs: SurveyedLogs) -> Choices:
        yield from super().choices(logs)
        yield from pace.for_costly_updates(logs, critics=4)
        if logs.short:
            eta = float(f"{logs.spread**2 / 100:.1g}")
            yield Choice({"eta": eta}, "The critics' diversity counts for little beside the advantages.")

    def init(self, rng: np.random.Generator, spec: Spec) -> State:
        body = self.actor_body(rng, spec, raised_fan_in, uniform(1e-3))
        actor = WideSquashedActor.of(rng, body, uniform(1e-3), clip_log_std=True)
        critics = QEnsemble.of(self.critic_bodies(rng, spec, raised_fan_in, uniform(3e-3)))
        return State(Learner.of(actor), Critics.of(critics), self.first_temperature())

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        target_key, actor_key = jax.random.split(key)
        # 1. y = r + gamma m (min_i Qt_i(s', a') - alpha log pi(a'|s')).
        next_policy = state.actor.network(batch.next_observation)
        target = td_target(batch, self.next_value(state, batch.next_observation, next_policy, target_key))

        # 2. The critics' errors are summed. A mean would make eta N times as strong.
        def loss(critics: QEnsemble) -> tuple[Array, Metrics]:
            actions = jnp.broadcast_to(batch.action, (self.critics, *batch.action.shape))
            q, pull_back = jax.vjp(lambda each: critics.each(batch.observation, each), actions)
            loss = critic_loss(q, target)
            metrics = {"critic_loss": loss, "q1": q[0].mean(), "q_deviation": q.std(axis=0).mean()}
            if self.eta is None or 1 in (self.critics, batch.action.shape[-1]):
                return loss, metrics
            diversity = diversity_loss(*pull_back(jnp.ones_like(q)))
            return loss + self.eta * diversity, metrics | {"diversity_loss": diversity}

        learner, metrics = state.critics.learner.step(loss, self.critic_lr)

        # 3. The actor and the temperature are SAC's.
        state, actor_metrics = self.improved(state, state.critics.live, batch, actor_key, clock)
        critics = Critics(learner, state.critics.target).track(self.tau)
        return state._replace(critics=critics), metrics | actor_metrics
