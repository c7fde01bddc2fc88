"""Phrases for messages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

LISTED = 8


def count(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    rest = f" and {len(items) - LISTED:,} more" if len(items) > LISTED else ""
    return ", ".join(map(str, items[:LISTED])) + rest


def numbers_by_value(name: str) -> str:
    """A key that sorts log-2 before log-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{reason}: {number:,}" for reason, number in counts.items())


def overlong(origin: str, steps: np.ndarray, limit: int | None) -> Iterator[str]:
    if limit and (long := steps > limit).any():
        yield (
            f"{origin} has {count(long.sum(), 'episode')} longer than its stated limit of {limit:,} steps "
            f"(the longest has {steps.max():,}). They are kept whole."
        )


def once_each(warnings: Iterable[tuple[str, Iterable[str]]], units: str = "files") -> Iterator[str]:
    """From each file's name and warnings. A thousand files from one exporter would each give the same."""
    kinds = defaultdict(list)
    for origin, texts in warnings:
        for text in texts:
            kinds[re.sub(r"(?<= )-?\d[-+.,e\d]*|s\b", "", text.replace(origin, ""))].append((origin, text))
    for alike in kinds.values():
        if (files := len({origin for origin, _ in alike})) > 1:
            yield f"{alike[0][1]} The like holds for {files:,} {units} in all."
        else:
            yield from dict.fromkeys(text for _, text in alike)
