"""The multilayer perceptron behind every actor and critic."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.nn.initialisers import Initialiser
from offrl.policy import network as stored

NormPlace = Literal["none", "before-relu", "after-relu"]


class Dropout(NamedTuple):
    rate: float
    key: Array


class Linear(eqx.Module):
    weight: Array  # [inputs, outputs]
    bias: Array

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, init: Initialiser) -> None:
        self.weight, self.bias = (as_parameter(array) for array in init(rng, inputs, outputs))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias

    def export(self) -> stored.Linear:
        return stored.Linear(np.array(self.weight), np.array(self.bias))


class LayerNorm(eqx.Module):
    scale: Array
    offset: Array

    def __init__(self, width: int) -> None:
        self.scale, self.offset = as_parameter(np.ones(width)), as_parameter(np.zeros(width))

    def __call__(self, x: Array) -> Array:
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = jnp.square(centred).mean(axis=-1, keepdims=True)
        return centred * jax.lax.rsqrt(variance + stored.NORM_EPSILON) * self.scale + self.offset

    def export(self) -> stored.LayerNorm:
        return stored.LayerNorm(np.array(self.scale), np.array(self.offset))


class MLP(eqx.Module):
    """Linear layers with a ReLU after each but the last, and optionally LayerNorm beside each ReLU."""

    layers: tuple[Linear, ...]
    norms: tuple[LayerNorm, ...]
    norm_place: NormPlace = eqx.field(static=True)

    def __init__(
        self,
        rng: np.random.Generator,
        sizes: Sequence[int],
        init: Initialiser,
        *,
        output_init: Initialiser | None = None,
        norm: NormPlace = "none",
    ) -> None:
        *hidden, output = pairwise(sizes)
        self.layers = (
            *(Linear(rng, *shape, init) for shape in hidden),
            Linear(rng, *output, output_init or init),
        )
        self.norms = () if norm == "none" else tuple(LayerNorm(width) for width in sizes[1:-1])
        self.norm_place = norm

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array:
        return self.layers[-1](self.hidden(x, dropout))

    def hidden(self, x: Array, dropout: Dropout | None = None) -> Array:
        """What the last layer reads."""
        for index, layer in enumerate(self.layers[:-1]):
            x = layer(x)
            if self.norm_place == "before-relu":
                x = self.norms[index](x)
            x = jax.nn.relu(x)
            if self.norm_place == "after-relu":
                x = self.norms[index](x)
            if dropout is not None:
                kept = jax.random.bernoulli(jax.random.fold_in(dropout.key, index), 1 - dropout.rate, x.shape)
                x = jnp.where(kept, x / (1 - dropout.rate), 0)
        return x

    def export(self) -> tuple[stored.Layer, ...]:
        layers: list[stored.Layer] = []
        for index, layer in enumerate(self.layers[:-1]):
            layers += [layer.export(), stored.Relu()]
            if self.norms:
                position = len(layers) - (self.norm_place == "before-relu")
                layers.insert(position, self.norms[index].export())
        return (*layers, self.layers[-1].export())


def as_parameter(array: np.ndarray | float) -> Array:
    return jax.device_put(np.asarray(array, np.float32))
