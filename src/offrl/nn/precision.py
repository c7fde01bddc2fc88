"""The type in which hidden layers multiply. Weights, outputs, targets and losses are always float32."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

import jax.numpy as jnp
from jax import Array

from offrl.context import set_within

_PRECISION = ContextVar("precision", default="float32")


def multiplying_in(precision: str) -> AbstractContextManager[None]:
    """For whatever is traced inside. The trainer wraps each update in it, so no agent has to."""
    return set_within(_PRECISION, precision)


def hidden_product(x: Array, weight: Array, multiply: Callable[..., Array] = jnp.matmul) -> Array:
    precision = _PRECISION.get()
    kind = jnp.bfloat16 if precision == "bfloat16" else jnp.float32
    return multiply(x.astype(kind), weight.astype(kind), precision=precision).astype(jnp.float32)
