"""A run of steps as RLlib stores it, and the decoding of its columns."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import lz4.frame
import numpy as np

from offrl.data.arrays.checks import as_column, as_flags, as_numbers, require_rows
from offrl.data.arrays.log import Arrays, label
from offrl.data.formats import pickles
from offrl.data.memory import Budget, check_depth
from offrl.errors import InputError
from offrl.spec import Discrete, Route

REQUIRED = ("obs", "actions", "rewards")
FLAGS = ("terminateds", "truncateds", "dones")
SCALARS = ("rewards", "t", "action_prob", "action_logp")
NUMBERS = ("obs", "new_obs", "actions", *SCALARS, *FLAGS)
LABELS = ("eps_id", "agent_id", "agent_index", "module_id")

Numbers = dict[tuple[str, Route], np.ndarray]
"""Arrays with a row per step, by their column and their route inside it."""


@dataclass(frozen=True)
class Fragment:
    """Steps of any episodes. Other fragments, in this file or another, may hold the rest of them."""

    where: str
    numbers: Numbers
    labels: Mapping[str, list[Any]]  # Each of `LABELS`, with None where it is not stored.
    choices: Discrete | None = None


def decode(where: str, columns: Mapping[str, Any], budget: Budget) -> Fragment:
    """Decode and check the columns that have a role."""
    if missing := [name for name in REQUIRED if name not in columns]:
        raise InputError(f"{where} has no '{missing[0]}'. Record {', '.join(REQUIRED)} for every step.")
    numbers: Numbers = {}
    for name in filter(columns.__contains__, NUMBERS):
        what = f"{where}: '{name}'"
        found = arrays(what, columns[name], budget)
        if name not in ("obs", "new_obs") and list(found) != [()]:
            raise InputError(f"{what} is a dictionary or a tuple. Store one number or vector for each step.")
        for route, array in found.items():
            budget.claim(what, array.shape, array.dtype)
            shaped = as_flags if name in FLAGS else as_column if name in SCALARS else None
            numbers[name, route] = shaped(what, array) if shaped else array

    steps = len(numbers["rewards", ()])
    for (name, route), array in numbers.items():
        require_rows(where, label(name, route), array, steps)
    labels = {name: _labels(where, name, columns.get(name), steps, budget) for name in LABELS}
    return Fragment(where, numbers, labels)


def arrays(what: str, column: Any, budget: Budget, depth: int = 0) -> Arrays:
    """A column is an array, a list of rows, or a dictionary or tuple of columns. Any may be compressed."""
    check_depth(what, depth)
    if isinstance(column, str):
        column = unpack(what, column, budget)
    if isinstance(column, list) and column:
        if isinstance(column[0], str):
            column = [unpack(f"{what}, row {row}", cell, budget) for row, cell in enumerate(column)]
        column = _by_member(what, column)
    if not isinstance(column, dict | tuple):
        return {(): as_numbers(what, column)}
    return {
        (key, *route): array
        for key in _keys(column)
        for route, array in arrays(what, column[key], budget, depth + 1).items()
    }


def unpack(what: str, text: str, budget: Budget) -> Any:
    """RLlib compresses a value as base64 of an LZ4 frame of a pickle."""
    try:
        frame = base64.b64decode(text, validate=True)
        size = lz4.frame.get_frame_info(frame)["content_size"]
        budget.claim(f"{what}, as bytes,", (size,), np.dtype(np.uint8))
        decompressor = lz4.frame.LZ4FrameDecompressor()
        content = decompressor.decompress(frame, max_length=size + 1)
        if not decompressor.eof:
            raise ValueError("its size is not the stated one")
        return pickles.read(what, content)
    except InputError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{what} is neither numbers nor RLlib's compressed form of them ({error!s:.80}). "
            "Copy or write the file again."
        ) from error


def _keys(nested: dict[str, Any] | tuple[Any, ...]) -> list[Any]:
    return sorted(nested) if isinstance(nested, dict) else list(range(len(nested)))


def _by_member(what: str, rows: list[Any]) -> Any:
    """Turn rows of dictionaries or tuples into one dictionary or tuple of columns."""
    first = rows[0]
    if not isinstance(first, dict | tuple):
        return rows
    keys = _keys(first)
    for number, row in enumerate(rows):
        if type(row) is not type(first) or _keys(row) != keys:
            raise InputError(f"{what}, row {number} has other members than row 0. Store every step alike.")
    members = {key: [row[key] for row in rows] for key in keys}
    return members if isinstance(first, dict) else tuple(members.values())


def _labels(where: str, name: str, column: Any, steps: int, budget: Budget) -> list[Any]:
    if column is None:
        return [None] * steps
    if isinstance(column, str):
        column = unpack(f"{where}: '{name}'", column, budget).tolist()
    require_rows(where, name, column, steps)
    return column
