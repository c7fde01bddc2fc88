"""`offrl.train`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offrl.algorithms import Agent
from offrl.algorithms.registry import check_suits, configure, find, name_of
from offrl.data import Dataset, load
from offrl.envs import EnvSource, env_name
from offrl.errors import InputError
from offrl.training.checkpoint import Checkpoint, Recipe, name_arrays
from offrl.training.preparation import Preparation
from offrl.workflows.arguments import Logs, PathLike, check_counts
from offrl.workflows.results import Run
from offrl.workflows.trials import Job, Options, run_jobs

logger = logging.getLogger(__name__)


def train(
    agent: Agent | str | Sequence[Agent | str],
    data: Dataset | Logs,
    *,
    steps: int,
    out: PathLike,
    env: EnvSource | None = None,
    seed: int = 0,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    eval_every: int | None = None,
    eval_episodes: int = 10,
    patience: int | None = None,
    checkpoint_every: int | None = None,
    force: bool = False,
    progress: bool = True,
) -> Run:
    """Train one agent or several on logs. The same call with the same `out` resumes.

    Args:
        agent: An agent such as `offrl.IQL(beta=5)`, a name, or several of either.
        data: A dataset, or anything that `offrl.load` reads.
        steps: Updates in all. More than last time extends the run.
        out: The run folder.
        env: A Gymnasium id, or a function that makes an environment. It only evaluates.
        seed: Fixes the starting weights and every random draw.
        preset: A published recipe, applied to each agent.
        settings: Changes on top of the preset, keyed by `KEY` or `AGENT.KEY`.
        eval_every: Steps between evaluations. By default a twentieth of the run, and at least 1,000.
        eval_episodes: Episodes in each evaluation, with seeds from 0.
        patience: Stop after this many evaluations in a row with no new best.
        checkpoint_every: Steps between checkpoints. By default there is one every 30 seconds.
        force: Discard the trials that `out` holds, and start again.
        progress: Show progress on standard error.
    """
    check_counts(0, seed=seed)
    options = Options(steps, env, eval_every, eval_episodes, patience, checkpoint_every, force, progress)
    agents = configure(_as_agents(agent), preset, settings or {})
    dataset = data if isinstance(data, Dataset) else load(data)
    for warning in dataset.warnings:
        logger.warning(warning)
    return run_jobs([_job(each, dataset, int(seed), options) for each in agents], Path(out), options)


def _as_agents(given: Agent | str | Sequence[Agent | str]) -> list[Agent]:
    members = (
        given.split(",") if isinstance(given, str) else given if isinstance(given, Sequence) else [given]
    )
    agents = [find(member.strip())() if isinstance(member, str) else member for member in members]
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise InputError("Give an agent such as offrl.IQL(), with the parentheses, or a name such as 'iql'.")
    return agents


def _job(agent: Agent, data: Dataset, seed: int, options: Options) -> Job:
    check_suits(agent, data.spec)
    source = dict(data.source) if data.source else None
    recipe = Recipe(
        name_of(type(agent)), seed, agent.settings, env_name(options.env), data.fingerprint, source
    )

    def begin(agent: Agent, recipe: Recipe) -> Checkpoint:
        state = agent.init(np.random.default_rng(seed), data.spec)
        return Checkpoint(recipe, Preparation.fit(agent, data), 0, name_arrays(state))

    return Job(agent, recipe, data.spec, data, begin)
