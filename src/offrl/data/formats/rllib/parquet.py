"""RLlib's Parquet: a row for each step, or a packed episode in each cell."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from offrl.data.formats import pickles
from offrl.data.formats.rllib import packed_episodes
from offrl.data.formats.rllib.fragments import LABELS, NUMBERS, REQUIRED, Fragment, decode
from offrl.data.memory import Budget, check_depth
from offrl.errors import InputError

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
BYTES = (pa.binary(), pa.large_binary())
TEXT = (pa.string(), pa.large_string())


def recognises(path: Path) -> bool:
    schema = pq.read_schema(path)
    if _holds_episodes(schema):
        return True
    if not {*REQUIRED, "new_obs"} <= set(schema.names):
        return False
    return "eps_id" in schema.names or not pa.types.is_primitive(schema.field("obs").type)


def read(path: Path, budget: Budget) -> Iterator[Fragment]:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        packed = _holds_episodes(file.schema_arrow)
        names = [name for name in file.schema_arrow.names if packed or name in NUMBERS + LABELS]
        _check_size(path, file.metadata, names, budget)
        row = 0
        for batch in file.iter_batches(1 if packed else 1024, columns=names, use_threads=False):
            batch.validate(full=True)
            if packed:
                yield from packed_episodes.read(f"{path}, row {row}", batch[0][0].as_py(), budget)
            else:
                yield _steps(f"{path}, from row {row}" if row else str(path), batch, budget)
            row += len(batch)
        if row != file.metadata.num_rows:
            raise ValueError(f"it states {file.metadata.num_rows:,} rows and holds {row:,}")


def _holds_episodes(schema: pa.Schema) -> bool:
    return schema.names == ["item"] and schema.types[0] in BYTES


def _check_size(path: Path, metadata: pq.FileMetaData, names: list[str], budget: Budget) -> None:
    """Refuse by the declared size at once. The arrays themselves are claimed as they are decoded."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = sum(max(group.total_byte_size, 4 * group.num_rows * len(names)) for group in groups)
    budget.require_room(str(path), size)


def _steps(where: str, batch: pa.RecordBatch, budget: Budget) -> Fragment:
    columns = {
        field.name: values.to_pylist()
        if field.name in LABELS
        else _column(f"{where}: '{field.name}'", field, values, 0)
        for field, values in zip(batch.schema, batch.columns, strict=True)
    }
    return decode(where, columns, budget)


def _column(what: str, field: pa.Field, values: pa.Array, depth: int) -> Any:
    """The column in a form that `decode` takes."""
    check_depth(what, depth)
    if values.null_count:
        raise InputError(f"{what} has missing values. Fill them in or remove their episodes.")
    extension, shape = _extension(what, field)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    kind = values.type

    if extension == "ray.data.arrow_pickled_object":
        return [pickles.read(what, cell) for cell in values.to_pylist()]
    if extension == "ray.data.arrow_variable_shaped_tensor":
        raise InputError(f"{what} has rows of different sizes. Give every row the same shape.")
    if kind in TEXT + BYTES:
        return values.cast(pa.large_string()).to_pylist()
    if pa.types.is_struct(kind):
        members = zip(kind, values.flatten(), strict=True)
        return {member.name: _column(what, member, array, depth + 1) for member, array in members}
    if not isinstance(kind, LISTS):
        return values.to_numpy(zero_copy_only=False)

    if len(sizes := pc.unique(pc.list_value_length(values))) > 1:
        raise InputError(f"{what} has rows of different sizes. Give every row the same shape.")
    inner = _column(what, kind.value_field, values.flatten(), depth + 1)
    if not isinstance(inner, np.ndarray):
        raise InputError(f"{what} holds lists of {kind.value_type}, not of numbers. Store numeric arrays.")
    return inner.reshape(len(values), *((sizes[0].as_py(), *inner.shape[1:]) if shape is None else shape))


def _extension(what: str, field: pa.Field) -> tuple[str, Any]:
    """The name of the column's extension type, and a tensor's shape."""
    if isinstance(field.type, pa.BaseExtensionType):  # Arrow's own, or Ray's if the caller has imported it.
        axes = getattr(field.type, "permutation", None) or []
        if axes != sorted(axes):
            raise InputError(f"{what} is a tensor with permuted axes. Store it in row order.")
        return field.type.extension_name, getattr(field.type, "shape", None)
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    if not name.startswith("ray.data.arrow_tensor"):
        return name, None
    shape = metadata[b"ARROW:extension:metadata"]
    return name, json.loads(shape) if shape.startswith(b"[") else pickles.read(what, shape)
