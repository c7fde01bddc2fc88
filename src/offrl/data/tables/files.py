"""Open any kind of table as a header and batches of cells, with the place of each row."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from offrl.data.memory import Budget
from offrl.data.schema import Schema
from offrl.data.tables import columnar, delimited, excel, json_lines
from offrl.data.tables.batches import Opened
from offrl.errors import InputError

MAX_COLUMNS = 16_384
PARQUET = (".parquet", ".pq")


@contextmanager
def opened(source: Any, schema: Schema, wanted: Sequence[str], budget: Budget) -> Iterator[Opened]:
    """The table whose header holds the `wanted` names. Faults in reading it become `InputError`."""
    with _reading(source if isinstance(source, Path) else "The data frame", schema):
        table = _open(source, schema, wanted, budget)
        if len(table.header.names) > MAX_COLUMNS:
            raise InputError(f"{table.origin} has over {MAX_COLUMNS:,} columns, the limit. Export fewer.")
        try:
            yield table
        finally:
            table.batches.close()


def own_schema(source: Any) -> dict[str, Any]:
    """The options that a Parquet file carries, as those from `offrl convert` do."""
    if not isinstance(source, Path) or source.suffix.lower() not in PARQUET:
        return {}
    with _reading(source, Schema()):
        return dict(json.loads((pq.read_schema(source).metadata or {}).get(b"offrl", "{}")))


def _open(source: Any, schema: Schema, wanted: Sequence[str], budget: Budget) -> Opened:
    if not isinstance(source, Path):
        return columnar.open_frame(source)
    suffix = source.suffix.lower()
    if suffix in PARQUET:
        return columnar.open_parquet(source, wanted, budget)
    if suffix in (".xlsx", ".xlsm"):
        return excel.open_sheet(source, schema, wanted)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return json_lines.open_lines(source, schema)
    return delimited.open_text(source, schema, wanted)


@contextmanager
def _reading(source: Path | str, schema: Schema) -> Iterator[None]:
    try:
        if isinstance(source, Path) and not (source.is_file() and source.stat().st_size):
            raise InputError(f"{source} is empty, or is not a regular file. Copy or write it again.")
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{source} cannot be opened: {error}. Check its permissions.") from error
    except MemoryError as error:
        raise InputError(f"{source} does not fit in the free memory. Free some, or load less.") from error
    except Exception as error:  # On damaged bytes, the decoders raise errors of almost every type.
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{source} is not {schema.encoding or 'UTF-8'} text. Name its encoding, such as --encoding "
                "cp1252 (Excel on Windows) or --encoding utf-16."
            ) from error
        raise InputError(
            f"{source} is damaged or cut short ({type(error).__name__}: {error!s:.200}). Copy or write it "
            "again."
        ) from error
