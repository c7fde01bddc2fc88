"""Runs a list of trials in one run folder. Every trial is checked before any is trained."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from offrl.algorithms import Agent
from offrl.data import Dataset
from offrl.envs import EnvSource
from offrl.errors import InputError, RunError
from offrl.policy import Policy
from offrl.runs import TrialFolder, open_run, trial_name
from offrl.spec import Spec
from offrl.storage import make_folder
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.progress import show_progress
from offrl.training.resume import resume
from offrl.training.session import Session
from offrl.training.trainer import Schedule, Trainer
from offrl.workflows.arguments import check_counts
from offrl.workflows.results import Run, Trial

logger = logging.getLogger(__name__)

Evaluate = Callable[[Policy], list[float]]


@dataclass(frozen=True)
class Options:
    """The arguments that every trial of a run shares."""

    steps: int
    env: EnvSource | None
    eval_every: int | None
    eval_episodes: int
    patience: int | None
    checkpoint_every: int | None
    force: bool
    progress: bool

    def __post_init__(self) -> None:
        counts = ("steps", "eval_every", "eval_episodes", "patience", "checkpoint_every")
        check_counts(1, **{name: getattr(self, name) for name in counts})
        if self.env is None and (self.patience or self.eval_every):
            raise InputError("--eval-every and --patience need an environment to evaluate in. Add --env.")

    @property
    def schedule(self) -> Schedule:
        eval_every = self.eval_every or max(1000, self.steps // 20_000 * 1000)
        return Schedule(int(self.steps), eval_every, self.patience, self.checkpoint_every)


@dataclass(frozen=True)
class Job:
    """A trial as it was asked for."""

    agent: Agent
    recipe: Recipe
    spec: Spec
    data: Dataset
    begin: Callable[[Agent, Recipe], Checkpoint]  # Makes the checkpoint of step 0.


def run_jobs(jobs: Sequence[Job], out: Path, options: Options) -> Run:
    names = [trial_name(job.recipe.agent, job.recipe.seed) for job in jobs]
    if len(set(names)) < len(names):
        raise InputError("A run holds one trial of each agent and seed. Give the other its own --out.")
    # Whatever can be refused without the folder is refused before --force empties it.
    fresh = [_begin(job, options) for job in jobs]
    with _evaluator(jobs, options) as evaluate, open_run(out, names, options.force) as folders:
        starts = [
            resume(folder, job.agent, job.recipe, job.spec) or start
            for folder, job, start in zip(folders, jobs, fresh, strict=True)
        ]
        trials, failures = [], []
        for job, folder, start in zip(jobs, folders, starts, strict=True):
            try:
                trials.append(_run_trial(job, folder, start, options, evaluate))
            except RunError as error:
                failures.append(error)
    if failures:
        finished = "".join(f"\n{trial.agent} finished: {trial.policy_path}" for trial in trials)
        raise RunError("\n".join(map(str, failures)) + finished) from failures[0]
    return Run(out, tuple(trials))


def _begin(job: Job, options: Options) -> Checkpoint:
    agent = job.agent.replace(schedule_steps=job.agent.schedule_steps or options.steps)
    return job.begin(agent, replace(job.recipe, settings=agent.settings))


@contextmanager
def _evaluator(jobs: Sequence[Job], options: Options) -> Iterator[Evaluate | None]:
    if options.env is None:
        yield None
        return
    # Imported here, so that training on logs alone needs no Gymnasium.
    from offrl.envs.make import make_env
    from offrl.envs.rollout import episode_returns
    from offrl.envs.spaces import check_fit

    with closing(make_env(options.env)) as env:
        for spec in {job.spec for job in jobs}:
            check_fit(spec, env.observation_space, env.action_space)
        yield lambda policy: episode_returns(policy, env, range(options.eval_episodes))


def _run_trial(
    job: Job, folder: TrialFolder, start: Checkpoint, options: Options, evaluate: Evaluate | None
) -> Trial:
    agent, name = job.agent.replace(**start.recipe.settings), start.recipe.agent
    _warn_of_schedule(agent, start, options.steps)
    if not folder.checkpoint.exists():
        make_folder(folder.path)
        start.save(folder.checkpoint)
    with show_progress(name, options.steps, "updates", options.progress) as report:
        session = Session(agent, start, job.data)
        trainer = Trainer(session, folder, options.schedule, evaluate)
        trainer.run(report)
    if trainer.out_of_patience:
        logger.warning(
            f"{name} stopped at step {session.step:,}: no new best in {options.patience} evaluations."
        )
    trial = Trial(
        agent=name,
        seed=start.recipe.seed,
        settings=agent.settings,
        steps=session.step,
        resumed_from=start.step,
        policy_path=folder.policy,
        best_policy_path=folder.best_policy if folder.best_policy.exists() else None,
        mean_return=trainer.evaluations[-1][1] if evaluate else None,
        logged_return=job.data.mean_return,
        updates_per_second=trainer.updates_per_second,
    )
    if trial.mean_return is not None and trial.mean_return < job.data.mean_return:
        logger.warning(
            f"{name} returns {trial.mean_return:,.5g}, below the {job.data.mean_return:,.5g} of its logs. "
            + agent.advice
        )
    return trial


def _warn_of_schedule(agent: Agent, start: Checkpoint, steps: int) -> None:
    name = start.recipe.agent
    if steps < start.step:
        logger.warning(f"{name} has made {start.step:,} steps already, and stays there.")
    elif agent.actor_schedule == "cosine" and steps > max(start.step, agent.schedule_steps or steps):
        logger.warning(
            f"{name}'s actor has a learning rate of zero after step {agent.schedule_steps:,}, so its policy "
            f"will not change from there. Start a new run with --set schedule_steps={steps}."
        )
