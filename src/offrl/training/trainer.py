"""Drives sessions to their last step, logging, evaluating and saving on the way."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from offrl import interrupts
from offrl.envs import EnvError
from offrl.errors import RunError
from offrl.policy import Policy
from offrl.progress import Report
from offrl.runs import TrialFolder
from offrl.storage import make_folder, sync, writing
from offrl.training import metrics_file
from offrl.training.randomness import episode_seeds
from offrl.training.resume import rewind_best
from offrl.training.session import BLOCK_SECONDS, DivergedError, Session
from offrl.training.tracking import Track

logger = logging.getLogger(__name__)

LOG_EVERY = 1000
CHECKPOINT_SECONDS = 30
SAVING_SHARE = 0.05  # A buffer that is slow to write is saved less often.

Callback = Callable[[Session, dict[str, Any]], Any]
"""Sees each row of metrics as it is logged, and ends the trial by returning True."""


@dataclass(frozen=True)
class Schedule:
    """When a trial stops, evaluates and saves. None of it changes what an update computes."""

    steps: int
    eval_every: int
    patience: int | None
    checkpoint_every: int | None
    keep_checkpoints: bool

    def is_over(self, step: int, evaluations: Sequence[tuple[int, float]]) -> bool:
        if step >= self.steps or self.patience is None or not evaluations:
            return step >= self.steps
        return len(evaluations) - 1 - int(np.argmax([mean for _, mean in evaluations])) >= self.patience

    def next_event(self, step: int) -> int:
        intervals = (LOG_EVERY, self.eval_every, self.checkpoint_every or LOG_EVERY)
        return min(self.steps, *(n * (step // n + 1) for n in intervals))


class Trainer:
    """Looks after one trial's metrics and files."""

    def __init__(
        self,
        session: Session,
        folder: TrialFolder,
        schedule: Schedule,
        evaluate: Callable[[Policy], list[float]] | None,
        track: Track,
        callbacks: Sequence[Callback],
    ) -> None:
        self.session, self.folder, self.schedule, self.evaluate = session, folder, schedule, evaluate
        self.track, self.callbacks = track, callbacks
        self.over = self.stopped = False
        self.failure: RunError | None = None
        self.evaluations, self._best = list(session.start.evaluations), session.start.best
        self._earlier_rows = metrics_file.rewind(folder.metrics, session.step, self.evaluations)
        self._latest = self._earlier_rows[-1] if self._earlier_rows else {}
        rewind_best(folder, session.start)
        self._first_update, self._seen_step = session.updates, session.step
        self.saved_step, self._saved_at = session.step, time.monotonic()
        self._updating_seconds = self._saving_seconds = 0.0

    @property
    def updates_per_second(self) -> float | None:
        """Of this call, or of the one that finished the trial."""
        if not self._updating_seconds:
            return self._earlier_rows[-1].get("updates_per_second") if self._earlier_rows else None
        return (self.session.updates - self._first_update) / self._updating_seconds

    @property
    def finished(self) -> bool:
        return self.stopped or self.schedule.is_over(self.session.step, self.evaluations)

    @contextmanager
    def guarded(self, interrupted: threading.Event) -> Iterator[None]:
        """Whatever goes wrong with this trial ends it alone."""
        try:
            try:
                yield
            except interrupts.Impatient:
                raise
            except KeyboardInterrupt:  # Ctrl-C reaches an environment's subprocesses, which pass it on.
                interrupted.set()
            except EnvError as error:
                if not interrupted.is_set():
                    self._save()
                    raise RunError(f"{error}\nThe run is saved at step {self.saved_step:,}.") from error
        except RunError as error:
            self.failure, self.over = error, True
            if isinstance(error, DivergedError):
                error.args = (f"{error} The checkpoint of step {self.saved_step:,} is kept.",)

    def begin(self) -> None:
        if self.evaluate and self._owes_evaluation:
            self._log(evaluation=True)
        elif self.finished and self.session.step not in (row["step"] for row in self._earlier_rows):
            self._log(evaluation=False)

    def advanced(self, seconds: float, failures: Mapping[Session, RunError]) -> None:
        if self.session in failures:
            raise failures[self.session]
        self.session.check_health()
        self._updating_seconds += seconds if self.session.updates > self._first_update else 0
        before, self._seen_step = self._seen_step, self.session.step
        self._do_what_is_due(before)

    def end_if_due(self, interrupted: bool) -> None:
        if self.finished or interrupted:
            self.over = True
            if self.finished:
                self.session.check_result(self._latest)
            self._save(planned=self.finished)

    def _do_what_is_due(self, before: int) -> None:
        step, schedule = self.session.step, self.schedule

        def due(every: int) -> bool:
            return step // every > before // every or step >= schedule.steps

        evaluation = self.evaluate is not None and due(schedule.eval_every)
        if evaluation or due(LOG_EVERY):
            self._log(evaluation)
        if self.stopped and self.evaluate and not evaluation:
            self._log(evaluation=True)
        if self.finished:  # `end_if_due` saves it.
            return
        if schedule.checkpoint_every is None:
            if time.monotonic() - self._saved_at > max(
                CHECKPOINT_SECONDS, self._saving_seconds / SAVING_SHARE
            ):
                self._save()
        elif due(schedule.checkpoint_every):
            self._save(planned=True)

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
        best = max((mean for _, mean in self.evaluations), default=-np.inf)
        if not (evaluation and self.evaluate):
            self._write(row)
            return
        policy = self.session.policy()
        returns = self.evaluate(policy)
        mean = float(np.mean(returns))
        self.evaluations.append((self.session.step, mean))
        self._write(row | {"mean_return": mean, "returns": returns})
        if mean > best:
            chosen = {"env": self.session.start.recipe.env, "episodes": len(returns), "mean_return": mean}
            chosen["first_seed"] = episode_seeds(self.session.start.recipe.seed, len(returns))[0]
            labelled = replace(policy, about={**policy.about, "chosen_with_environment": chosen})
            labelled.save(self.folder.best_policy, force=True)
            self._best = self.folder.best_policy.read_bytes()

    def _write(self, row: dict[str, Any]) -> None:
        metrics_file.append(self.folder.metrics, row)
        self._latest = self._latest | row
        self.session.reset_metrics()
        with writing(self.folder.tracking):
            self.track(row)
        if not self.stopped:
            answers = [callback(self.session, dict(row)) for callback in self.callbacks]
            self.stopped = any(
                each is True or (getattr(each, "dtype", None) == np.bool_ and each) for each in answers
            )

    def _save(self, planned: bool = False) -> None:
        started = time.monotonic()
        with writing(self.folder.metrics):  # A power cut must not leave the rows behind the checkpoint.
            sync(self.folder.metrics)
        checkpoint = replace(self.session.checkpoint(), evaluations=self.evaluations, best=self._best)
        policy, step, schedule = self.session.policy(), self.session.step, self.schedule
        if planned and schedule.keep_checkpoints:
            make_folder((kept := self.folder.at(step)).path)
            checkpoint.save(kept.checkpoint)
            policy.save(kept.policy, force=True)
        checkpoint.save(self.folder.checkpoint)
        plan = {"planned_steps": max(schedule.steps, step), "finished": self.finished}
        replace(policy, about={**policy.about, **plan}).save(self.folder.policy, force=True)
        self.saved_step, self._saved_at = self.session.step, time.monotonic()
        self._saving_seconds = self._saved_at - started


def drive(trainers: Sequence[Trainer], report: Report) -> None:
    """Train one trial, or the members of one cohort, until each is over. Ctrl-C saves them first."""
    block, total_seconds, first_step = 1, 0.0, trainers[0].session.step

    def for_each(act: Callable[[Trainer], None]) -> list[Trainer]:
        for trainer in trainers:
            if not trainer.over:
                with trainer.guarded(interrupted):
                    act(trainer)
        return [trainer for trainer in trainers if not trainer.over]

    with interrupts.deferred() as interrupted:
        for_each(Trainer.begin)
        while live := for_each(lambda trainer: trainer.end_if_due(interrupted.is_set())):
            # Online they may be a few steps apart, and none may pass an event.
            lead = min(live, key=lambda trainer: trainer.session.step)
            session = lead.session
            before, started = session.step, time.perf_counter()
            with lead.guarded(interrupted):
                stop = before + block + -(before + block) % (session.shape.block or 1)
                stop = min(stop, lead.schedule.next_event(before))
                failures = session._advance_among([each.session for each in live], stop)
                seconds = time.perf_counter() - started
                total_seconds += seconds
                block = max(1, min(4 * block, int((session.step - before) * BLOCK_SECONDS / seconds)))
                for_each(partial(Trainer.advanced, seconds=seconds, failures=failures))
                speed = (session.step - first_step) / total_seconds
                report(session.step, speed, lead.evaluations[-1][1] if lead.evaluations else None)
    if interrupted.is_set():
        step = max(trainer.saved_step for trainer in trainers)
        logger.warning(f"Interrupted, and saved at step {step:,}. The same command resumes.")
        raise KeyboardInterrupt
