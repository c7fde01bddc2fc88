"""Where each field of a transition lies in its packed row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from offrl.spec import Discrete, Spec

SMALLEST_TABLE = 2**20  # Bytes.


class Layout(NamedTuple):
    """Checkpoints hold rows as they are packed, so the order never changes. Images are not in a row."""

    widths: tuple[tuple[str, int], ...]

    @staticmethod
    def of(spec: Spec) -> Layout:
        features = spec.features - sum(image.stop - image.start for image in spec.images)
        action = 1 if isinstance(spec.action, Discrete) else spec.action.width
        step = {"observation": features, "action": action, "reward": 1}
        following = {
            "next_observation": features,
            "continues": 1,
            "next_action": action,
            "has_next_action": 1,
        }
        masks = dict.fromkeys(("mask", "next_mask") if spec.masked else (), spec.action.width)
        return Layout(tuple((step | following | masks).items()))

    @property
    def width(self) -> int:
        return sum(width for _, width in self.widths)

    @property
    def slices(self) -> dict[str, slice]:
        start = 0
        return {name: slice(start, start := start + width) for name, width in self.widths}

    def pack(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        ordered = [columns[name].reshape(len(columns[name]), width) for name, width in self.widths]
        return np.concatenate(ordered, axis=1, dtype=np.float32)

    def unpack(self, rows: Any) -> dict[str, Any]:
        return {name: rows[:, place] for name, place in self.slices.items()}


def padding(rows: int, row_bytes: int) -> int:
    """Empty rows that make a round length, so that one compiled program serves logs of many lengths."""
    length = max(rows, SMALLEST_TABLE // row_bytes, 1)
    power = 2 ** (length - 1).bit_length()
    grain = power if power * row_bytes < 16 * SMALLEST_TABLE else max(power // 8, 1)
    return length + -length % grain - rows
