"""Gymnasium environments. Only the modules in this folder import Gymnasium."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import gymnasium as gym

EnvSource: TypeAlias = "str | Callable[[], gym.Env]"
"""A Gymnasium id, or a function that makes an environment."""


def env_name(source: EnvSource | None) -> str | None:
    """What a run records. A function has no name that lasts between programs."""
    return source if source is None or isinstance(source, str) else "a function"
