"""`offrl.inspect`."""

from __future__ import annotations

from typing import Any

from offrl.data import Dataset, load, summarise
from offrl.workflows.arguments import Logs


def inspect(data: Dataset | Logs) -> dict[str, Any]:
    """Account for every row of the logs, with their returns, each column's range and any warnings."""
    return summarise(data if isinstance(data, Dataset) else load(data))
