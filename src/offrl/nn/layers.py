"""Layers from one flat vector of features to another. Each exports its twin in `policy/network.py`."""

from __future__ import annotations

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.nn.convolving import convolve
from offrl.nn.initialisers import Initialiser
from offrl.nn.precision import hidden_product
from offrl.policy import network as stored
from offrl.spec import Image


class Linear(eqx.Module):
    weight: Array  # [inputs, outputs]
    bias: Array

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, init: Initialiser) -> None:
        self.weight, self.bias = (as_parameter(array) for array in init(rng, inputs, outputs))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias

    def as_hidden(self, x: Array) -> Array:
        return hidden_product(x, self.weight) + self.bias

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


class Convolution(eqx.Module):
    """Replaces one image among the features with its filtered form, padded as "same", after a ReLU."""

    weight: Array  # [side, side, frames x channels, filters]
    bias: Array
    image: Image = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    def __init__(
        self, rng: np.random.Generator, image: Image, filters: int, side: int, stride: int, init: Initialiser
    ) -> None:
        weight, bias = init(rng, side * side * image.frames * image.channels, filters)
        self.weight, self.bias = as_parameter(weight.reshape(side, side, -1, filters)), as_parameter(bias)
        self.image, self.stride = image, stride

    @property
    def output(self) -> Image:
        return self.image.filtered(len(self.bias), self.stride)

    def __call__(self, x: Array) -> Array:
        before, pixels, after = jnp.split(x, [self.image.start, self.image.stop], axis=1)
        filtered = convolve(self.image.channels_last(pixels), self.weight, self.bias, self.stride)
        return jnp.concatenate([before, jax.nn.relu(filtered).reshape(len(x), -1), after], axis=1)

    def export(self) -> tuple[stored.Layer, ...]:
        layout = np.array(self.image), np.array(self.stride)
        return (stored.Convolution(np.array(self.weight), np.array(self.bias), *layout),)


class Code(eqx.Module):
    """tanh(LayerNorm(Linear(x))): a short, bounded summary."""

    linear: Linear
    norm: LayerNorm

    def __init__(self, rng: np.random.Generator, inputs: int, size: int, init: Initialiser) -> None:
        self.linear, self.norm = Linear(rng, inputs, size, init), LayerNorm(size)

    def __call__(self, x: Array) -> Array:
        return jnp.tanh(self.norm(self.linear.as_hidden(x)))

    def export(self) -> tuple[stored.Layer, ...]:
        return self.linear.export(), self.norm.export(), stored.Tanh()


def as_parameter(array: np.ndarray | float) -> Array:
    return jax.device_put(np.asarray(array, np.float32))
