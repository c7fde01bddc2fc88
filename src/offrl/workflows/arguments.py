"""What the public functions accept, and the checks that they share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from offrl.data import Dataset, load
from offrl.data.sources import find
from offrl.data.vetting import Logs, applying_to, vet
from offrl.errors import InputError
from offrl.experiments.results import Run
from offrl.options.schema import SchemaSource, settle
from offrl.runs import holds_policies, stored_files


def files_of(*inputs: Any) -> Iterator[Path]:
    """The files behind some logs, schemas, policies and runs. What is only in memory has none."""
    for given in inputs:
        if isinstance(given, Dataset):
            yield from given.files
        elif isinstance(given, list | tuple):
            yield from files_of(*given)
        elif isinstance(given, str | os.PathLike):
            path = Path(given)
            yield from stored_files(path) if holds_policies(path) or path.is_file() else find(given)
        elif isinstance(given, Run):
            yield from stored_files(given.folder)


def read_logs(
    data: Dataset | Logs,
    remembered: Mapping[str, Any] | None,
    schema: SchemaSource | None,
    options: dict[str, Any],
) -> Dataset:
    """Logs to judge on."""
    vet(logs := load_as_remembered(data, remembered, schema, options), needs_rewards="Judging a policy")
    return logs


def load_as_remembered(
    data: Dataset | Logs,
    remembered: Mapping[str, Any] | None,
    schema: SchemaSource | None,
    options: dict[str, Any],
) -> Dataset:
    """With the flags that a policy `remembered`, unless others are given."""
    if not isinstance(data, Dataset):
        return load(data, schema=settle(applying_to(find(data), remembered), schema, options).to_json())
    if schema or options:
        settle(options)  # A keyword that is no table option at all gets its own message.
        raise InputError("These logs are already loaded. Give the table options to `offrl.load` instead.")
    return data
