"""One trial, from when it is asked for until it is trained. It can be sent to another process."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from offrl.algorithms import Agent
from offrl.data import Dataset
from offrl.experiments.logs import StoredLogs
from offrl.options.runs import RunOptions
from offrl.runs import TrialFolder, trial_name
from offrl.spec import Spec
from offrl.training.checkpoint import Recipe
from offrl.training.trainer import Schedule


@dataclass(frozen=True, eq=False)
class TrialPlan:
    """It goes on from whichever checkpoint its folder has, so it can be tried again."""

    agent: Agent
    recipe: Recipe  # The part that is stored.
    spec: Spec
    logs: Dataset | StoredLogs | None
    options: RunOptions
    steps: int  # Where it stops. If `options` name none, a trial that has started keeps its own.
    run: Path
    parent: TrialFolder | None = None  # What fine-tuning starts from.
    resumed_from: int = 0

    @property
    def data(self) -> Dataset | None:
        return self.logs.shelf.take(self.logs) if isinstance(self.logs, StoredLogs) else self.logs

    @property
    def name(self) -> str:
        return trial_name(self.recipe.task, self.recipe.label or self.recipe.agent, self.recipe.seed)

    @property
    def folder(self) -> TrialFolder:
        return TrialFolder(self.run / self.name)

    @property
    def schedule(self) -> Schedule:
        options = self.options
        eval_every = options.eval_every or max(1000, self.steps // 20_000 * 1000)
        return Schedule(
            self.steps, eval_every, options.patience, options.checkpoint_every, options.keep_checkpoints
        )
