"""RLlib's episode records: msgpack maps, with arrays as msgpack-numpy writes them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgpack
import numpy as np

from offrl.data.formats.pickles import number_type
from offrl.data.formats.rllib.fragments import Fragment, decode
from offrl.data.memory import Budget, check_depth
from offrl.errors import InputError
from offrl.spec import Discrete


def read(where: str, cell: bytes, budget: Budget) -> Iterator[Fragment]:
    """The record's steps, unless it has none."""
    record = msgpack.unpackb(cell, strict_map_key=False)
    if not isinstance(record, dict) or "observations" not in record:
        raise InputError(f"{where} is not a single agent's RLlib episode. Record one agent's episodes.")
    series = {name: record[name] for name in ("observations", "actions", "rewards")}
    outputs = record.get("extra_model_outputs") or {}
    series |= {name: outputs[name] for name in ("action_prob", "action_logp") if name in outputs}
    columns = {name: _series(f"{where}: '{name}'", each) for name, each in series.items()}

    steps = len(columns["rewards"])
    if steps != record["t"] - record["t_started"]:
        raise InputError(
            f"{where} runs from step {record['t_started']} to {record['t']}, but has {steps:,} rewards. "
            "Copy or write the file again."
        )
    if not steps:
        return
    observations = columns.pop("observations")
    last = np.arange(steps) == steps - 1
    columns |= {
        "obs": _rows(observations, slice(-1)),
        "new_obs": _rows(observations, slice(1, None)),
        "terminateds": last * record["is_terminated"],
        "truncateds": last * record["is_truncated"],
        "t": np.arange(record["t_started"], record["t"]),
        "eps_id": [record["id_"]] * steps,
        "agent_id": [record.get("agent_id")] * steps,
        "module_id": [record.get("module_id")] * steps,
    }
    # A Box is not taken for bounds: the record may hold the policy's output, before it was scaled to them.
    space = record["actions"].get("space") or {}
    is_discrete = space.get("space") == "discrete"
    choices = Discrete(int(space["n"]), int(space.get("start", 0))) if is_discrete else None
    yield replace(decode(where, columns, budget), choices=choices)


def _series(what: str, series: dict[str, Any]) -> Any:
    """A column without its lookback, which repeats the steps before the record."""
    data = series["data"]
    column = _value(what, data, 0) if series.get("finalized") else [_value(what, row, 0) for row in data]
    return _rows(column, slice(series["lookback"], None))


def _rows(column: Any, rows: slice) -> Any:
    if isinstance(column, dict):
        return {key: _rows(member, rows) for key, member in column.items()}
    if isinstance(column, tuple):
        return tuple(_rows(member, rows) for member in column)
    return column[rows]


def _value(what: str, item: Any, depth: int) -> Any:
    check_depth(what, depth)
    if isinstance(item, list):
        members = [_value(what, member, depth + 1) for member in item]
        # msgpack writes a tuple as a list. One of plain numbers is as well read as a vector.
        return (
            tuple(members)
            if any(isinstance(each, np.ndarray | dict | tuple) for each in members)
            else members
        )
    if not isinstance(item, dict):
        return item
    if b"nd" in item:
        return np.frombuffer(item[b"data"], number_type(what, item[b"type"])).reshape(item.get(b"shape", ()))
    if not all(isinstance(key, str) for key in item):
        raise InputError(f"{what} has keys that are not text. Use text keys, or a tuple.")
    return {key: _value(what, member, depth + 1) for key, member in item.items()}
