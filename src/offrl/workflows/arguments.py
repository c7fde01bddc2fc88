"""What the public functions accept, and the checks that they share."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

from offrl.data.sources import Frame
from offrl.errors import InputError

PathLike = str | os.PathLike[str]
Logs = PathLike | Sequence[PathLike] | Mapping[str, Any] | Frame
"""Anything that `offrl.load` reads."""

LARGEST_COUNT = 2**31 - 2**20  # The device counts in 32 bits.


def check_counts(least: int, **counts: object) -> None:
    for name, count in counts.items():
        if not (isinstance(count, numbers.Integral) and least <= int(count) <= LARGEST_COUNT):
            raise InputError(
                f"--{name.replace('_', '-')} cannot be {count!r}. "
                f"Give a whole number from {least} to {LARGEST_COUNT:,}."
            )
