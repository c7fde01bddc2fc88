"""A network together with the state of its optimiser."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import equinox as eqx
import jax
import numpy as np
import optax
from jax import Array
from jax.tree_util import GetAttrKey

from offrl.batch import Metrics
from offrl.context import set_within

Net = TypeVar("Net")
Optimiser = Literal["adam", "rmsprop", "sgd", "lion"]

_STACKED_VECTORS = {(GetAttrKey("stack"), GetAttrKey(name)) for name in ("bias", "scale", "offset")}


class Descent(NamedTuple):
    """How gradients become steps. `Agent` describes each."""

    optimiser: Optimiser = "adam"
    weight_decay: float | None = None
    max_gradient_norm: float | None = None


_DESCENT = ContextVar("descent", default=Descent())  # noqa: B039 (a tuple)


def descending_by(descent: Descent) -> AbstractContextManager[None]:
    """For every `Learner` that steps inside. The trainer wraps each update in it, so no agent has to."""
    return set_within(_DESCENT, descent)


class Learner(eqx.Module, Generic[Net]):
    """The moments are fields of our own, so that checkpoints do not depend on optax's layout."""

    network: Net
    first_moment: Net
    second_moment: Net
    count: Array

    @staticmethod
    def of(network: Net) -> Learner[Net]:
        zeros = jax.tree.map(lambda leaf: jax.device_put(np.zeros(leaf.shape, leaf.dtype)), network)
        return Learner(network, zeros, zeros, jax.device_put(np.int32(0)))

    def step(
        self, loss: Callable[[Net], tuple[Array, Metrics]], rate: float | Array, epsilon: float = 1e-8
    ) -> tuple[Learner[Net], Metrics]:
        """One step of the agent's optimiser on a loss, which also returns what it wants reported."""
        gradient, metrics = jax.grad(loss, has_aux=True)(self.network)
        return self.apply(gradient, rate, epsilon), metrics

    def apply(self, gradient: Net, rate: float | Array, epsilon: float = 1e-8) -> Learner[Net]:
        optimiser, weight_decay, max_gradient_norm = _DESCENT.get()
        if max_gradient_norm is not None:
            gradient, _ = optax.clip_by_global_norm(max_gradient_norm).update(gradient, optax.EmptyState())
        direction, first, second = self._direction(optimiser, gradient, epsilon)
        start = self if weight_decay is None else self.decayed(rate * weight_decay)
        network = jax.tree.map(lambda weight, change: weight - rate * change, start.network, direction)
        return Learner(network, first, second, optax.safe_increment(self.count))

    def decayed(self, share: float | Array) -> Learner[Net]:
        """With that share taken off every weight, as AdamW does. Biases are spared."""

        def shrunk(path: Any, leaf: Array) -> Array:
            # In a stack of networks, these have two axes too.
            spared = leaf.ndim <= 1 or (*path[:1], *path[-1:]) in _STACKED_VECTORS
            return leaf if spared else leaf * (1 - share)

        network = jax.tree.map_with_path(shrunk, self.network)
        return Learner(network, self.first_moment, self.second_moment, self.count)

    def _direction(self, optimiser: Optimiser, gradient: Net, epsilon: float) -> tuple[Net, Net, Net]:
        """And the two moments that follow."""
        count, first, second = self.count, self.first_moment, self.second_moment
        if optimiser == "rmsprop":
            direction, kept = optax.scale_by_rms(eps=epsilon).update(gradient, optax.ScaleByRmsState(second))
            return direction, first, kept.nu
        if optimiser == "sgd":
            direction, kept = optax.trace(0.9).update(gradient, optax.TraceState(first))
            return direction, kept.trace, second
        if optimiser == "lion":
            direction, kept = optax.scale_by_lion().update(gradient, optax.ScaleByLionState(count, first))
            return direction, kept.mu, second
        adam = optax.ScaleByAdamState(count, first, second)
        direction, kept = optax.scale_by_adam(eps=epsilon).update(gradient, adam)
        return direction, kept.mu, kept.nu


def polyak(target: Net, live: Net, tau: float) -> Net:
    """target <- (1 - tau) target + tau live."""
    return optax.incremental_update(live, target, tau)
