"""The arguments and flags that several commands share, and how their text is read."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offrl.errors import InputError


def option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Overwrite what --out holds.")]
Seed = Annotated[int, Option("--seed", metavar="S", help="Fixes every random draw.")]
PolicyPath = Annotated[Path, Argument(metavar="POLICY", help="A policy file, or a run folder.")]
Env = Annotated[str, option("--env", "ID", "A Gymnasium environment.")]

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, globs or Minari ids.")]

RunOut = Annotated[Path, option("--out", "RUN", "The run folder. The same command resumes it.")]
Preset = Annotated[str | None, option("--preset", "NAME", "A published recipe; see `offrl agents NAME`.")]
Settings = Annotated[list[str] | None, option("--set", "[AGENT.]KEY=VALUE", "Change a setting. Repeatable.")]
EnvPreset = Annotated[
    str | None, option("--env-preset", "atari|minatar|dmc-pixels", "How to play --env from pixels.")
]
Aux = Annotated[str | None, option("--aux", "mico", "Add MICo's loss. --set mico.KEY=VALUE changes it.")]
Envs = Annotated[int, Option("--envs", metavar="N", help="Online: copies that step together.")]
Sample = Annotated[bool, Option("--sample", help="Draw actions from the policy's distribution.")]
EvalSample = Annotated[bool, Option("--eval-sample", help="Evaluate with sampled actions.")]
EvalEvery = Annotated[int | None, option("--eval-every", "N", "Steps between evaluations.")]
EvalEpisodes = Annotated[int, Option("--eval-episodes", metavar="N", help="Episodes in each evaluation.")]
Patience = Annotated[int | None, option("--patience", "N", "Stop after N evaluations with no new best.")]
CheckpointEvery = Annotated[
    int | None, option("--checkpoint-every", "N", "Steps between checkpoints, in place of 30 seconds.")
]


def read_settings(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write --set {assignment}=VALUE.")
        settings[key] = value
    return settings
