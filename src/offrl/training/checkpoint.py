"""Everything that a trial needs in order to go on, stored under names that this package owns."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from offrl import __version__
from offrl.errors import InputError
from offrl.policy import ObservationScaler
from offrl.spec import Spec
from offrl.storage import Arrays, load_archive, save_archive
from offrl.training.preparation import Preparation, RewardScaler


@dataclass(frozen=True)
class Recipe:
    """What a trial was asked to do."""

    agent: str
    seed: int
    settings: dict[str, Any]
    env: str | None
    fingerprint: str | None
    source: dict[str, Any] | None  # The arguments of `load` that read the logs.


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    preparation: Preparation
    step: int
    state: Arrays
    evaluations: list[tuple[int, float]] = field(default_factory=list)  # (step, mean return)

    def save(self, path: Path) -> None:
        scaler = self.preparation.observations
        arrays = {"scaler/mean": scaler.mean, "scaler/gain": scaler.gain}
        arrays |= {f"state/{name}": array for name, array in self.state.items()}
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
            state=_under("state/", arrays),
            evaluations=[(step, mean) for step, mean in manifest["evaluations"]],
        )


def name_arrays(state: Any) -> Arrays:
    """Copies on the host, named by the fields that lead to them: `actor/network/body/layers/0/weight`."""
    return {_name(path): np.array(leaf) for path, leaf in jax.tree.leaves_with_path(state)}


def fill(template: Any, arrays: Arrays) -> Any:
    """A state like `template` that holds `arrays`, each in a buffer of its own so that it can be donated."""
    expected = {_name(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(template)}
    differing = set(expected.items()) ^ {(name, array.shape) for name, array in arrays.items()}
    if differing:
        raise InputError(
            f"The checkpoint does not fit the agent at {min(differing)[0]}. If the agent's code has "
            "changed, choose another --out, or start again with --force."
        )
    return jax.tree.map_with_path(lambda path, _: jax.device_put(arrays[_name(path)].copy()), template)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
