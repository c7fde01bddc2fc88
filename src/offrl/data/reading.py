"""From sources to their transitions, by one of two ways: as tables, or as arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from offrl.data.arrays.assembly import assemble, cut_logs
from offrl.data.dataset import Dataset
from offrl.data.formats import rllib
from offrl.data.formats.files import read_logs
from offrl.data.sources import TABLE_SUFFIXES, TEXT_SUFFIXES, Frame, path_of, suffix_of
from offrl.errors import InputError
from offrl.options.schema import Schema


class Read(NamedTuple):
    data: Dataset
    is_own: bool  # offrl wrote it, so it came from an environment or was read once already.


def read(sources: Sequence[Any], schema: Schema) -> Read:
    if are_tables(sources):
        from offrl.data.tables.assembly import load_tables  # pandas and pyarrow are slow to import.

        return Read(load_tables(sources, schema), bool(stated_schema(sources)))
    cuts = cut_logs(read_logs(sources, schema), schema)
    return Read(assemble(cuts, schema), all(cut.log.own for cut in cuts))


def stated_schema(sources: Sequence[Any]) -> dict[str, Any]:
    """The options that the first source carries, as a Parquet file from `offrl convert` does."""
    if not are_tables(sources):
        return {}
    from offrl.data.tables.files import own_schema

    return own_schema(path_of(sources[0]))


def are_tables(sources: Sequence[Any]) -> bool:
    kinds = {
        _is_table(each): each if isinstance(each, Path) else "the data" for each in map(path_of, sources)
    }
    if len(kinds) > 1:
        raise InputError(
            f"{kinds[True]} is a table and {kinds[False]} is not. Load them apart, or name only the files "
            "of one kind."
        )
    return True in kinds


def _is_table(source: Any) -> bool:
    if not isinstance(source, Path):
        return isinstance(source, Frame)
    if source.suffix.lower() in (".xls", ".xlsb", ".ods"):
        raise InputError(f"{source} is a kind of workbook that is not read. Save it as .xlsx or .csv.")
    if source.suffix.lower() in TEXT_SUFFIXES and source.is_file() and os.access(source, os.R_OK):
        with source.open("rb") as stream:
            return bool(re.search(rb"[,;\t|]", stream.read(2**16)))
    return suffix_of(source) in TABLE_SUFFIXES and not source.is_dir() and not rllib.wrote(source)
