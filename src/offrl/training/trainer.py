"""Drives a session to its last step, logging, evaluating and saving on the way."""

from __future__ import annotations

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from offrl.envs import EnvError
from offrl.errors import RunError
from offrl.policy import Policy
from offrl.runs import TrialFolder
from offrl.training import metrics_file
from offrl.training.progress import Report
from offrl.training.session import BLOCK_SECONDS, DivergedError, Session

logger = logging.getLogger(__name__)

LOG_EVERY = 1000
CHECKPOINT_SECONDS = 30
SAVING_SHARE = 0.05  # A buffer that is slow to write is saved less often.


class _ImpatientInterrupt(KeyboardInterrupt):
    """A second Ctrl-C."""


@dataclass(frozen=True)
class Schedule:
    """When a trial stops, evaluates and saves. None of it changes what an update computes."""

    steps: int
    eval_every: int
    patience: int | None
    checkpoint_every: int | None


class Trainer:
    def __init__(
        self,
        session: Session,
        folder: TrialFolder,
        schedule: Schedule,
        evaluate: Callable[[Policy], list[float]] | None,
    ) -> None:
        self.session, self.folder, self.schedule, self.evaluate = session, folder, schedule, evaluate
        self.evaluations = list(session.start.evaluations)
        self._earlier_rows = metrics_file.rewind(folder.metrics, session.step)
        self._first_step, self._first_update = session.step, session.updates
        self._saved_step, self._saved_at = session.step, time.monotonic()
        self._seconds = self._updating_seconds = self._saving_seconds = 0.0

    @property
    def updates_per_second(self) -> float | None:
        """Of this call, or of the one that finished the trial."""
        if not self._updating_seconds:
            return self._earlier_rows[-1].get("updates_per_second") if self._earlier_rows else None
        return (self.session.updates - self._first_update) / self._updating_seconds

    @property
    def out_of_patience(self) -> bool:
        if self.schedule.patience is None or not self.evaluations:
            return False
        best = int(np.argmax([mean for _, mean in self.evaluations]))
        return len(self.evaluations) - 1 - best >= self.schedule.patience

    def run(self, report: Report) -> None:
        try:
            with _deferred_interrupt() as interrupted:
                try:
                    self._train(report, interrupted)
                except _ImpatientInterrupt:
                    raise
                except KeyboardInterrupt:  # Ctrl-C reaches an environment's subprocesses, which pass it on.
                    interrupted.set()
                except EnvError as error:
                    if not interrupted.is_set():
                        self._save()
                        raise RunError(f"{error}\nThe run is saved at step {self._saved_step:,}.") from error
                self._save()
        except DivergedError as error:
            raise RunError(f"{error} The checkpoint of step {self._saved_step:,} is kept.") from error
        if interrupted.is_set():
            logger.warning(f"Interrupted, and saved at step {self.session.step:,}. The same command resumes.")
            raise KeyboardInterrupt

    def _train(self, report: Report, interrupted: threading.Event) -> None:
        session, schedule, block = self.session, self.schedule, 1
        intervals = [LOG_EVERY, schedule.eval_every, schedule.checkpoint_every or LOG_EVERY]
        if self.evaluate and self._owes_evaluation:
            self._log(evaluation=True)
        while session.step < schedule.steps and not self.out_of_patience and not interrupted.is_set():
            before, started = session.step, time.perf_counter()
            session.advance(min(schedule.steps, before + block, *(n * (before // n + 1) for n in intervals)))
            seconds = time.perf_counter() - started
            self._seconds += seconds
            self._updating_seconds += seconds if session.updates > self._first_update else 0
            block = max(1, min(4 * block, int((session.step - before) * BLOCK_SECONDS / seconds)))
            self._do_what_is_due(before)
            speed = (session.step - self._first_step) / self._seconds
            report(session.step, speed, self.evaluations[-1][1] if self.evaluations else None)

    def _do_what_is_due(self, before: int) -> None:
        step, schedule = self.session.step, self.schedule

        def due(every: int) -> bool:
            return step // every > before // every or step >= schedule.steps

        evaluation = self.evaluate is not None and due(schedule.eval_every)
        if evaluation or due(LOG_EVERY):
            self._log(evaluation)
        if schedule.checkpoint_every is None:
            if time.monotonic() - self._saved_at > max(
                CHECKPOINT_SECONDS, self._saving_seconds / SAVING_SHARE
            ):
                self._save()
        elif due(schedule.checkpoint_every):
            self._save()

    @property
    def _owes_evaluation(self) -> bool:
        """At the start of fine-tuning, or where an earlier call stopped just short of one."""
        step = self.session.step
        if self.evaluations and self.evaluations[-1][0] == step:
            return False
        if step == 0:
            return self.session.start.recipe.parent is not None
        return step >= self.schedule.steps or step % self.schedule.eval_every == 0

    def _log(self, evaluation: bool) -> None:
        row = {"step": self.session.step, "updates_per_second": self.updates_per_second}
        row |= self.session.metrics()
        self.session.reset_metrics()
        best = max((mean for _, mean in self.evaluations), default=-np.inf)
        if not (evaluation and self.evaluate):
            metrics_file.append(self.folder.metrics, row)
            return
        policy = self.session.policy()
        returns = self.evaluate(policy)
        mean = float(np.mean(returns))
        self.evaluations.append((self.session.step, mean))
        metrics_file.append(self.folder.metrics, row | {"mean_return": mean, "returns": returns})
        if mean > best:
            chosen = {"env": self.session.start.recipe.env, "episodes": len(returns), "mean_return": mean}
            labelled = replace(policy, about={**policy.about, "chosen_with_environment": chosen})
            labelled.save(self.folder.best_policy, force=True)

    def _save(self) -> None:
        started = time.monotonic()
        replace(self.session.checkpoint(), evaluations=self.evaluations).save(self.folder.checkpoint)
        self.session.policy().save(self.folder.policy, force=True)
        self._saved_step, self._saved_at = self.session.step, time.monotonic()
        self._saving_seconds = self._saved_at - started


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that the trainer can save. A second one stops at once."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def handle(*_: object) -> None:
        if interrupted.is_set():
            raise _ImpatientInterrupt
        interrupted.set()

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
