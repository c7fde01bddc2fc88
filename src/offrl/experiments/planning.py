"""The trials that train agents from scratch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from offrl.algorithms import Agent
from offrl.algorithms.digest import code_digest
from offrl.algorithms.registry import as_online, check_suits, in_form_for, name_of
from offrl.data import Dataset
from offrl.data.vetting import vet
from offrl.envs import EnvSource, closing_quietly, env_name
from offrl.errors import InputError
from offrl.experiments.logs import Shelf
from offrl.experiments.plan import TrialPlan
from offrl.experiments.suites import Task
from offrl.experiments.variants import Changes, Variant, check_size
from offrl.options.runs import RunOptions
from offrl.spec import Spec
from offrl.training.checkpoint import Recipe


def plan_training(
    agents: Sequence[Agent],
    changes: Changes,
    tasks: Sequence[tuple[Task, RunOptions]],
    seeds: range,
    run: Path,
) -> Iterator[TrialPlan]:
    check_size(len(seeds) * len(tasks) * len(agents))
    changes.check_keys(agents)  # Reading the logs can take minutes.
    trials, shelf = 0, Shelf()
    for task, options in tasks:
        if options.steps is None and task.steps is not None:
            options = replace(options, steps=task.steps)
        if options.steps is None and task.data is None:
            raise InputError("Say how long to train online, with --steps.")
        shelf.clear()
        data, spec = _open(task, options.envs)
        logs = shelf.put(data, task.name)
        variants = changes.variants([in_form_for(agent, spec) for agent in agents], task)
        check_size(trials := trials + len(seeds) * len(variants))
        if data is not None:
            vet(data, _first_rewarded([variant.agent for variant in variants]), task.name)
        for variant, seed in itertools.product(variants, seeds):
            agent = variant.agent.suited_to(spec)
            agent = agent if data else as_online(agent, spec).without_logs(spec)
            check_suits(agent, spec)
            own = replace(options, steps=options.steps or agent.preset_steps.get(str(changes.preset)))
            steps = own.steps or (agent.steps_for(data) if data else 0)
            yield TrialPlan(agent, _recipe(agent, variant, task, data, seed), spec, logs, own, steps, run)
        del data


def _first_rewarded(agents: Sequence[Agent]) -> str | None:
    return next(
        (name_of(type(each)) for each in agents if each.needs().rewards or each.needs().columns), None
    )


def _open(task: Task, envs: int) -> tuple[Dataset | None, Spec]:
    if task.env_preset is not None and not isinstance(task.env, str):
        raise InputError("--env-preset needs the id of an environment. Give one with --env.")
    if task.data is not None and envs > 1:
        raise InputError("--envs is for online training. Leave it out, or leave out DATA.")
    if (dataset := task.logs()) is None:
        return None, _spec_of(task.env, task.env_preset)
    return dataset, dataset.spec


def _spec_of(env: EnvSource | None, preset: str | None) -> Spec:
    if env is None:
        raise InputError("There is nothing to learn from. Give DATA, or --env to learn online.")
    from offrl.envs.make import make_env, prepared
    from offrl.envs.spaces import gives_masks, spec_of

    with closing_quietly(make_env(prepared(env, preset))) as made:
        spec = spec_of(made.observation_space, made.action_space, bounded=True)
        return spec.with_masks() if gives_masks(made) else spec


def _recipe(agent: Agent, variant: Variant, task: Task, data: Dataset | None, seed: int) -> Recipe:
    return Recipe(
        agent=name_of(type(agent)),
        seed=seed,
        settings=agent.settings,
        env=env_name(task.env),
        fingerprint=data.fingerprint if data else None,
        source=dict(data.source) if data and data.source else None,
        schema=dict(data.schema) if data and data.schema else None,
        env_preset=task.env_preset,
        online=data is None,
        label=name_of(type(agent)) + variant.swept,
        task=task.name,
        reference_returns=task.reference_returns,
        compare_with_logs=task.compare_with_logs,
        code=code_digest(type(agent)),
    )
