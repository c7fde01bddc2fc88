"""Everything that a trial needs in order to go on, stored under names that this package owns."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from offrl.policy import ObservationScaler
from offrl.rewards import RewardScaler
from offrl.spec import Spec
from offrl.storage import Arrays, load_archive, save_archive, under
from offrl.training.preparation import Preparation
from offrl.version import __version__

_GROUPS = ("state", "buffer", "episodes", "totals")


@dataclass(frozen=True)
class Recipe:
    """What a trial was asked to do."""

    agent: str
    seed: int
    settings: dict[str, Any]
    env: str | None
    fingerprint: str | None
    source: dict[str, Any] | None  # The arguments of `load` that read the logs.
    evaluation: str | None = None  # How its returns are measured.
    online: bool = False
    envs: int = 0  # How many environments it acts in.
    parent: str | None = None  # Identifies the checkpoint that fine-tuning started from.
    schema: dict[str, Any] | None = None  # What the columns of its table mean.
    env_preset: str | None = None
    label: str | None = None  # What a report calls its agent, with any swept settings.
    task: str | None = None  # Its name in a suite,
    reference_returns: list[float] | None = None  # and the returns that score 0 and 100.
    compare_with_logs: bool = True  # False where their returns are not counted as the environment's are.
    code: str | None = None  # A digest of the user's own agent.
    choices: list[dict[str, Any]] = field(
        default_factory=list
    )  # `settings` taken from the logs, and `reason`.

    def logged_return(self, data: Any) -> float | None:
        """Of a `Dataset`, or of what stands for one."""
        return data.mean_return if data and data.rewarded and self.compare_with_logs else None

    @property
    def taken_from_logs(self) -> set[str]:
        return {name for choice in self.choices for name in choice["settings"]}


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    preparation: Preparation
    step: int
    state: Arrays
    evaluations: list[tuple[int, float]] = field(default_factory=list)  # (step, mean return)
    buffer: Arrays = field(default_factory=dict)  # Priorities, and online the replay buffer,
    episodes: Arrays = field(default_factory=dict)  # and the way back into the episodes in progress.
    totals: Arrays = field(default_factory=dict)  # Each metric's sum and count since the last row.
    best: bytes = b""  # The best policy's file, since the one on disk may be from after this step.

    def save(self, path: Path) -> None:
        scaler = self.preparation.observations
        arrays = {"scaler/mean": scaler.mean, "scaler/gain": scaler.gain}
        arrays["best"] = np.frombuffer(self.best, np.uint8)
        for group in _GROUPS:
            arrays |= {f"{group}/{name}": array for name, array in getattr(self, group).items()}
        manifest = {
            "recipe": asdict(self.recipe),
            "spec": scaler.spec.to_json(),
            "rewards": asdict(self.preparation.rewards),
            "step": self.step,
            "evaluations": self.evaluations,
            "versions": {"offrl": __version__, "jax": jax.__version__, "numpy": np.__version__},
        }
        save_archive(path, "checkpoint", arrays, manifest)

    @staticmethod
    def load(path: Path) -> Checkpoint:
        arrays, manifest = load_archive(path, "checkpoint")
        scaler = ObservationScaler(
            Spec.from_json(manifest["spec"]), arrays["scaler/mean"], arrays["scaler/gain"]
        )
        return Checkpoint(
            recipe=Recipe(**manifest["recipe"]),
            preparation=Preparation(scaler, RewardScaler(**manifest["rewards"])),
            step=manifest["step"],
            evaluations=[(step, mean) for step, mean in manifest["evaluations"]],
            best=arrays["best"].tobytes(),
            **{group: under(f"{group}/", arrays) for group in _GROUPS},
        )
