"""A trial's metrics: one JSON object on each line."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from offrl.errors import RunError
from offrl.storage import write_atomically


def read(path: Path, step: float = math.inf) -> list[dict[str, Any]]:
    """The rows up to a step."""
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, LookupError, TypeError):  # A kill can leave half a line.
            if (row := json.loads(line))["step"] <= step:
                rows.append(row)
    return rows


def rewind(path: Path, step: int) -> list[dict[str, Any]]:
    """Keep the rows up to a checkpoint's step, and return them. Later ones will be written again."""
    rows = read(path, step)
    write_atomically(path, "".join(json.dumps(row) + "\n" for row in rows).encode())
    return rows


def append(path: Path, row: dict[str, Any]) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}. Mend that and run this again.") from error
