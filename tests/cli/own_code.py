"""A user's own agents and environment, which commands name by their module."""

import os
from typing import NamedTuple

import gymnasium as gym
import jax.numpy as jnp

from offrl import BC
from offrl.algorithms import ActorAgent, setting
from offrl.nn import DeterministicActor, Learner
from offrl.nn.initialisers import fan_in_uniform
from tests.environments import Tracking


class State(NamedTuple):
    actor: Learner


class Steady(ActorAgent):
    """Learns to give one action everywhere."""

    level: float = setting(0.0, "That action.")

    def init(self, rng, spec):
        return State(Learner.of(DeterministicActor(self.actor_body(rng, spec, fan_in_uniform))))

    def update(self, state, batch, key, clock):
        def loss(actor):
            error = jnp.square(actor(batch.observation) - self.level).mean()
            return error, {"error": error}

        actor, metrics = state.actor.step(loss, self.actor_lr)
        return State(actor), metrics


class Doomed(BC):
    """Meets a NaN just after the middle of its run."""

    def update(self, state, batch, key, clock):
        action = jnp.where(clock.progress > 0.55, jnp.nan, batch.action)
        return super().update(state, batch._replace(action=action), key, clock)


class Chatty(Tracking):
    def reset(self, **options):
        print("from Python")
        os.write(1, b"from C\n")
        return super().reset(**options)


gym.register("Chatty-v0", Chatty)
