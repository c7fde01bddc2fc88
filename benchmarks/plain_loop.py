"""TD3+BC as one would write it by hand in JAX: one scan of two critic steps and an actor step."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import offrl

BATCH, WIDTH = 256, 256
ADAM = optax.adam(3e-4)


def network(rng: np.random.Generator, inputs: int, outputs: int) -> list:
    shapes = pairwise((inputs, WIDTH, WIDTH, outputs))
    return [(jnp.float32(rng.uniform(-1, 1, (i, o)) / i**0.5), jnp.zeros(o)) for i, o in shapes]


def apply(layers: list, *inputs: jax.Array) -> jax.Array:
    x = jnp.concatenate(inputs, axis=1)
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def descend(loss: Callable, weights: Any, moments: Any) -> tuple[Any, Any]:
    change, moments = ADAM.update(jax.grad(loss)(weights), moments)
    return optax.apply_updates(weights, change), moments


def plain_loop(data: offrl.Dataset, updates: int) -> Callable[[], object]:
    """A compiled function that makes that many updates."""
    now, then = data.observations["observation"], data.next_observations["observation"]
    now, then = ((each - now.mean(axis=0)) / now.std(axis=0) for each in (now, then))
    table = jnp.float32(np.column_stack([now, data.actions, then, data.rewards, ~data.terminals]))
    (_, features), (_, actions), rng = now.shape, data.actions.shape, np.random.default_rng(0)
    actor, critics = network(rng, features, actions), [network(rng, features + actions, 1) for _ in range(2)]

    def cycle(table: jax.Array, state: tuple, key: jax.Array) -> tuple[tuple, None]:
        actor, actor_moments, critics, critic_moments, (target_actor, targets) = state
        for rows, noise in jax.random.split(key, (2, 2)):
            batch = table[jax.random.randint(rows, (BATCH,), 0, len(table))]
            s, a, s2, r, m = jnp.split(batch, np.cumsum([features, actions, features, 1]), axis=1)
            a2 = jnp.tanh(apply(target_actor, s2)) + (0.2 * jax.random.normal(noise, a.shape)).clip(-0.5, 0.5)
            y = r + 0.99 * m * jnp.minimum(*(apply(q, s2, a2.clip(-1, 1)) for q in targets))
            critics, critic_moments = descend(
                lambda qs, s=s, a=a, y=y: sum(jnp.square(apply(q, s, a) - y).mean() for q in qs),
                *(critics, critic_moments),
            )

        def actor_loss(actor: list) -> jax.Array:
            q = apply(critics[0], s, chosen := jnp.tanh(apply(actor, s)))
            return jnp.square(chosen - a).mean() - 2.5 * q.mean() / jax.lax.stop_gradient(jnp.abs(q).mean())

        actor, actor_moments = descend(actor_loss, actor, actor_moments)
        tracked = optax.incremental_update((actor, critics), (target_actor, targets), 0.005)
        return (actor, actor_moments, critics, critic_moments, tracked), None

    @jax.jit
    def run(table: jax.Array, state: tuple) -> tuple:
        keys = jax.random.split(jax.random.key(0), updates // 2)
        return jax.lax.scan(lambda state, key: cycle(table, state, key), state, keys)[0]

    start = actor, ADAM.init(actor), critics, ADAM.init(critics), (actor, critics)
    program = run.lower(table, start).compile()
    return lambda: jax.block_until_ready(program(table, start))
