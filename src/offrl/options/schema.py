"""The options of `load`, from keywords, flags or a TOML file, checked and held as plain JSON values."""

from __future__ import annotations

import csv
import difflib
import math
import os
import tomllib
import zoneinfo
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from offrl.errors import InputError
from offrl.options.fields import fields_of, option

SchemaSource = str | os.PathLike[str] | Mapping[str, Any]

UNBOUNDED = 1e38  # Environments often write the largest float32 for "no bound".
MAX_CHOICES, MAX_MIXED_CHOICES = 65_536, 64
MAX_HISTORY = 1024
MAX_OFFSET = 10**6
_OFFSETS = -MAX_OFFSET, MAX_OFFSET
REMEMBERED = ("action_offset", "reward_offset", "time_limit", "na", "valid")  # Of logs that are no tables.
QUOTING = "Put a name that holds a comma in double quotes."


def _listed(text: str) -> list[str]:
    """A name that holds a comma may stand in double quotes, as in a CSV file."""
    return [
        name.strip() for name in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    ]


def _names(flag: str, given: Any) -> list[str]:
    if isinstance(given, str):
        given = _listed(given)
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, set) else []
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise InputError(
            f"{flag} got {given!r}. Give a list with a different name for each column. {QUOTING}"
        )
    return names


def _bounded_names(flag: str, given: Any) -> dict[str, list[float] | None]:
    if isinstance(given, Mapping):
        return {name: _interval(flag, name, given[name]) for name in _names(flag, given)}
    bounds: dict[str, list[float] | None] = {}
    for item in _listed(given) if isinstance(given, str) else _names(flag, given):
        name, equals, pair = (piece.strip() for piece in item.rpartition("="))
        if not equals or (pair[:1].isalpha() and ":" not in pair):  # Such as SP=PV.
            name, equals = item, ""
        if name in bounds:
            raise InputError(f"{flag} names '{name}' twice. Give each action its own name. {QUOTING}")
        try:
            low, high = map(float, pair.split(":")) if equals else (0, 0)
        except ValueError as error:
            raise InputError(
                f"Cannot read the bounds in {flag} {item}. Write {name}=LOW:HIGH, or if all that is the "
                f"column's name, {item}=LOW:HIGH."
            ) from error
        bounds[name] = _interval(flag, name, (low, high)) if equals else None
    _names(flag, bounds)
    return bounds


def _interval(flag: str, name: str, pair: Any) -> list[float] | None:
    if pair is None:
        return None
    fault = InputError(f"{flag} gives '{name}' the bounds {pair!r}. Give two finite numbers, low then high.")
    try:
        low, high = map(float, pair)
        ordered = not isinstance(pair, str) and -UNBOUNDED < low <= high < UNBOUNDED
    except (TypeError, ValueError) as error:
        raise fault from error
    if not ordered:
        raise fault
    return [low, high]


def _text(flag: str, given: Any) -> str:
    if not isinstance(given, str) or not given.strip():
        raise InputError(f"{flag} got {given!r}. Give one name.")
    return given.strip()


def _texts(flag: str, given: Any) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | Real) for item in items):
        raise InputError(f"{flag} got {given!r}. Give a list of texts or numbers.")
    return [str(item).strip() for item in items]


def _date_and_time(flag: str, given: Any) -> str:
    return _text(flag, ",".join(_names(flag, given)) if isinstance(given, list | tuple) else given)


def _numbers(flag: str, given: Any) -> list[float]:
    try:
        return [float(item) for item in _texts(flag, given)]
    except ValueError as error:
        raise InputError(f"{flag} got {given!r}. Give numbers.") from error


def _rows(default: Any, metavar: str, doc: str, least: int = 1, most: int | None = None) -> Any:
    span = f"{least} or more" if most is None else f"from {least:,} to {most:,}"
    cure = f"Give a whole number of rows, {span}."
    return option(default, metavar, doc, at_least=least, at_most=most or 2**62, cure=cure)


def _switch(default: Any, doc: str, opposite: str = "") -> Any:
    return option(default, "", doc, cure="Give true or false.", opposite=opposite)


def _column(doc: str) -> Any:
    return option(None, "COL", doc, parse=_text)


def _columns(doc: str) -> Any:
    return option(None, "COLS", doc, parse=_names)


def _lines(flag: str, given: Any) -> list[int]:
    items = given.split(",") if isinstance(given, str) else _texts(flag, given)
    if not all(item.strip().isdecimal() and len(item) < 18 for item in items):
        raise InputError(f"{flag} got {given!r}. Give line numbers, counted from 1, such as 2,3.")
    return [int(item) for item in items]


def _factor(flag: str, given: Any) -> float:
    if not isinstance(given, Real) or not math.isfinite(given) or not given:
        raise InputError(f"{flag} got {given!r}. Give a finite number other than 0.")
    return float(given)


def _formulas(flag: str, given: Any) -> dict[str, str]:
    pairs = (
        given.items() if isinstance(given, Mapping) else (i.partition("=")[::2] for i in _texts(flag, given))
    )
    formulas: dict[str, str] = {}
    for name, formula in (map(str.strip, map(str, pair)) for pair in pairs):
        if name in formulas:
            raise InputError(
                f"{flag} makes '{name}' twice. Give each step its own name, or write one formula."
            )
        formulas[name] = formula
    if not all([*formulas, *formulas.values()]):
        raise InputError(f"{flag} got {given!r}. Write NAME=EXPRESSION.")
    return formulas


def _for_each(flag: str, given: Any, kind: type, wanted: str) -> dict[str, Any]:
    pairs = (
        given.items() if isinstance(given, Mapping) else (i.rpartition("=")[::2] for i in _texts(flag, given))
    )
    limits: dict[str, Any] = {}
    for name, text in (map(str.strip, map(str, pair)) for pair in pairs):
        try:
            limit = float(text)
        except ValueError:
            limit = 0
        if not name or not 0 < limit < (2**24 if kind is int else UNBOUNDED) or kind(limit) != limit:
            raise InputError(f"{flag} got {given!r}. Write {wanted}.")
        if limits.setdefault(name, kind(limit)) != limit:
            raise InputError(f"{flag} gives '{name}' both {limits[name]:g} and {limit:g}. Keep one.")
    return limits


def _moves(flag: str, given: Any) -> dict[str, float]:
    return _for_each(flag, given, float, "COL=X, where X is a number above 0 in the action's units")


def _dwells(flag: str, given: Any) -> dict[str, int]:
    return _for_each(flag, given, int, "COL=N, where N is a whole number of steps, 1 or more")


def _vocabularies(flag: str, given: Any) -> dict[str, list[str]]:
    if not isinstance(given, Mapping):
        raise InputError(f"'labels' got {given!r}. Give each column's name with a list of its labels.")
    return {str(name): _names(f"'labels' of '{name}'", _texts(flag, each)) for name, each in given.items()}


def _encoding(flag: str, given: Any) -> str:
    try:
        "".encode(_text(flag, given))
    except (LookupError, ValueError) as error:
        raise InputError(f"{flag} got {given!r}. Give a name such as cp1252 or utf-16.") from error
    return given


def _zone(flag: str, given: Any) -> str:
    try:
        return zoneinfo.ZoneInfo(_text(flag, given)).key
    except (LookupError, OSError, ValueError) as error:
        raise InputError(f"{flag} got {given!r}. Give a name such as Europe/Berlin or UTC.") from error


def _duration(flag: str, given: Any) -> str:
    return _text(flag, str(given))


@dataclass(frozen=True)
class Schema:
    """How logs are read. Each field is the flag of the same name, and docs/tables.md explains them."""

    obs: list[str] | None = _columns("What is observed: names or globs, with commas between.")
    next_obs: list[str] | None = _columns(
        "Where each row holds its next observation, if not under next_NAME."
    )
    action: dict[str, list[float] | None] | None = option(
        None, "COLS", "What is chosen, with any bounds: heater=0:120,valve.", parse=_bounded_names
    )
    reward: str | None = _column("What to raise.")
    cost: str | None = _column("What to lower, in place of a reward.")
    episode: str | None = _column("Group the rows by this.")
    time: str | None = option(
        None, "COL", "Order the rows by this, or by two: Date,Time.", parse=_date_and_time
    )
    in_order: bool = _switch(False, "The rows are in order, whatever other columns suggest.")
    terminal: str | None = _column("Set where the task itself ended.")
    timeout: str | None = _column("Set where only the record ended.")
    time_limit: int | None = _rows(None, "N", "Episodes of N steps timed out, and shorter ones terminated.")
    one_step: bool = _switch(False, "Every row terminates.")
    action_offset: int | None = _rows(
        None, "K", "Observation t goes with the action of row t + K.", *_OFFSETS
    )
    reward_offset: int | None = _rows(
        None, "K", "Observation t goes with the reward of row t + K.", *_OFFSETS
    )
    derive: dict[str, str] | None = option(
        None, "NAME=EXPR", "Compute a column.", parse=_formulas, repeatable=True
    )
    segment: int | None = _rows(None, "N", "Cut episodes after N rows.")
    max_gap: str | None = option(
        None, "DURATION", "Cut episodes at longer gaps, such as 5min.", parse=_duration
    )
    na: list[str] | None = option(None, "TEXT", "A mark for a missing value.", parse=_texts, repeatable=True)
    valid: list[float] | None = option(
        None,
        "NUMBER",
        "A far value that is a true reading, and no error code.",
        parse=_numbers,
        repeatable=True,
    )
    skip_rows: list[int] | None = option(None, "LIST", "Lines to leave out, counted from 1.", parse=_lines)
    timezone: str | None = option(
        None, "ZONE", "The zone of local times, such as Europe/Berlin.", parse=_zone
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        None, "dmy|mdy|ymd", "How to read 01/02/24.", cure="Give 'dmy' or 'mdy' or 'ymd'."
    )
    decimal: Literal[".", ","] | None = option(
        None, "MARK", "The decimal mark: a point or a comma.", cure="Give '.' or ','."
    )
    discrete: bool | None = _switch(None, "Say what the actions are.", opposite="--continuous")
    choices: list[str] | None = _columns("Action columns that take only their logged values.")
    max_move: dict[str, float] | None = option(
        None, "COL=X", "The action changes by at most X in a step.", parse=_moves, repeatable=True
    )
    min_dwell: dict[str, int] | None = option(
        None, "COL=N", "After a change, the action stays for N steps.", parse=_dwells, repeatable=True
    )
    keep: list[str] | None = option(
        None, "EXPR", "What should always hold, such as 'temp < 90'.", parse=_texts, repeatable=True
    )
    categorical: list[str] | None = _columns("Observed columns that hold labels.")
    mask: list[str] | None = _columns("For each discrete action, whether it was allowed.")
    propensity: str | None = _column("The probability of the logged discrete action.")
    history: int = _rows(0, "K", "The policy sees the last K observations.", 0, MAX_HISTORY)
    encoding: str | None = option(
        None, "NAME", "For text that is not UTF-8, such as cp1252.", parse=_encoding
    )
    sheet: str | None = option(None, "NAME", "Which sheet of a workbook.", parse=_text)
    action_scale: float | None = option(None, "X", "Multiply the logged actions by X.", parse=_factor)
    as_d4rl: bool = _switch(False, "Keep just the rows that D4RL's own loader keeps.")
    window: int | None = option(
        None,
        "MB",
        "Read the logs in windows of this size, as happens by itself if they do not fit.",
        at_least=1,
        at_most=10**6,
        cure="Give a whole number of megabytes, 1 or more.",
    )
    # What a policy remembers of its logs:
    labels: dict[str, list[str]] | None = option(None, "", "", parse=_vocabularies)
    ranges: dict[str, list[float] | None] | None = option(None, "", "", parse=_bounded_names)

    @property
    def labelled_actions(self) -> list[str]:
        """The action columns whose cells are labels, even if they are numbers."""
        return list((self.action if self.discrete else self.choices) or ())

    def without(self, *options: str) -> Schema:
        return replace(self, **{name: getattr(Schema, name) for name in options})

    def only(self, *options: str) -> Schema:
        return Schema(**{name: getattr(self, name) for name in options})

    def to_json(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = vars(Schema())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


def settle(*layers: SchemaSource | None) -> Schema:
    """Each layer overrides those before it. An option that is None counts as not given."""
    checks = fields_of(Schema)
    options: dict[str, Any] = {}
    for layer in layers:
        given = {}
        for key, value in (layer if isinstance(layer, Mapping) else _read_toml(layer)).items():
            name = str(key).replace("-", "_")
            if name not in checks:
                nearest = difflib.get_close_matches(name, checks) or checks
                raise InputError(f"There is no option '{key}'. Did you mean {' or '.join(nearest)}?")
            if value is not None:
                given[name] = checks[name].check_option(value, f"{checks[name].flag} got {value!r}.")
        if {"reward", "cost"} <= given.keys():
            raise InputError("--reward and --cost are both given. Keep one, or combine them with --derive.")
        if {"reward", "cost"} & given.keys():
            options |= {"reward": None, "cost": None}
        if "derive" in given:
            given["derive"] = options.get("derive", {}) | given["derive"]
        options |= given
    return Schema(**options)


def states(schema: SchemaSource | None, name: str) -> bool:
    """Whether it gives an option, even at its default."""
    return (schema if isinstance(schema, Mapping) else _read_toml(schema)).get(name) is not None


def _read_toml(path: str | os.PathLike[str] | None) -> dict[str, Any]:
    try:
        return {} if path is None else tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The schema {path} cannot be read: {error}. Give a TOML file in UTF-8.") from error
