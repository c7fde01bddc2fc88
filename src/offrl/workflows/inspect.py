"""`offrl.inspect`."""

from __future__ import annotations

from typing import Any

from offrl.data import Dataset, load, summarise
from offrl.data.reading import are_tables, stated_schema
from offrl.data.sources import find
from offrl.data.vetting import Logs
from offrl.options.schema import SchemaSource, settle


def inspect(data: Dataset | Logs, *, schema: SchemaSource | None = None, **options: Any) -> dict[str, Any]:
    """Account for every row of the logs, with their returns, each column's range and any warnings.

    The options are those of `offrl.load`. For a table whose columns have no roles yet, the result has only
    `rows`, `columns`, `warnings` and `schema`, which is the text of a drafted TOML file.
    """
    if isinstance(data, Dataset):
        return summarise(data)
    sources = find(data)
    if are_tables(sources):
        from offrl.data.tables.draft import draft

        given = settle(stated_schema(sources), schema, options)
        if not (given.obs or given.action or given.reward or given.cost):
            return draft(sources[0], given)
    return summarise(load(sources, schema=schema, **options))
