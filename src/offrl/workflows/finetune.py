"""`offrl.finetune`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from offrl.algorithms import Agent, OnlineAgent
from offrl.algorithms.awac import AWAC
from offrl.algorithms.cql import CQL
from offrl.algorithms.mico import MICo
from offrl.algorithms.registry import AGENTS, check_online, configure, find, name_of
from offrl.data import Dataset, load
from offrl.envs import EnvSource, closing_quietly, env_name
from offrl.envs.make import make_env, prepared
from offrl.envs.spaces import gives_masks
from offrl.errors import InputError
from offrl.runs import TrialFolder, load_policy, trial_name, trials_in
from offrl.spec import Discrete, Spec
from offrl.storage import checksum
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.handover import hand_over, in_reward_units, inherit
from offrl.training.preparation import Preparation, RewardScaler
from offrl.workflows.arguments import Logs, PathLike, check_counts
from offrl.workflows.results import Run
from offrl.workflows.trials import Job, Options, run_jobs

logger = logging.getLogger(__name__)


def finetune(
    run: Run | PathLike,
    env: EnvSource,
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
    envs: int = 1,
    eval_every: int | None = None,
    eval_episodes: int = 10,
    eval_sample: bool = False,
    patience: int | None = None,
    checkpoint_every: int | None = None,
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

    The other arguments are those of `train`.
    """
    check_counts(0, seed=seed or 0)
    options = Options(
        steps, env, envs, eval_every, eval_episodes, eval_sample, patience, checkpoint_every, force, progress
    )
    folders = trials_in(run.folder if isinstance(run, Run) else Path(run))
    if any(folder.path.resolve().is_relative_to(Path(out).resolve()) for folder in folders):
        raise InputError(f"{out} holds the run that is being fine-tuned. Choose another --out.")
    parents = [Checkpoint.load(folder.checkpoint) for folder in folders]
    agents = configure([_successor(parent, agent) for parent in parents], preset, settings or {}, aux)
    logs = _find_logs(parents[0].recipe, data)  # The trials of one run share their logs.
    env_preset = env_preset or parents[0].recipe.env_preset
    spec = _spec_in(prepared(env, env_preset), parents[0].preparation.spec)
    jobs = [
        _job(*trial, spec, logs, seed, env_preset, options)
        for trial in zip(folders, parents, agents, strict=True)
    ]
    return run_jobs(jobs, Path(out), options)


def _spec_in(env: EnvSource, spec: Spec) -> Spec:
    """An environment may have masks where the logs had none."""
    if not isinstance(spec.action, Discrete):
        return spec
    with closing_quietly(make_env(env)) as made:
        return spec.with_masks() if gives_masks(made) else spec


def _successor(checkpoint: Checkpoint, asked: Agent | str | None) -> Agent:
    parent = checkpoint.recipe
    if isinstance(asked, Agent):
        return asked
    # Only the user's own words are ever imported, never a name from the run's files.
    kind = AGENTS.get(parent.agent) if asked is None else find(asked)
    if kind is None:
        raise InputError(f"The run is of '{parent.agent}', which is not registered. Name it with --agent.")
    if asked is None and not issubclass(kind, OnlineAgent):
        kind = CQL if isinstance(checkpoint.preparation.spec.action, Discrete) else AWAC
        logger.warning(
            f"{parent.agent} does not learn from rewards, so {name_of(kind)} takes over. "
            "--agent picks another."
        )
    return inherit(parent, kind, same_agent=name_of(kind) == parent.agent)


def _find_logs(parent: Recipe, given: Dataset | Logs | None) -> Dataset | None:
    if given is None and parent.fingerprint is None:
        return None
    if given is None and parent.source is None:
        raise InputError("The run was trained on arrays in memory. Give them again, with --data or data=.")
    try:
        source = {**(parent.source or {}), **({} if given is None else {"data": given})}
        logs = given if isinstance(given, Dataset) else load(**source)
    except InputError as error:
        raise InputError(f"{error} If the run's logs have moved, say where with --data.") from error
    if parent.fingerprint not in (None, logs.fingerprint):
        raise InputError(
            f"These are not the logs that the run was trained on: their fingerprint is "
            f"{logs.fingerprint[:12]}, not {parent.fingerprint[:12]}. Give the original ones with --data."
        )
    return logs


def _job(
    folder: TrialFolder,
    parent: Checkpoint,
    agent: Agent,
    spec: Spec,
    logs: Dataset | None,
    seed: int | None,
    env_preset: str | None,
    options: Options,
) -> Job:
    name, was, agent = name_of(type(agent)), parent.recipe, agent.suited_to(spec)
    check_online(agent, spec)
    if logs is not None:
        _check_shapes(logs, parent)
    recipe = Recipe(
        agent=name,
        seed=was.seed if seed is None else int(seed),
        settings=agent.settings,
        env=env_name(options.env),
        fingerprint=logs.fingerprint if logs else None,
        source=dict(logs.source) if logs and logs.source else None,
        schema=was.schema,
        env_preset=env_preset,
        online=True,
        parent=f"{was.agent} at step {parent.step} ({checksum(parent.state, {})[:12]})",
    )
    policy = load_policy(folder.path).network

    def begin(agent: Agent, recipe: Recipe) -> Checkpoint:
        assert isinstance(agent, OnlineAgent)
        _warn_of_scaling(was, agent)
        rewards = RewardScaler.fit(agent, logs)
        state = hand_over(in_reward_units(parent, rewards), policy, agent, name, recipe.seed)
        scaler = replace(parent.preparation.observations, spec=spec)
        return Checkpoint(recipe, Preparation(scaler, rewards), 0, state)

    lineage = folder.path.resolve().name.rpartition("-seed")[0] or was.agent
    label = lineage if name == was.agent else f"{name}-from-{lineage}"
    return Job(trial_name(label, recipe.seed), agent, recipe, spec, logs, begin)


def _check_shapes(logs: Dataset, parent: Checkpoint) -> None:
    ours, theirs = parent.preparation.spec, logs.spec
    same_actions = type(ours.action) is type(theirs.action) and ours.action.size == theirs.action.size
    if ours.describe_observation() != theirs.describe_observation() or not same_actions:
        raise InputError(
            f"The run has {ours.describe_observation()} and {ours.action}, but the logs have "
            f"{theirs.describe_observation()} and {theirs.action}. Give logs of the same task."
        )


def _warn_of_scaling(parent: Recipe, agent: Agent) -> None:
    def changed(*names: str) -> list[str]:
        return [
            name for name in names if parent.settings.get(name, agent.settings[name]) != agent.settings[name]
        ]

    if names := changed("observation_scaling", "std_offset"):
        logger.warning(f"The policy keeps the scaling that it was trained with, so {names[0]} has no effect.")
    if names := changed("reward_shift", "gamma"):
        logger.warning(f"{names[0]} differs from the run's, so the critics must learn new values first.")
