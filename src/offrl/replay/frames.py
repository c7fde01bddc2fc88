"""Images as bytes. Each frame is stored once, and stacks are put together when they are drawn."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from offrl.spec import Image, Observations, Spec


def frame_shape(spec: Spec) -> tuple[int, int]:
    """Frames in an observation, and bytes in a frame. Several images share their frames, side by side."""
    depth = math.gcd(*(image.frames for image in spec.images))
    return depth, sum(image.stop - image.start for image in spec.images) // depth


def stacks_of(spec: Spec, observations: Observations) -> np.ndarray:
    """[batch, frames, bytes]."""
    depth = frame_shape(spec)[0]
    parts = [
        observations[part.name].reshape(-1, depth, part.size // depth) for part in spec.parts if part.image
    ]
    return np.concatenate(parts, axis=2, dtype=np.uint8, casting="unsafe")


def frame_positions(numbers: Any, logged: Any, room: int) -> Any:
    """Frames are numbered as they arrive. Those of the logs stay, and the rest go round a ring."""
    return (numbers < logged) * numbers + (numbers >= logged) * (
        logged + (numbers - logged) % (room - logged + (room == logged))
    )


class Frames(eqx.Module):
    pixels: Array  # uint8 [frames, bytes]
    numbers: Array  # [rows, 2, frames in an observation]: those that make up each row's s and s'
    logged: Array  # How many frames the logs take.
    gains: Array  # For each image, from bytes to features.
    images: tuple[Image, ...] = eqx.field(static=True)

    def write(self, frames: Any, positions: Any) -> Frames:
        return replace(self, pixels=self.pixels.at[positions].set(frames, mode="drop"))

    def join(self, others: Array, numbers: Array) -> Array:
        """All the features, from those that are no pixels and the numbers of the frames."""
        stacks = self.pixels[frame_positions(numbers, self.logged, len(self.pixels))]
        pieces, position = [], 0
        for image, gain in zip(self.images, self.gains, strict=True):
            before, others = jnp.split(others, [image.start - position], axis=1)
            own, stacks = jnp.split(stacks, [(image.stop - image.start) // numbers.shape[1]], axis=2)
            pieces += [before, own.reshape(len(own), -1) * gain]
            position = image.stop
        # Or XLA gathers each pixel anew as it lays out the patches.
        return lax.optimization_barrier(jnp.concatenate([*pieces, others], axis=1))


class FrameCounter:
    """Numbers frames on the host. One that the same transition has shown already keeps its number."""

    def __init__(self, count: int, memory: float) -> None:
        self.count = count
        self.memory = memory  # A frame older than this many is stored again, before a ring can lose it.
        self._new: list[bytes] = []

    def number(self, stack: np.ndarray, next_stack: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """[2, frames]. `known` numbers `stack`, if that was the s' of the transition before."""
        frames = [frame.tobytes() for frame in (*stack, *next_stack)]
        pairs = () if known is None else zip(frames, known.tolist(), strict=False)
        seen = {frame: number for frame, number in pairs if number >= self.count - self.memory}
        for frame in frames:
            if frame not in seen:
                seen[frame], self.count = self.count, self.count + 1
                self._new.append(frame)
        return np.array([seen[frame] for frame in frames], np.int32).reshape(2, -1)

    def take_new(self) -> list[bytes]:
        """The frames numbered since the last call."""
        new, self._new = self._new, []
        return new
