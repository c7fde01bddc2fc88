"""The closed set of layers from which every policy is made."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

NORM_EPSILON = 1e-6
LOG_STD_RANGE = (-20.0, 2.0)


@dataclass(frozen=True, eq=False)
class Linear:
    weight: np.ndarray  # [inputs, outputs]
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weight + self.bias


@dataclass(frozen=True, eq=False)
class LayerNorm:
    scale: np.ndarray
    offset: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = np.square(centred).mean(axis=-1, keepdims=True)
        return centred / np.sqrt(variance + NORM_EPSILON) * self.scale + self.offset


@dataclass(frozen=True)
class Relu:
    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)


Layer = Linear | LayerNorm | Relu
LAYERS: dict[str, type[Layer]] = {"linear": Linear, "layer_norm": LayerNorm, "relu": Relu}

Head = Literal["deterministic", "gaussian", "squashed", "categorical"]


@dataclass(frozen=True, eq=False)
class Network:
    """Layers from scaled observations to outputs f, and the head that turns those into an action.

    | Head | Greedy action | Sample |
    |---|---|---|
    | deterministic | tanh(f) | the same |
    | gaussian | tanh(f) | tanh(f) + clip(sigma eps, -noise_clip, noise_clip) |
    | squashed | tanh(f) | tanh(f + sigma eps) |
    | categorical | argmax f | a draw from softmax(f) |
    """

    layers: tuple[Layer, ...]
    head: Head
    log_std: Linear | None = None  # Reads what the last layer reads. Zero weights make it a constant.
    noise_clip: float | None = None

    def greedy(self, x: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        outputs = self._outputs(self._hidden(x), mask)
        return outputs.argmax(axis=-1) if self.head == "categorical" else np.tanh(outputs)

    def sample(self, x: np.ndarray, rng: np.random.Generator, mask: np.ndarray | None = None) -> np.ndarray:
        hidden = self._hidden(x)
        outputs = self._outputs(hidden, mask)
        if self.head == "categorical":
            return (outputs + rng.gumbel(size=outputs.shape)).argmax(axis=-1)
        if self.log_std is None:
            return np.tanh(outputs)
        std = np.exp(self.log_std(hidden).clip(*LOG_STD_RANGE))
        noise = std * rng.standard_normal(outputs.shape, dtype=np.float32)
        if self.noise_clip is not None:
            noise = noise.clip(-self.noise_clip, self.noise_clip)
        return np.tanh(outputs + noise) if self.head == "squashed" else np.tanh(outputs) + noise

    def _outputs(self, hidden: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        outputs = self.layers[-1](hidden)
        return outputs if mask is None else np.where(mask, outputs, -np.inf)

    def _hidden(self, x: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            x = layer(x)
        return x
