"""The arguments and flags that several commands share, and how their text is read."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Overwrite what --out holds.")]
Seed = Annotated[int, Option("--seed", metavar="S", help="Fixes every random draw.")]
PolicyPath = Annotated[Path, Argument(metavar="POLICY", help="A policy file, or a run folder.")]
Env = Annotated[str, option("--env", "ID", "A Gymnasium environment.")]

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, globs or Minari ids.")]

RunOut = Annotated[Path, option("--out", "RUN", "The run folder. The same command resumes it.")]
EnvPreset = Annotated[
    str | None, option("--env-preset", "atari|minatar|dmc-pixels", "How to play --env from pixels.")
]
Sample = Annotated[bool, Option("--sample", help="Draw actions from the policy's distribution.")]
