"""MOBILE: Sun et al., "Model-Bellman Inconsistency for Model-based Offline Reinforcement Learning"
(ICML 2023). MOPO: Yu et al., "Model-based Offline Policy Optimization" (arXiv 2005.13239).

SAC (`soft.py`) on short rollouts from logged states, in an ensemble that is fitted once
(`models/dynamics.py`). MOBILE charges an imagined step for how far the members disagree about the value that
follows it. MOPO charges for the noise that they predict.

Departures: `soft.py`'s cloning term. The model also learns when episodes end. Each update moves a batch of
rollouts on by one step and learns from it, where the papers fill a buffer at the same rate. The target's
floor is the least value that the logged rewards allow, and not 0, so costs work. Online, real steps replace
the model's. Categories are modelled as numbers.
Outside the benchmarks' presets, observations and rewards are standardised.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import pace
from offrl.algorithms.in_sample import UNSCALED
from offrl.algorithms.soft import Soft
from offrl.algorithms.tuning import Choice, Choices, SurveyedLogs
from offrl.batch import Batch, Clock, Metrics
from offrl.data import Dataset
from offrl.data.conditions import charged_rewards
from offrl.errors import InputError
from offrl.losses import td_target
from offrl.models.dynamics import Dynamics, Experience, Forecast
from offrl.nn import Critics, Learner, fan_in_uniform
from offrl.nn.actors import WideSquashedActor
from offrl.options.fields import setting
from offrl.policy import ObservationScaler
from offrl.rewards import RewardScaler
from offrl.spec import Spec
from offrl.survey import ScaledLogs


class Rollouts(NamedTuple):
    """One for each row of a batch."""

    observation: Array
    running: Array


class State(NamedTuple):
    actor: Learner[WideSquashedActor]
    critics: Critics
    log_temperature: Learner[Array]
    model: Dynamics  # Fitted before the first update, and fixed from then on.
    rollouts: Rollouts


class MOBILE(Soft):
    """MOBILE: learns from short rollouts in a model of the logs, and is wary where that is unsure."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "locomotion": UNSCALED | {"value_floor": "zero"},
        "mopo": {"penalty": "noise", "entropy_backup": True, "value_floor": "none"},
    }

    actor_lr: float = 1e-4
    actor_schedule: Literal["constant", "cosine"] = "cosine"
    temperature_lr: float = 1e-4
    penalty: Literal["inconsistency", "noise"] = setting("inconsistency", "MOBILE's, or MOPO's.")
    beta: float = setting(1.0, "The weight of the penalty.", at_least=0)
    horizon: int = setting(5, "The most steps in a rollout (h).", at_least=1, traced=True)
    real_fraction: float = setting(0.05, "The share of a batch that is logged.", at_least=0, at_most=1)
    next_samples: int = setting(10, "Next states from each elite that the inconsistency reads.", at_least=1)
    shared_noise: bool = setting(False, "The elites draw them with the same noise, so that one is enough.")
    value_floor: Literal["logs", "zero", "none"] = setting(
        "logs", "The least target. logs: min(0, the least reward) / (1 - gamma)."
    )
    members: int = setting(7, "Networks in the model.", at_least=2, inherited=True)
    elites: int = setting(5, "At most this many, the best, make the rollouts.", at_least=2, inherited=True)
    model_hidden: tuple[int, ...] = setting((200, 200, 200, 200), "Their widths.", at_least=1, inherited=True)
    model_steps: int | None = setting(
        None, "Updates of the model, over which its rate falls. None: until it stops improving.", at_least=1
    )

    @property
    def chosen(self) -> int:
        """How many elites there are."""
        return min(self.elites, self.members)

    def choices(self, logs: SurveyedLogs) -> Choices:
        yield from super().choices(logs)
        yield from pace.for_costly_updates(logs, next_samples=1, shared_noise=True)
        if logs.short:
            model = {"members": 3, "model_hidden": (128, 128, 128), "model_steps": -(-logs.steps // 3)}
            yield Choice(model, "A small model can be fitted in the time.")

    def target_bonus(self, spec: Spec) -> float:
        return super().target_bonus(spec) + self.beta

    def temperature(self, state: State) -> Array:
        return jnp.minimum(super().temperature(state), 1 if self.penalty == "inconsistency" else jnp.inf)

    def init(self, rng: np.random.Generator, spec: Spec) -> State:
        if spec.images:
            raise InputError("mobile cannot model images. Train iql, td3bc or tilt on them.")
        body = self.actor_body(rng, spec, fan_in_uniform)
        waiting = np.zeros((self.batch_size, spec.features), np.float32), np.zeros(self.batch_size, bool)
        return State(
            Learner.of(WideSquashedActor.of(rng, body, fan_in_uniform, clip_log_std=True)),
            self.init_critics(rng, spec, fan_in_uniform),
            self.first_temperature(),
            Dynamics.unfitted(rng, spec.features, spec.action.width, self.model_hidden, self.members),
            Rollouts(*jax.device_put(waiting)),
        )

    def prepare(self, state: State, data: Dataset) -> State:
        """The model works in the units of a `Batch`, but for the baseline, which depends on the end."""
        needs, logs = self.needs(), ScaledLogs(data)
        scaled = ObservationScaler.fit(data.spec, data._yardsticks, needs.std_offset)
        rewards = RewardScaler.fit(needs.rewards, data).unshifted(charged_rewards(data))
        now, then = scaled(data.observations), scaled(data.next_observations)
        experience = Experience(now, logs.actions, rewards, then, data.terminals, logs.ends)
        return state._replace(model=state.model.fitted_to(experience, self.model_steps))

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        rollout_key, target_key, actor_key = jax.random.split(key, 3)
        # 1. All rows but the first few are imagined, and their rewards are charged beta U.
        mixed, metrics = batch, Metrics()
        if not clock.online:
            state, mixed, metrics = self.imagined(state, batch, rollout_key)

        # 2. y = max(floor, r - beta U + gamma m min_k Qt_k(s', a')).
        next_policy = state.actor.network(mixed.next_observation)
        target = td_target(mixed, self.next_value(state, mixed.next_observation, next_policy, target_key))
        if self.value_floor != "none" and not clock.online:
            least = jnp.minimum(state.model.least_reward, 0) if self.value_floor == "logs" else 0
            target = jnp.maximum(target, least / jnp.maximum(1 - self.gamma, 1e-6) - batch.baseline)
        critics, critic_metrics = state.critics.fit(mixed, target, self.critic_lr, 1 / self.critics)

        # 3. The actor and the temperature are SAC's, under the updated critics.
        state, actor_metrics = self.improved(state, critics.live, batch, actor_key, clock, mixed.observation)
        return state._replace(critics=critics.track(self.tau)), metrics | critic_metrics | actor_metrics

    def imagined(self, state: State, logged: Batch, key: Array) -> tuple[State, Batch, Metrics]:
        """One more step of each rollout, by an elite drawn anew. One that is over starts in the logs."""
        action_key, step_key, penalty_key = jax.random.split(key, 3)
        rows = jnp.arange(len(logged.reward))
        # The rollouts start in turns, so that every batch holds every depth.
        goes_on = state.rollouts.running & ((state.actor.count + rows) % self.horizon > 0)
        observation = jnp.where(goes_on[:, None], state.rollouts.observation, logged.observation)
        action = state.actor.network.explore(observation, jax.random.normal(action_key, logged.action.shape))
        forecast = state.model(observation, action, self.members if self.penalty == "noise" else self.chosen)
        next_observation, reward, ended = forecast.step(step_key, self.chosen)
        doubt = self.uncertainty(state, forecast, penalty_key)

        discount, continues = jnp.full(len(rows), self.gamma), 1.0 - ended
        reward -= self.beta * doubt + logged.baseline * (1 - discount * continues)
        sound = state.model.is_plausible(next_observation) & jnp.isfinite(reward)
        used = sound & (rows + 1 > self.real_fraction * len(rows))
        made = {
            "observation": observation,
            "action": action,
            "reward": reward,
            "next_observation": next_observation,
            "discount": discount,
            "continues": continues,
        }
        mixed: dict[str, Any] = {
            name: jnp.where(used, new.T, getattr(logged, name).T).T for name, new in made.items()
        }
        rollouts = Rollouts(mixed["next_observation"], used & ~ended)
        metrics = {
            "uncertainty": jnp.where(used, doubt, 0).sum() / jnp.maximum(used.sum(), 1),
            "dropped_fraction": 1 - sound.mean(),
            "model_error": state.model.errors[: self.chosen].mean(),
        }
        return state._replace(rollouts=rollouts), logged._replace(**mixed), metrics

    def uncertainty(self, state: State, forecast: Forecast, key: Array) -> Array:
        """MOBILE: U = std_k(mean_u min Qt(u, b)), for next states u of elite k and b ~ pi(.|u).

        MOPO: U = max_k |sigma_k|, over all members, and with the reward's sigma in the norm.
        """
        if self.penalty == "noise":
            return jnp.linalg.norm(forecast.deviation, axis=-1).max(axis=0)
        elites, rows, features = forecast.next_mean.shape
        widths = features, len(state.actor.network.spread.bias)
        shape = (self.next_samples, 1 if self.shared_noise else elites, rows)
        state_noise, action_noise = (
            jnp.broadcast_to(
                jax.random.normal(own, (*shape, width)), (self.next_samples, elites, rows, width)
            )
            for own, width in zip(jax.random.split(key), widths, strict=True)
        )
        following = (forecast.next_mean + forecast.deviation[..., :-1] * state_noise).reshape(-1, features)
        action = state.actor.network.explore(following, action_noise.reshape(len(following), -1))
        values = state.critics.target(following, action).min(axis=0).reshape(-1, elites, rows)
        return values.mean(axis=0).std(axis=0, ddof=1)
