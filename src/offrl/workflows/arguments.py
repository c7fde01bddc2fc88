"""What the public functions accept, and the checks that they share."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from offrl.data import Dataset, load
from offrl.data.schema import SchemaSource, settle
from offrl.data.sources import Frame, are_tables, find
from offrl.errors import InputError

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
Logs = PathLike | Sequence[PathLike] | Mapping[str, Any] | Frame
"""Anything that `offrl.load` reads."""


def listed(given: str | Sequence[Any]) -> tuple[Any, ...]:
    """Text is names with commas between."""
    return tuple(name.strip() for name in given.split(",")) if isinstance(given, str) else tuple(given)


def read_logs(
    data: Dataset | Logs,
    remembered: SchemaSource | None,
    schema: SchemaSource | None,
    options: dict[str, Any],
) -> Dataset:
    """A table is read with the flags that a policy `remembered`, unless the others override them."""
    if isinstance(data, Dataset):
        if schema or options:
            raise InputError("These logs are already loaded. Give the table options to `offrl.load` instead.")
        logs = data
    else:
        remembered = remembered if are_tables(find(data)) else None
        logs = load(data, schema=settle(remembered, schema, options).to_json())
    for warning in logs.warnings:
        logger.warning(warning)
    return logs
