"""`offrl.train`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from offrl.algorithms import Agent
from offrl.algorithms.mico import MICo
from offrl.algorithms.registry import check_online, check_suits, configure, find, name_of
from offrl.data import Dataset, load
from offrl.envs import EnvSource, closing_quietly, env_name
from offrl.errors import InputError
from offrl.runs import trial_name
from offrl.spec import Spec
from offrl.training.checkpoint import Checkpoint, Recipe, name_arrays
from offrl.training.preparation import Preparation
from offrl.training.session import initial_state
from offrl.workflows.arguments import Logs, PathLike, check_counts
from offrl.workflows.results import Run
from offrl.workflows.trials import Job, Options, run_jobs

logger = logging.getLogger(__name__)


def train(
    agent: Agent | str | Sequence[Agent | str],
    data: Dataset | Logs | None = None,
    *,
    steps: int,
    out: PathLike,
    env: EnvSource | None = None,
    env_preset: str | None = None,
    seed: int = 0,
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
    """Train one agent or several, on logs or else online. The same call with the same `out` resumes.

    Args:
        agent: An agent such as `offrl.IQL(beta=5)`, a name, or several of either.
        data: A dataset, or anything that `offrl.load` reads. Without it, agents learn by acting in `env`.
        steps: Updates in all, or decisions if online. More than last time extends the run.
        out: The run folder.
        env: A Gymnasium id, or a function that makes an environment or a vector environment.
            With `data`, it only evaluates.
        env_preset: How to play an id from pixels: "atari", "minatar" or "dmc-pixels". The policy keeps it.
        seed: Fixes the starting weights and every random draw.
        preset: A published recipe, applied to each agent.
        settings: Changes on top of the preset, keyed by `KEY` or `AGENT.KEY`.
        aux: "mico", or `offrl.MICo(...)`, adds that loss to each agent that can take it.
        envs: Online, how many copies of the environment step together.
        eval_every: Steps between evaluations. By default a twentieth of the run, and at least 1,000.
        eval_episodes: Episodes in each evaluation, with seeds from 0.
        eval_sample: Evaluate with actions drawn from the policy's distribution.
        patience: Stop after this many evaluations in a row with no new best.
        checkpoint_every: Steps between checkpoints. By default there is one every 30 seconds.
        force: Discard the trials that `out` holds, and start again.
        progress: Show progress on standard error.
    """
    check_counts(0, seed=seed)
    if env_preset is not None and not isinstance(env, str):
        raise InputError("--env-preset needs the id of an environment. Give one with --env.")
    options = Options(
        steps, env, envs, eval_every, eval_episodes, eval_sample, patience, checkpoint_every, force, progress
    )
    agents = configure(_as_agents(agent), preset, settings or {}, aux)
    if data is None:
        dataset, spec = None, _spec_of(env, env_preset)
    else:
        if envs > 1:
            raise InputError("--envs is for online training. Leave it out, or leave out DATA.")
        dataset = data if isinstance(data, Dataset) else load(data)
        spec = dataset.spec
        for warning in dataset.warnings:
            logger.warning(warning)
    jobs = [_job(each.suited_to(spec), spec, dataset, int(seed), env_preset, options) for each in agents]
    return run_jobs(jobs, Path(out), options)


def _as_agents(given: Agent | str | Sequence[Agent | str]) -> list[Agent]:
    members = (
        given.split(",") if isinstance(given, str) else given if isinstance(given, Sequence) else [given]
    )
    agents = [find(member.strip())() if isinstance(member, str) else member for member in members]
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise InputError("Give an agent such as offrl.IQL(), with the parentheses, or a name such as 'iql'.")
    return agents


def _spec_of(env: EnvSource | None, preset: str | None) -> Spec:
    if env is None:
        raise InputError("There is nothing to learn from. Give DATA, or --env to learn online.")
    from offrl.envs.make import make_env, prepared
    from offrl.envs.spaces import gives_masks, spec_of

    with closing_quietly(make_env(prepared(env, preset))) as made:
        spec = spec_of(made.observation_space, made.action_space, bounded=True)
        return spec.with_masks() if gives_masks(made) else spec


def _job(
    agent: Agent, spec: Spec, data: Dataset | None, seed: int, env_preset: str | None, options: Options
) -> Job:
    (check_suits if data else check_online)(agent, spec)
    if data is None:  # There are no statistics to scale by, and the run's settings should say so.
        agent = agent.replace(observation_scaling="raw", reward_scaling="raw")
    recipe = Recipe(
        agent=name_of(type(agent)),
        seed=seed,
        settings=agent.settings,
        env=env_name(options.env),
        fingerprint=data.fingerprint if data else None,
        source=dict(data.source) if data and data.source else None,
        schema=dict(data.schema) if data and data.schema else None,
        env_preset=env_preset,
        online=data is None,
    )

    def begin(agent: Agent, recipe: Recipe) -> Checkpoint:
        state = initial_state(agent, spec, seed, recipe.online)
        return Checkpoint(recipe, Preparation.fit(agent, spec, data), 0, name_arrays(state))

    return Job(trial_name(recipe.agent, seed), agent, recipe, spec, data, begin)
