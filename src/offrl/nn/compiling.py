"""Compiling, with the options that suit small networks and a cache on disk."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # At these sizes Eigen's matrix products beat YNNPACK's.
    "xla_backend_optimization_level": 1,  # It compiles sooner than the default, and runs as fast.
}


def full_precision() -> AbstractContextManager[Any]:
    """Recent GPUs would round to TensorFloat-32."""
    return jax.default_matmul_precision("float32")


def compiled(function: Callable[..., Any], donate: str | tuple[()] = ()) -> Callable[..., Any]:
    """`jax.jit`, kept on disk between processes. The argument `donate` is updated in place."""

    @wraps(function)
    def in_full_precision(*arguments: Any, **keywords: Any) -> Any:
        with full_precision():
            return function(*arguments, **keywords)

    _use_disk_cache()
    return jax.jit(in_full_precision, donate_argnames=donate, compiler_options=_known_options())


@cache
def _known_options() -> dict[str, Any]:
    """XLA refuses an option that it has dropped, and they only make it faster."""
    known = {}
    for name, value in _CPU_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        with suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: None, compiler_options={name: value}).lower().compile()
            known[name] = value
    return known


@cache
def _use_disk_cache() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "offrl" / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    with suppress(OSError):
        _delete_unreadable(Path(jax.config.values["jax_compilation_cache_dir"]))


def _delete_unreadable(folder: Path) -> None:
    """JAX never overwrites an entry, so one that a kill cut short would be compiled again for ever."""
    marker, started = folder / ".offrl-checked", time.time()
    checked = marker.stat().st_mtime if marker.exists() else 0
    for entry in folder.glob("*-cache"):
        if entry.stat().st_ctime >= checked - 2 and not _unpacks(entry.read_bytes()):
            entry.unlink(missing_ok=True)
    marker.touch()
    os.utime(marker, (started, started))


def _unpacks(content: bytes) -> bool:
    try:
        compilation_cache.decompress_executable(content)
    except AttributeError:  # A later JAX has moved it.
        return True
    except Exception:  # Each compressor that JAX may use has errors of its own.
        return False
    return True
