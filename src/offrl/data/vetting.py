"""What stands between logs and whatever learns from them or judges on them."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from offrl.data.dataset import Dataset
from offrl.data.formats.files import is_paired
from offrl.data.reading import are_tables, stated_schema
from offrl.data.sources import Frame
from offrl.errors import InputError
from offrl.options.schema import REMEMBERED
from offrl.storage import PathLike

logger = logging.getLogger(__name__)

Logs = PathLike | Sequence[PathLike] | Mapping[str, Any] | Frame
"""Anything that `offrl.load` reads."""


def applying_to(sources: Sequence[Any], remembered: Mapping[str, Any] | None) -> dict[str, Any]:
    """A table's flags say nothing about arrays, and the rows of a converted file are paired already."""
    flags = dict(remembered or {})
    if are_tables(sources):
        paired = bool(stated_schema(sources))
    else:
        paired = "obs" in flags or is_paired(sources[0])
        flags = {} if paired else {name: flags[name] for name in REMEMBERED if name in flags}
    return {
        name: value for name, value in flags.items() if not (paired and name.endswith("_offset") and value)
    }


def require_whole(logs: Dataset, command: str) -> None:
    if logs.whole:
        raise InputError(
            f"`{command}` needs all the logs in memory. Give it fewer at a time, without --window."
        )


def vet(logs: Dataset, needs_rewards: str | None, task: str | None = None) -> None:
    """Before anything learns or judges: say what deserves a look, and stop where a result would be wrong.

    `needs_rewards` names what cannot do without them.
    """
    prefix = f"{task}: " if task else ""
    for warning in logs.warnings:
        if warning not in logs.faults:
            logger.warning(prefix + warning)
    if logs.faults:
        raise InputError(prefix + " ".join(logs.faults))
    if needs_rewards and not logs.rewarded:
        raise InputError(
            f"{prefix}{needs_rewards} needs rewards, and the logs have none. Give --reward (or --cost), or "
            "store an array 'rewards'. Only bc learns without them."
        )
