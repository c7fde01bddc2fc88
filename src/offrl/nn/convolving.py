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


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def convolve(images: Array, weight: Array, bias: Array, stride: int) -> Array:
    """[batch, rows, columns, filters]. With no gradient, as in a target network, XLA's own is the faster."""
    own = partial(
        jax.lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding="SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return hidden_product(images, weight, own) + bias


@partial(convolve.defjvp, symbolic_zeros=True)
def _differentiated(
    stride: int, primals: tuple[Array, ...], tangents: tuple[Any, ...]
) -> tuple[Array, Array]:
    """As products of patches and a kernel. A 1 ends each patch, so one product gives the bias's slope too."""
    (images, weight, bias), (moved_images, *moved) = primals, tangents
    patches, kernel = _patches(images, len(weight), stride), _kernel(weight, stride)
    rows = jnp.concatenate([*patches, jnp.ones_like(patches[0][..., :1])], axis=-1)
    filtered = _product(rows, jnp.pad(kernel, [(0, 1), (0, 0)])) + bias
    changes = []
    if not isinstance(moved_images, SymbolicZero):
        changes.append(_product(jnp.concatenate(_patches(moved_images, len(weight), stride), -1), kernel))
    if not all(isinstance(each, SymbolicZero) for each in moved):
        weight, bias = (jnp.zeros(each.shape) if isinstance(each, SymbolicZero) else each for each in moved)
        # The slope of a narrow kernel comes sooner as its transpose, which XLA would undo.
        turned = jax.lax.optimization_barrier(jnp.vstack([_kernel(weight, stride), bias]).T)
        changes.append(_product(rows, turned.T))
    return filtered, sum(changes[1:], changes[0])


def _patches(images: Array, side: int, stride: int) -> list[Array]:
    """In a few wide pieces, as each stride x stride block of pixels is first folded into channels."""
    reach = math.ceil(side / stride)
    rows, columns = (math.ceil(length / stride) for length in images.shape[1:3])
    padding = [stored.same_padding(length, side, stride) for length in images.shape[1:3]]
    padded = jnp.pad(
        images, [(0, 0), *((before, after + -side % stride) for before, after in padding), (0, 0)]
    )
    blocks = _fold(padded, stride)
    return [blocks[:, i : i + rows, j : j + columns] for i in range(reach) for j in range(reach)]


def _kernel(weight: Array, stride: int) -> Array:
    """[the numbers in a patch, filters]."""
    spare = -len(weight) % stride
    folded = _fold(jnp.pad(weight, [(0, spare), (0, spare), (0, 0), (0, 0)])[None], stride)
    return folded.reshape(-1, weight.shape[-1])


def _product(patches: Array, kernel: Array) -> Array:
    return hidden_product(patches.reshape(-1, len(kernel)), kernel).reshape(*patches.shape[:-1], -1)


def _fold(x: Array, stride: int) -> Array:
    count, height, width = x.shape[:3]
    blocks = x.reshape(count, height // stride, stride, width // stride, -1).swapaxes(2, 3)
    return blocks.reshape(count, height // stride, width // stride, -1)
