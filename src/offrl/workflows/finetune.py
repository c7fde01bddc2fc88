"""`offrl.finetune`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from offrl.algorithms import Agent
from offrl.algorithms.mico import MICo
from offrl.data import Dataset
from offrl.data.vetting import Logs
from offrl.envs import EnvSource
from offrl.errors import InputError, check_counts
from offrl.experiments.fine_tuning import plan_fine_tuning
from offrl.experiments.logs import Shelf
from offrl.experiments.parents import by_task, seeded, with_policies
from offrl.experiments.plan import TrialPlan
from offrl.experiments.results import Run
from offrl.experiments.suites import tasks_of
from offrl.experiments.trials import run_trials
from offrl.experiments.variants import Changes, Sweep, check_size
from offrl.options.runs import Placement, RunOptions
from offrl.runs import trials_in
from offrl.storage import PathLike
from offrl.training.trainer import Callback


def finetune(
    run: Run | PathLike,
    env: EnvSource | None = None,
    *,
    steps: int,
    out: PathLike,
    agent: Agent | str | None = None,
    data: Dataset | Logs | None = None,
    env_preset: str | None = None,
    seed: int | None = None,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    aux: MICo | str | None = None,
    precision: str | None = None,
    seeds: int | None = None,
    sweep: Sweep | None = None,
    suite: PathLike | None = None,
    executor: str = "local",
    workers: int | None = None,
    trial_cpus: int = 1,
    trial_gpus: float = 0.0,
    track: str | Sequence[str] = (),
    envs: int = 1,
    eval_every: int | None = None,
    eval_episodes: int = 10,
    eval_sample: bool = False,
    patience: int | None = None,
    checkpoint_every: int | None = None,
    keep_checkpoints: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
    force: bool = False,
    progress: bool = True,
) -> Run:
    """Go on training each trial of a run while it acts in an environment. The run itself is not changed.

    Args:
        run: What `train` returned, a run folder, or the folder of one trial.
        env: A Gymnasium id, or a function that makes an environment or a vector environment.
        steps: Decisions in the environment, in all.
        out: The new run's folder. The same call resumes it.
        agent: Another agent, which takes over the actor and critics. Given by name, it also takes the
            run's widths and scaling.
        data: The logs, if they have moved or were never files.
        env_preset: By default, the run's own.
        seed: By default, each trial's own.
        seeds: How many trials of each agent, with seeds that count up from `seed`. Each starts from the
            run's trial of the same seed, or else from its trials in turn.
        suite: The suite that the run was trained on, in place of `env`.

    The other arguments are those of `train`.
    """
    arguments = dict(locals())
    check_counts(0, seed=seed or 0)
    check_counts(1, steps=steps, seeds=1 if seeds is None else seeds)
    check_size(seeds or 1)
    placement, changes = Placement.among(arguments), Changes(preset, aux, precision, settings, sweep)
    folders = with_policies(trials_in(run.folder if isinstance(run, Run) else Path(run)))
    if any(folder.path.resolve().is_relative_to(Path(out).resolve()) for folder in folders):
        raise InputError(f"{out} holds the run that is being fine-tuned. Choose another --out.")
    plans, shelf = list[TrialPlan](), Shelf()
    for task, trained in by_task(folders, tasks_of(suite, data, env, env_preset)):
        if task.env is None:
            raise InputError(
                "Fine-tuning needs an environment to act in. Give --env, or a suite that names one."
            )
        options = RunOptions.among(arguments | {"env": task.env})
        plans += plan_fine_tuning(
            list(seeded(trained, seed, seeds)), agent, changes, task, options, Path(out), shelf
        )
        check_size(len(plans))
    return run_trials(plans, placement, force, progress)
