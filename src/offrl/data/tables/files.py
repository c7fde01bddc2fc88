"""Open any kind of table as a header and batches of cells, with the place of each row."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from offrl.data.damage import reporting_damage, require_content
from offrl.data.memory import Budget
from offrl.data.sources import Extent, Stretch, path_of, suffix_of
from offrl.data.tables import columnar, delimited, excel, json_lines
from offrl.data.tables.batches import Opened
from offrl.data.tables.unfolding import unfolded
from offrl.errors import InputError
from offrl.options.schema import Schema
from offrl.storage import SEAL, unsealed

MAX_COLUMNS = 16_384
PARQUET = (".parquet", ".pq")


@contextmanager
def opened(source: Any, schema: Schema, wanted: Sequence[str], budget: Budget) -> Iterator[Opened]:
    """The table whose header holds the `wanted` names. Faults in reading it become `InputError`."""
    path = path_of(source)
    with _reading(path if isinstance(path, Path) else "The data frame", schema):
        stored = _within_limit(_open(source, schema, wanted, budget))
        with closing(stored.batches):
            yield _within_limit(unfolded(stored, path, schema, wanted))


def _within_limit(table: Opened) -> Opened:
    if len(table.header.names) > MAX_COLUMNS:
        raise InputError(f"{table.origin} has over {MAX_COLUMNS:,} columns, the limit. Export fewer.")
    return table


def own_schema(source: Any) -> dict[str, Any]:
    """The options that a Parquet file carries, as those from `offrl convert` do."""
    if not isinstance(source, Path) or source.suffix.lower() not in PARQUET:
        return {}
    with _reading(source, Schema()):
        about = pq.read_schema(source).metadata or {}
        seal = {SEAL: about[SEAL.encode()].decode()} if SEAL.encode() in about else {}
        return unsealed(json.loads(about.get(b"offrl", "{}")) | seal)


def extent_of(path: Path) -> Extent | None:
    """Of the tables, only Parquet can be entered in the middle."""
    with _reading(path, Schema()):
        return Extent(pq.read_metadata(path).num_rows, True) if suffix_of(path) in PARQUET else None


def _open(source: Any, schema: Schema, wanted: Sequence[str], budget: Budget) -> Opened:
    if isinstance(source, Stretch):
        return columnar.open_stretch(source, wanted)
    if not isinstance(source, Path):
        return columnar.open_frame(source)
    suffix = suffix_of(source)
    if suffix in PARQUET:
        return columnar.open_parquet(source, wanted, budget)
    if suffix in (".xlsx", ".xlsm"):
        return excel.open_sheet(source, schema, wanted)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return json_lines.open_lines(source, schema)
    return delimited.open_text(source, schema, wanted)


@contextmanager
def _reading(source: Path | str, schema: Schema) -> Iterator[None]:
    with reporting_damage(source):
        if isinstance(source, Path):
            require_content(source)
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f"{source} is not {schema.encoding or 'UTF-8'} text. Name its encoding, such as "
                    "--encoding cp1252 (Excel on Windows) or --encoding utf-16."
                ) from error
            raise
