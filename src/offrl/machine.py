"""The memory and the cores that this process may use, within any limits of a container, Slurm or ulimit."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

import psutil

from offrl import interrupts

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

Result = TypeVar("Result")


def machine_memory() -> int:
    limits = [
        _numbers(each, name) for each in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes")
    ]
    kinds = (getattr(psutil, name) for name in ("RLIMIT_AS", "RLIMIT_DATA") if hasattr(psutil, name))
    limits += [psutil.Process().rlimit(kind) for kind in kinds]
    return min([psutil.virtual_memory().total, *(limit[0] for limit in limits if limit and limit[0] > 0)])


def machine_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups("cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_cores() -> int:
    """No more than the threads that XLA is allowed."""
    cores = machine_cores()
    return min(cores, int(os.environ.get("PJRT_NPROC") or cores))


def side_by_side(jobs: Sequence[Callable[[], Result]], bytes_each: int = 1) -> list[Result]:
    """On a thread for each core, within a third of the memory. JAX and NumPy free the interpreter.

    The first failure, or Ctrl-C, interrupts the others.
    """
    interrupts.heed()
    pool = ThreadPoolExecutor(max(1, min(usable_cores(), machine_memory() // 3 // bytes_each)))
    try:
        with interrupts.relayed():
            futures = [pool.submit(copy_context().run, job) for job in jobs]
            for each in as_completed(futures):
                each.result()
        return [each.result() for each in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def _groups(controller: str) -> Iterator[Path]:
    """The folder of each control group that this process is in, directly or not, in versions 1 and 2."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            for mount in dict.fromkeys([controllers, controllers and controller]):
                yield from (GROUPS / mount / each for each in (group, *group.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """None of them where a file is missing, or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for file in files for word in (group / file).read_text().split()]
    return []
