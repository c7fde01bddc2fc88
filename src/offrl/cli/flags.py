"""The arguments and flags that several commands share, and how their text is read."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import offrl
from offrl.errors import InputError

if TYPE_CHECKING:
    from offrl.data import Dataset


def _option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Overwrite what --out holds.")]
Seed = Annotated[int, Option("--seed", metavar="S", help="Fixes every random draw.")]
PolicyPath = Annotated[Path, Argument(metavar="POLICY", help="A policy file, or a run folder.")]
Env = Annotated[str, _option("--env", "ID", "A Gymnasium environment.")]

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, globs or Minari ids.")]
Obs = Annotated[str | None, _option("--obs", "NAMES", "Name the observation's columns, in order.")]
Action = Annotated[
    str | None,
    _option("--action", "NAMES", "Name the actions in order, with any bounds: heater=0:120,valve."),
]
IsDiscrete = Annotated[
    bool | None, Option("--discrete/--continuous", help="Say what the actions are.", show_default=False)
]
Segment = Annotated[int | None, _option("--segment", "N", "Cut episodes after N rows.")]
AsD4rl = Annotated[bool, Option("--as-d4rl", help="Keep just the rows that D4RL's own loader keeps.")]

RunOut = Annotated[Path, _option("--out", "RUN", "The run folder. The same command resumes it.")]
Preset = Annotated[str | None, _option("--preset", "NAME", "A published recipe; see `offrl agents NAME`.")]
Settings = Annotated[list[str] | None, _option("--set", "[AGENT.]KEY=VALUE", "Change a setting. Repeatable.")]
Envs = Annotated[int, Option("--envs", metavar="N", help="Online: copies that step together.")]
Sample = Annotated[bool, Option("--sample", help="Draw actions from the policy's distribution.")]
EvalSample = Annotated[bool, Option("--eval-sample", help="Evaluate with sampled actions.")]
EvalEvery = Annotated[int | None, _option("--eval-every", "N", "Steps between evaluations.")]
EvalEpisodes = Annotated[int, Option("--eval-episodes", metavar="N", help="Episodes in each evaluation.")]
Patience = Annotated[int | None, _option("--patience", "N", "Stop after N evaluations with no new best.")]
CheckpointEvery = Annotated[
    int | None, _option("--checkpoint-every", "N", "Steps between checkpoints, in place of 30 seconds.")
]


def read_settings(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write --set {assignment}=VALUE.")
        settings[key] = value
    return settings


def read_data(
    data: list[str],
    obs: str | None,
    action: str | None,
    discrete: bool | None,
    segment: int | None,
    as_d4rl: bool,
) -> Dataset:
    return offrl.load(
        data,
        obs=[name.strip() for name in obs.split(",")] if obs else None,
        action=_read_actions(action) if action else None,
        discrete=discrete,
        segment=segment,
        as_d4rl=as_d4rl,
    )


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
