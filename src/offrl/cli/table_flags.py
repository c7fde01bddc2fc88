"""The flags that say how to read logs. Every command that takes DATA takes them all."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from offrl.cli.flags import option
from offrl.errors import InputError

TableFlags = Callable[[], dict[str, Any]]
"""Gives the arguments of `load`. A command calls it where its errors are reported."""

Obs = Annotated[str | None, option("--obs", "NAMES", "Name the observation's columns, in order.")]
Action = Annotated[
    str | None,
    option("--action", "NAMES", "Name the actions in order, with any bounds: heater=0:120,valve."),
]
IsDiscrete = Annotated[
    bool | None, Option("--discrete/--continuous", help="Say what the actions are.", show_default=False)
]
Segment = Annotated[int | None, option("--segment", "N", "Cut episodes after N rows.")]
AsD4rl = Annotated[bool, Option("--as-d4rl", help="Keep just the rows that D4RL's own loader keeps.")]


def _arguments(
    obs: Obs = None,
    action: Action = None,
    discrete: IsDiscrete = None,
    segment: Segment = None,
    as_d4rl: AsD4rl = False,
) -> dict[str, Any]:
    return {
        "obs": [name.strip() for name in obs.split(",")] if obs else None,
        "action": _read_actions(action) if action else None,
        "discrete": discrete,
        "segment": segment,
        "as_d4rl": as_d4rl,
    }


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags in place of a command's `table` parameter."""
    own, flags = inspect.signature(command).parameters, inspect.signature(_arguments).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        texts = {name: given.pop(name) for name in flags}
        command(**given, table=lambda: _arguments(**texts))

    parameters = [each for name, each in own.items() if name != "table"] + list(flags.values())
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _read_actions(text: str) -> dict[str, tuple[float, float] | None]:
    actions: dict[str, tuple[float, float] | None] = {}
    for item in text.split(","):
        name, equals, bounds = (piece.strip() for piece in item.partition("="))
        if name in actions:
            raise InputError(f"--action names '{name}' twice. Give each action its own name.")
        low, _, high = bounds.partition(":")
        try:
            actions[name] = (float(low), float(high)) if equals else None
        except ValueError as error:
            raise InputError(f"Cannot read the bounds in --action {item}. Write {name}=LOW:HIGH.") from error
    return actions
