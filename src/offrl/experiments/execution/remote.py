"""What the executors that use other processes share: sending work, and watching it from its files."""

from __future__ import annotations

import logging
import pickle
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from offrl.data import Dataset
from offrl.errors import InputError, OffrlError, RunError
from offrl.experiments.execution.attempts import Outcome, attempt
from offrl.experiments.plan import TrialPlan
from offrl.progress import show_progress
from offrl.training import metrics_file

logger = logging.getLogger(__name__)

INTERRUPTED = "Interrupted. Each trial that was running is saved, and the same command resumes."


class Reply(NamedTuple):
    outcome: Outcome
    warnings: Sequence[str] = ()

    def heard(self) -> Outcome:
        for warning in self.warnings:
            logger.warning(warning)
        return self.outcome


def threads(count: int) -> dict[str, str]:
    return dict.fromkeys(("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), str(count))


def pack(work: TrialPlan) -> bytes:
    """All but the logs. It only ever passes between the user's own processes, and is never stored."""
    registered = []
    if isinstance(work.options.env, str) and work.recipe.env_preset is None:
        from offrl.envs.make import registrations

        registered = registrations(work.options.env)
    portable = replace(work, run=work.run.resolve(), logs=None)
    try:
        return cloudpickle.dumps((portable, registered))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The agent or the environment cannot be sent to another process: {error}. Open files and "
            "connections inside the function that makes the environment, or train here with --workers 1."
        ) from error


def serve(packed: bytes, data: Dataset | None) -> Reply:
    """The other end of `pack`."""
    warnings = BufferingHandler(capacity=1000)
    logging.getLogger("offrl").addHandler(warnings)
    try:
        work, registered = pickle.loads(packed)
        if registered:
            from offrl.envs.make import register

            register(registered)
        (outcome,) = attempt([replace(work, logs=data)], visible=False)
    except ImportError as error:
        outcome = RunError(f"A worker cannot import what the trial needs: {error}. Install it there.")
    finally:
        logging.getLogger("offrl").removeHandler(warnings)
    if isinstance(outcome, Exception):
        outcome = as_ours(outcome)
    return Reply(outcome, [record.getMessage() for record in warnings.buffer])


def as_ours(error: Exception) -> OffrlError:
    """A fault that nobody foresaw keeps its traceback, as text."""
    if isinstance(error, OffrlError):
        return error
    return RunError("".join(traceback.format_exception(error)).rstrip())


@contextmanager
def watching(work: Sequence[TrialPlan], visible: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that brings one progress bar for all the trials up to date."""
    first, started = sum(each.resumed_from for each in work), time.monotonic()
    steps: dict[Path, tuple[int, int]] = {}  # A file's size when it was last read, and its last step.

    def step_of(each: TrialPlan) -> int:
        path = each.folder.metrics
        size = path.stat().st_size if path.exists() else 0
        if path not in steps or steps[path][0] != size:
            steps[path] = (
                size,
                max([each.resumed_from, *(row["step"] for row in metrics_file.read(path).rows)]),
            )
        return steps[path][1]

    def look() -> None:
        if visible and (done := sum(map(step_of, work))) > first:
            report(done, (done - first) / (time.monotonic() - started), None)

    total = sum(max(each.steps, each.resumed_from) for each in work)
    with show_progress(f"{len(work)} trials", total, "steps", visible) as report:
        yield look
