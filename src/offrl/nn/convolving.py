"""Convolutions padded as "same". Inside a loop on a CPU, the gradient of XLA's own is 10 times too slow."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from offrl.nn.precision import hidden_product
from offrl.policy import network as stored


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def convolve(images: Array, weight: Array, stride: int) -> Array:
    """[batch, rows, columns, filters]. With no gradient, as in a target network, XLA's own is the faster."""
    own = partial(
        jax.lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding="SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return hidden_product(images, weight, own)


@partial(convolve.defjvp, symbolic_zeros=True)
def _differentiated(
    stride: int, primals: tuple[Array, Array], tangents: tuple[Any, Any]
) -> tuple[Array, Array]:
    images, weight = primals
    changes = [
        by_patches(x, w, stride)
        for x, w in ((tangents[0], weight), (images, tangents[1]))
        if not (isinstance(x, SymbolicZero) or isinstance(w, SymbolicZero))
    ]
    return by_patches(images, weight, stride), sum(changes[1:], changes[0])


def by_patches(images: Array, weight: Array, stride: int) -> Array:
    """As one matrix product.

    Each stride x stride block of pixels is first folded into channels, so that patches are a few wide slices.
    """
    side = len(weight)
    reach = math.ceil(side / stride)
    rows, columns = (math.ceil(length / stride) for length in images.shape[1:3])
    spare = reach * stride - side
    padding = [stored.same_padding(length, side, stride) for length in images.shape[1:3]]
    padded = jnp.pad(images, [(0, 0), *((before, after + spare) for before, after in padding), (0, 0)])
    blocks = _fold(padded, stride)
    patches = [blocks[:, i : i + rows, j : j + columns] for i in range(reach) for j in range(reach)]
    kernel = _fold(jnp.pad(weight, [(0, spare), (0, spare), (0, 0), (0, 0)])[None], stride)
    kernel = kernel.reshape(-1, weight.shape[-1])
    filtered = hidden_product(jnp.concatenate(patches, axis=-1).reshape(-1, len(kernel)), kernel)
    return filtered.reshape(len(images), rows, columns, -1)


def _fold(x: Array, stride: int) -> Array:
    count, height, width = x.shape[:3]
    blocks = x.reshape(count, height // stride, stride, width // stride, -1).swapaxes(2, 3)
    return blocks.reshape(count, height // stride, width // stride, -1)
