"""The flags that say how to read logs. Every command that takes DATA takes them all."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from offrl.cli.flags import option

TableFlags = Callable[[], dict[str, Any]]
"""Gives the flags that the user set, as keywords of `load`."""


def _flag(kind: Any, name: str, metavar: str, text: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, option(name, metavar, text)]
    keyword = name.split("/")[0].removeprefix("--").replace("-", "_")
    return inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_FLAGS = [
    _flag(str, "--schema", "FILE.toml", "Read these flags from a file. `offrl inspect` drafts one."),
    _flag(str, "--obs", "COLS", "What is observed: names or globs, with commas between."),
    _flag(str, "--action", "COLS", "What is chosen, with any bounds: heater=0:120,valve."),
    _flag(str, "--reward", "COL", "What to raise."),
    _flag(str, "--cost", "COL", "What to lower, in place of a reward."),
    _flag(str, "--episode", "COL", "Group the rows by this."),
    _flag(str, "--time", "COL", "Order the rows by this."),
    _flag(str, "--terminal", "COL", "Set where the task itself ended."),
    _flag(str, "--timeout", "COL", "Set where only the record ended."),
    _flag(int, "--time-limit", "N", "Episodes shorter than N steps terminated."),
    _flag(bool, "--one-step", "", "Every row terminates."),
    _flag(int, "--action-offset", "K", "Observation t goes with the action of row t + K."),
    _flag(int, "--reward-offset", "K", "Observation t goes with the reward of row t + K."),
    _flag(list[str], "--derive", "NAME=EXPR", "Compute a column. Repeatable."),
    _flag(int, "--segment", "N", "Cut episodes after N rows."),
    _flag(str, "--max-gap", "DURATION", "Cut episodes at longer gaps, such as 5min."),
    _flag(list[str], "--na", "TEXT", "A mark for a missing value. Repeatable."),
    _flag(str, "--skip-rows", "LIST", "Lines to leave out, counted from 1."),
    _flag(str, "--timezone", "ZONE", "The zone of local times, such as Europe/Berlin."),
    _flag(str, "--date-order", "dmy|mdy|ymd", "How to read 01/02/24."),
    _flag(str, "--decimal", "MARK", "The decimal mark: a point or a comma."),
    _flag(bool, "--discrete/--continuous", "", "Say what the actions are."),
    _flag(str, "--categorical", "COLS", "Observed columns that hold labels."),
    _flag(str, "--mask", "COLS", "For each discrete action, whether it was allowed."),
    _flag(str, "--propensity", "COL", "The probability of the logged discrete action."),
    _flag(int, "--history", "K", "The policy sees the last K observations."),
    _flag(str, "--encoding", "NAME", "For text that is not UTF-8, such as cp1252."),
    _flag(str, "--sheet", "NAME", "Which sheet of a workbook."),
    _flag(float, "--action-scale", "X", "Multiply the logged actions by X."),
    _flag(bool, "--as-d4rl", "", "Keep just the rows that D4RL's own loader keeps."),
]


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags in place of a command's `table` parameter."""
    own = inspect.signature(command).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        values = {flag.name: given.pop(flag.name) for flag in _FLAGS}
        command(**given, table=lambda: {name: value for name, value in values.items() if value is not None})

    parameters = [each for name, each in own.items() if name != "table"] + _FLAGS
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
