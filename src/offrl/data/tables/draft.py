"""A first look at a table: its columns, and a schema guessed from their names."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from offrl.data.memory import Budget
from offrl.data.schema import Schema
from offrl.data.tables import files, numbers
from offrl.data.tables.labels import as_text
from offrl.data.tables.layout import empty_rows
from offrl.data.tables.names import TIME, resembles
from offrl.errors import InputError

HINTS = {
    "episode": r"(episode|eps|ep|batch|run|trajectory|traj|trial|session|lot)( id| no| number)?",
    "time": TIME,
    "reward": r"(.* )?(reward|rewards|profit|yield)( .*)?",
    "cost": r"(.* )?(cost|loss|penalty)( .*)?",
    "terminal": r"(is )?(terminal|terminals|terminated|done|failed|tripped)",
    "timeout": r"(is )?(timeout|timeouts|truncated)",
}
ACTION = r"(action|actions|act|command)( .*)?|.* (action|command|setpoint)"
ESSENTIAL = {"action": '["COLUMN=LOW:HIGH"]', "reward": '"COLUMN"', "episode": '"COLUMN"', "time": '"COLUMN"'}
FEW = 20


@dataclass
class _Column:
    name: str
    blank: int = 0
    numeric: int = 0
    textual: int = 0
    low: float = np.inf
    high: float = -np.inf
    labels: dict[str, None] = field(default_factory=dict)  # The first cells that are not numbers.

    def add(self, cells: pa.Array, mark: str) -> None:
        values, wrong = numbers.parse(cells, mark)
        finite = values[np.isfinite(values)]
        self.numeric += len(finite)
        self.textual += int(wrong.sum())
        self.blank += len(cells) - len(finite) - int(wrong.sum())
        self.low, self.high = finite.min(initial=self.low), finite.max(initial=self.high)
        if len(self.labels) <= FEW and not pa.types.is_nested(cells.type):
            self.labels |= dict.fromkeys(as_text(cells.filter(wrong).unique()[: FEW + 1]).to_pylist())

    @property
    def kind(self) -> str:
        if self.numeric > self.textual:
            return "numbers and text" if self.textual else "numbers"
        if self.labels and all(re.match(r"\d+[-./ ]\w+[-./ ]\d+", label) for label in self.labels):
            return "dates"
        return "text" if self.textual else "empty"

    def describe(self) -> dict[str, Any]:
        span = {"min": float(self.low), "max": float(self.high)} if self.numeric else {}
        examples = [label[:24] for label in list(self.labels)[:3]]
        return {
            "name": self.name,
            "kind": self.kind,
            "blank": self.blank,
            "examples": " | ".join(examples),
            **span,
        }


def draft(source: Any, schema: Schema) -> dict[str, Any]:
    rows, mark = 0, schema.decimal
    with files.opened(source, schema, [], Budget()) as table:
        columns = [_Column(name) for name in table.header.names]
        for batch in table.batches:
            kept = ~(empty_rows(batch.columns) & table.has_layout) & ~np.isin(
                batch.lines, schema.skip_rows or ()
            )
            cells = [numbers.without_marks(each.filter(kept), schema.na or ()) for each in batch.columns]
            mark = mark or numbers.evident_mark(cells)
            rows += int(kept.sum())
            for column, each in zip(columns, cells, strict=True):
                column.add(each, mark or ".")
    if not rows:
        raise InputError(f"{table.origin} has no rows. Log at least one step.")
    columns = [column for column in columns if column.name]
    return {
        "rows": rows,
        "columns": [column.describe() for column in columns],
        "schema": _as_toml(_guess(columns) | schema.to_json()),
        "warnings": [
            f"The columns of {table.origin} have no roles yet. The draft guesses them from their names: "
            "save it, correct it, and give it with --schema."
        ],
    }


def _guess(columns: list[_Column]) -> dict[str, Any]:
    left = {column.name: column for column in columns if column.kind != "empty"}

    def named(pattern: str) -> list[str]:
        return [name for name in left if resembles(name, pattern)]

    guessed: dict[str, Any] = {}
    for option, pattern in HINTS.items():
        matches = named(pattern) + [name for name in left if option == "time" and left[name].kind == "dates"]
        if matches and not (option == "cost" and "reward" in guessed):
            guessed[option] = left.pop(matches[0]).name
    if actions := [left.pop(name) for name in named(ACTION)]:
        guessed["action"] = [column.name for column in actions]
        if actions[0].kind == "text":
            guessed["discrete"] = True
    categories = [name for name, each in left.items() if each.kind == "text" and 1 < len(each.labels) <= FEW]
    guessed["obs"] = [name for name, each in left.items() if each.low < each.high or name in categories]
    return guessed | ({"categorical": categories} if categories else {})


def _as_toml(options: dict[str, Any]) -> str:
    def written(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{written(key)} = {written(each)}" for key, each in value.items()) + "}"
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

    lines = [f"{option} = {written(value)}" for option, value in options.items()]
    stated = {*options, *["reward"] * ("cost" in options)}
    return "\n".join(
        lines + [f"# {option} = {form}" for option, form in ESSENTIAL.items() if option not in stated]
    )
