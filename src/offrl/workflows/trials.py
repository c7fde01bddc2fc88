"""Runs a list of trials in one run folder. Every trial is checked before any is trained."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from offrl.algorithms import Agent, OnlineAgent
from offrl.data import Dataset
from offrl.envs import EnvSource, closing_quietly
from offrl.errors import InputError, RunError
from offrl.policy import Policy
from offrl.runs import TrialFolder, open_run
from offrl.spec import Spec
from offrl.storage import make_folder
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.online import OnlineSession
from offrl.training.online_checks import check_online_run
from offrl.training.preparation import RewardScaler
from offrl.training.progress import show_progress
from offrl.training.resume import resume
from offrl.training.session import OfflineSession, Session
from offrl.training.trainer import Schedule, Trainer
from offrl.workflows.arguments import check_counts
from offrl.workflows.results import Run, Trial

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv

logger = logging.getLogger(__name__)

DEFAULT_WARMUP = 1000
REWARD_SAMPLE = 2000  # Random steps, for an agent that fits itself to the rewards and has no logs.

Evaluate = Callable[[Policy], list[float]]


@dataclass(frozen=True)
class Options:
    """The arguments that every trial of a run shares."""

    steps: int
    env: EnvSource | None
    envs: int
    eval_every: int | None
    eval_episodes: int
    eval_sample: bool
    patience: int | None
    checkpoint_every: int | None
    force: bool
    progress: bool

    def __post_init__(self) -> None:
        optional = {name: getattr(self, name) for name in ("eval_every", "patience", "checkpoint_every")}
        given = {name: count for name, count in optional.items() if count is not None}
        check_counts(1, steps=self.steps, envs=self.envs, eval_episodes=self.eval_episodes, **given)
        if self.env is None and (self.patience or self.eval_every):
            raise InputError("--eval-every and --patience need an environment to evaluate in. Add --env.")

    @property
    def evaluation(self) -> str | None:
        return (
            None
            if self.env is None
            else f"{self.eval_episodes} {'sampled' if self.eval_sample else 'greedy'} episodes"
        )

    @property
    def schedule(self) -> Schedule:
        eval_every = self.eval_every or max(1000, self.steps // 20_000 * 1000)
        return Schedule(int(self.steps), eval_every, self.patience, self.checkpoint_every)


@dataclass(frozen=True)
class Job:
    """A trial as it was asked for."""

    name: str
    agent: Agent
    recipe: Recipe
    spec: Spec
    data: Dataset | None
    begin: Callable[[Agent, Recipe], Checkpoint]  # Makes the checkpoint of step 0.


def run_jobs(jobs: Sequence[Job], out: Path, options: Options) -> Run:
    names = [job.name for job in jobs]
    if len(set(names)) < len(names):
        raise InputError("A run holds one trial of each agent and seed. Give the other its own --out.")
    with ExitStack() as stack:
        # Whatever can be refused without the folder is refused before --force empties it.
        evaluate, vector = _open_environments(jobs, options, stack)
        shared: dict[str, Any] = {"envs": vector.num_envs if vector else 0, "evaluation": options.evaluation}
        jobs = [replace(job, recipe=replace(job.recipe, **shared)) for job in jobs]
        fresh = [_begin(job, options, vector) for job in jobs]
        folders = stack.enter_context(open_run(out, names, options.force))
        starts = [
            resume(folder, job.agent, job.recipe, job.spec) or start
            for folder, job, start in zip(folders, jobs, fresh, strict=True)
        ]
        trials, failures = [], []
        for job, folder, start in zip(jobs, folders, starts, strict=True):
            try:
                trials.append(_run_trial(job, folder, start, options, evaluate, vector))
            except RunError as error:
                failures.append(error)
    if failures:
        finished = "".join(f"\n{trial.agent} finished: {trial.policy_path}" for trial in trials)
        raise RunError("\n".join(map(str, failures)) + finished) from failures[0]
    return Run(out, tuple(trials))


def _open_environments(
    jobs: Sequence[Job], options: Options, stack: ExitStack
) -> tuple[Evaluate | None, VectorEnv | None]:
    """Evaluation has an environment of its own, so that it cannot disturb the one that agents act in."""
    if options.env is None:
        return None, None
    # Imported here, so that training on logs alone needs no Gymnasium.
    from offrl.envs.make import make_env, make_vector_env, prepared
    from offrl.envs.rollout import episode_returns
    from offrl.envs.spaces import check_fit

    source = prepared(options.env, jobs[0].recipe.env_preset, jobs[0].spec.history)
    env = stack.enter_context(closing_quietly(make_env(source)))
    for spec in {job.spec for job in jobs}:
        check_fit(spec, env.observation_space, env.action_space)

    def evaluate(policy: Policy) -> list[float]:
        return episode_returns(policy, env, range(options.eval_episodes), options.eval_sample)

    if not jobs[0].recipe.online:
        return evaluate, None
    return evaluate, stack.enter_context(closing_quietly(make_vector_env(source, options.envs)))


def _begin(job: Job, options: Options, vector: VectorEnv | None) -> Checkpoint:
    agent = job.agent.replace(schedule_steps=job.agent.schedule_steps or options.steps)
    if job.recipe.online and isinstance(agent, OnlineAgent):
        if agent.warmup_steps is None:
            agent = agent.replace(warmup_steps=0 if job.data else DEFAULT_WARMUP)
        check_online_run(job.recipe, agent, job.spec, job.data, options.steps)
    agent = agent.fitted_to(lambda: _sample_rewards(job, vector))
    return job.begin(agent, replace(job.recipe, settings=agent.settings))


def _sample_rewards(job: Job, vector: VectorEnv | None) -> np.ndarray:
    scale = RewardScaler.fit(job.agent, job.data)
    if job.data is not None:
        return scale(job.data.rewards, job.data.terminals)
    from offrl.envs.collector import Collector
    from offrl.envs.rollout import random_rewards

    assert vector is not None
    return scale(random_rewards(Collector(vector, job.spec, job.recipe.seed), REWARD_SAMPLE), np.array(False))


def _open_session(job: Job, agent: Agent, start: Checkpoint, steps: int, vector: VectorEnv | None) -> Session:
    if vector is None:
        assert job.data is not None
        return OfflineSession(agent, start, job.data)
    from offrl.envs.collector import Collector

    assert isinstance(agent, OnlineAgent)
    return OnlineSession(agent, start, job.data, Collector(vector, job.spec, start.recipe.seed), steps)


def _run_trial(
    job: Job,
    folder: TrialFolder,
    start: Checkpoint,
    options: Options,
    evaluate: Evaluate | None,
    vector: VectorEnv | None,
) -> Trial:
    agent, name = job.agent.replace(**start.recipe.settings), start.recipe.agent
    _warn_of_schedule(agent, start, options.steps)
    if not folder.checkpoint.exists():
        make_folder(folder.path)
        start.save(folder.checkpoint)
    with show_progress(name, options.steps, "steps" if vector else "updates", options.progress) as report:
        session = _open_session(job, agent, start, options.steps, vector)
        trainer = Trainer(session, folder, options.schedule, evaluate)
        trainer.run(report)
    if trainer.out_of_patience:
        logger.warning(
            f"{name} stopped at step {session.step:,}: no new best in {options.patience} evaluations."
        )
    mean_return = trainer.evaluations[-1][1] if evaluate else None
    logged_return = job.data.mean_return if job.data else None
    if mean_return is not None and logged_return is not None and mean_return < logged_return:
        logger.warning(
            f"{name} returns {mean_return:,.5g}, below the {logged_return:,.5g} of its logs. {agent.advice}"
        )
    return Trial(
        agent=name,
        seed=start.recipe.seed,
        settings=agent.settings,
        steps=session.step,
        resumed_from=start.step,
        policy_path=folder.policy,
        best_policy_path=folder.best_policy if folder.best_policy.exists() else None,
        mean_return=mean_return,
        logged_return=logged_return,
        updates_per_second=trainer.updates_per_second,
        **(_against_the_start(trainer.evaluations) if start.recipe.parent else {}),
    )


def _against_the_start(evaluations: Sequence[tuple[int, float]]) -> dict[str, float]:
    steps, returns = np.array(evaluations).T
    lost = np.trapezoid(np.maximum(returns[0] - returns, 0), steps) / max(steps[-1], 1)
    return {
        "start_return": float(returns[0]),
        "lowest_return": float(returns.min()),
        "return_lost": float(lost),
    }


def _warn_of_schedule(agent: Agent, start: Checkpoint, steps: int) -> None:
    name = start.recipe.agent
    if steps < start.step:
        logger.warning(f"{name} has made {start.step:,} steps already, and stays there.")
    decays = agent.settings.get("actor_schedule") == "cosine" and not start.recipe.online
    if decays and steps > max(start.step, agent.schedule_steps or steps):
        logger.warning(
            f"{name}'s actor has a learning rate of zero after step {agent.schedule_steps:,}, so its policy "
            f"will not change from there. Start a new run with --set schedule_steps={steps}."
        )
