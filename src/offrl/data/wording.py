"""Phrases for messages."""

from collections.abc import Sequence

import numpy as np

LISTED = 8


def count(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    rest = f" and {len(items) - LISTED:,} more" if len(items) > LISTED else ""
    return ", ".join(map(str, items[:LISTED])) + rest
