"""Gymnasium environments. Only the modules in this folder import Gymnasium."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from offrl.errors import InputError, RunError

if TYPE_CHECKING:
    import gymnasium as gym

EnvSource: TypeAlias = "str | Callable[[], gym.Env | gym.vector.VectorEnv]"
"""A Gymnasium id, or a function that makes an environment."""

UNNAMED = "a function"

Closable = TypeVar("Closable", bound="gym.Env | gym.vector.VectorEnv")


class EnvError(RunError):
    """The environment failed. What was learnt until then is sound."""


@contextmanager
def blamed_on_environment() -> Iterator[None]:
    try:
        yield
    except EnvError:
        raise
    except InputError as error:
        raise EnvError(f"The environment's observation is unusable: {error}") from error
    except Exception as error:
        raise EnvError(f"The environment raised {type(error).__name__}: {error}") from error


@contextmanager
def closing_quietly(env: Closable) -> Iterator[Closable]:
    """An environment that has failed may fail to close too, which must not hide the first error."""
    try:
        yield env
    finally:
        with suppress(Exception):
            env.close()


def env_name(source: EnvSource | None) -> str | None:
    """What a run records. A function has no name that lasts between programs."""
    return source if source is None or isinstance(source, str) else UNNAMED
