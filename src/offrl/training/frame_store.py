"""The host's side of stored frames: how many fit, where each goes, and their form in a checkpoint."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from offrl.data import Dataset
from offrl.policy import ObservationScaler
from offrl.replay.frames import FrameCounter, Frames, frame_positions, frame_shape, stacks_of
from offrl.replay.layout import padding
from offrl.spec import Spec
from offrl.storage import Arrays, under

SPARE_BYTES = 2**28  # Room for the extra frame that starts each episode.
PIECE_BYTES = 2**24  # Frames move to and from the device in pieces, so that they are never held twice.

_write = jax.jit(Frames.write, donate_argnums=0)


def ring_size(spec: Spec, rows: int, at_once: int) -> int:
    """Frames for a buffer of `rows`, which takes `at_once` rows at a time."""
    depth, size = frame_shape(spec)
    return rows and rows + min(2 * depth * rows, SPARE_BYTES // size) + 8 * depth * at_once


class FrameStore:
    """Frames of the logs, and a ring of those that arrive from `envs` environments."""

    def __init__(self, spec: Spec, data: Dataset | None, ring: int, envs: int, saved: Arrays) -> None:
        self.spec, (self.depth, self.size) = spec, frame_shape(spec)
        self.log_numbers, self._log_frames = self._number_logs(data)
        self.logged = len(self._log_frames)
        self.counter = FrameCounter(int(saved.get("count", self.logged)), memory=4 * self.depth * envs)
        self._first = int(saved.get("first", self.logged))  # No earlier frame was in the checkpoint.
        self.ring = max(ring, self.counter.count - self._first) or padding(self.logged, self.size)
        self._piece = max(1, min(PIECE_BYTES // self.size, self.logged + self.ring))

    @property
    def first_kept(self) -> int:
        return max(self._first, self.counter.count - self.ring)

    def on_device(self, scaler: ObservationScaler, numbers: np.ndarray, saved: Arrays) -> Frames:
        arrays = jax.device_put((numbers, np.int32(self.logged), scaler.image_gains))
        pixels = jnp.zeros((self.logged + self.ring, self.size), jnp.uint8)
        frames = Frames(pixels, *arrays, images=self.spec.images)  # type: ignore[misc]
        for first, content in self._pieces(saved):
            for start in range(0, len(content), self._piece * self.size):
                piece = content[start : start + self._piece * self.size]
                placed = self.placed(piece, first + start // self.size, self._piece)
                frames = jax.block_until_ready(_write(frames, *placed))
        self._log_frames = []
        return frames

    def placed(self, content: bytes, first: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Frames numbered from `first`, padded to a fixed length, and their positions."""
        count, room = len(content) // self.size, self.logged + self.ring
        frames = np.frombuffer(content.ljust(length * self.size, b"\0"), np.uint8).reshape(length, -1)
        positions = frame_positions(first + np.arange(length), self.logged, room)
        return frames, np.where(np.arange(length) < count, positions, room).astype(np.int32)

    def arrays(self, frames: Frames) -> Arrays:
        pixels, count = np.asarray(frames.pixels), self.counter.count
        saved = {"count": np.array(count), "first": np.array(self.first_kept)}
        for first in range(self.first_kept, count, self._piece):
            positions = frame_positions(
                np.arange(first, min(first + self._piece, count)), self.logged, len(pixels)
            )
            saved[f"zlib/{first}"] = np.frombuffer(zlib.compress(pixels[positions].data, 1), np.uint8)
        return saved

    def _pieces(self, saved: Arrays) -> Iterator[tuple[int, bytes]]:
        for first in range(0, self.logged, self._piece):
            yield first, b"".join(self._log_frames[first : first + self._piece])
        for name, packed in under("zlib/", saved).items():
            yield int(name), zlib.decompressobj().decompress(packed.data, max(PIECE_BYTES, self.size))

    def _number_logs(self, data: Dataset | None) -> tuple[np.ndarray, list[bytes]]:
        counter, before = FrameCounter(0, memory=math.inf), None
        numbers = np.zeros((len(data or ()), 2, self.depth), np.int32)
        for row in range(len(numbers)):
            assert data is not None
            stack, next_stack = (
                stacks_of(self.spec, {name: part[row] for name, part in side.items()})[0]
                for side in (data.observations, data.next_observations)
            )
            follows = before is not None and np.array_equal(stack, before)
            numbers[row] = counter.number(stack, next_stack, numbers[row - 1, 1] if follows else None)
            before = next_stack
        return numbers, counter.take_new()
