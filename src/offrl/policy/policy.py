"""A network with its scalers, bounds and names, and the file that holds them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from offrl.errors import InputError
from offrl.policy.network import LAYERS, Layer, Linear, Network
from offrl.policy.scaling import ActionScaler, ObservationScaler
from offrl.spec import MASK, Discrete, Observations, Spec
from offrl.storage import Arrays, load_archive, prepare_output, save_archive


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Takes observations and gives actions, both in the user's units."""

    scaler: ObservationScaler
    network: Network
    about: Mapping[str, Any] = field(default_factory=dict)  # The agent, settings and data behind it.

    @property
    def spec(self) -> Spec:
        return self.scaler.spec

    def __repr__(self) -> str:
        return f"<Policy: {self.about.get('agent')}, from {self.spec.describe_observation()}>"

    def act(self, observation: Any) -> np.ndarray:
        """The greedy action for one observation, or a row of actions for each of a batch."""
        return self._respond(observation, None)

    def sample(self, observation: Any, seed: int | np.random.Generator | None = None) -> np.ndarray:
        """Like `act`, but drawn from the policy's distribution. A deterministic policy just acts."""
        return self._respond(observation, np.random.default_rng(seed))

    def decide(self, observations: Observations, rng: np.random.Generator | None = None) -> np.ndarray:
        """Actions for a batch in a `Dataset`'s form, which is not checked. With `rng` they are sampled."""
        features, mask = self.scaler(observations), observations.get(MASK)
        return self._to_user(
            self.network.greedy(features, mask) if rng is None else self.network.sample(features, rng, mask)
        )

    def _respond(self, observation: Any, rng: np.random.Generator | None) -> np.ndarray:
        arrays = self.spec.split(observation)
        first = self.spec.parts[0]
        batch = arrays[first.name].shape[:1] if arrays[first.name].ndim > len(first.shape) else ()
        for part in self.spec.parts:
            array = arrays[part.name]
            if array.shape != (*batch, *part.shape):
                raise InputError(
                    f"'{part.name}' has shape {array.shape}. "
                    f"Give {self.spec.describe_observation()}, or a batch of them."
                )
            if not np.isfinite(array).all():
                raise InputError(f"'{part.name}' holds NaN or infinity. Give finite numbers.")
            for column, start, size in part.categories:
                if not np.isin(array.reshape(-1, part.size)[:, column], range(start, start + size)).all():
                    raise InputError(
                        f"'{part.name}' has an unknown category. Give {start} to {start + size - 1}."
                    )
        actions = self.decide(arrays, rng)
        return actions if batch else actions[0]

    @cached_property
    def _to_user(self) -> Callable[[np.ndarray], np.ndarray]:
        action = self.spec.action
        if isinstance(action, Discrete):
            return lambda index: index + action.start
        return ActionScaler(action).to_user

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a file that `offrl.load_policy` opens. `force` overwrites one that exists."""
        prepare_output(Path(path), force)
        network = self.network
        arrays = {"scaler/mean": self.scaler.mean, "scaler/gain": self.scaler.gain}
        for index, layer in enumerate(network.layers):
            arrays |= _arrays_of(layer, f"layers/{index}")
        if network.log_std is not None:
            arrays |= _arrays_of(network.log_std, "log_std")
        kinds = {layer_type: kind for kind, layer_type in LAYERS.items()}
        manifest = {
            "spec": self.spec.to_json(),
            "layers": [kinds[type(layer)] for layer in network.layers],
            "head": network.head,
            "noise_clip": network.noise_clip,
            "about": dict(self.about),
        }
        save_archive(Path(path), "policy", arrays, manifest)


def read_policy(path: Path) -> Policy:
    arrays, manifest = load_archive(path, "policy")
    layers = (_layer_from(LAYERS[kind], arrays, f"layers/{i}") for i, kind in enumerate(manifest["layers"]))
    log_std = _layer_from(Linear, arrays, "log_std") if "log_std/bias" in arrays else None
    return Policy(
        ObservationScaler(Spec.from_json(manifest["spec"]), arrays["scaler/mean"], arrays["scaler/gain"]),
        Network(tuple(layers), manifest["head"], log_std, manifest["noise_clip"]),
        manifest["about"],
    )


def _arrays_of(layer: Layer, prefix: str) -> Arrays:
    return {f"{prefix}/{member.name}": getattr(layer, member.name) for member in fields(layer)}


def _layer_from(layer_type: Any, arrays: Arrays, prefix: str) -> Any:
    return layer_type(*(arrays[f"{prefix}/{member.name}"] for member in fields(layer_type)))
