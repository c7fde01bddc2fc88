"""The trials that go on online from those of an earlier run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from offrl.algorithms import Agent
from offrl.algorithms.configuring import split_key
from offrl.algorithms.digest import code_digest
from offrl.algorithms.registry import as_online, name_of
from offrl.algorithms.succession import successor
from offrl.data import Dataset
from offrl.data.vetting import vet
from offrl.envs import EnvSource, closing_quietly, env_name
from offrl.envs.make import make_env, prepared
from offrl.envs.spaces import gives_masks
from offrl.errors import InputError
from offrl.experiments.logs import Shelf
from offrl.experiments.parents import Parent, find_logs
from offrl.experiments.plan import TrialPlan
from offrl.experiments.suites import Task
from offrl.experiments.variants import Changes, Variant, check_size, shown
from offrl.options.runs import RunOptions
from offrl.runs import load_policy
from offrl.spec import Discrete, Rules, Spec
from offrl.storage import checksum
from offrl.training.checkpoint import Checkpoint, Recipe


def plan_fine_tuning(
    parents: Sequence[Parent],
    asked: Agent | str | None,
    changes: Changes,
    task: Task,
    options: RunOptions,
    run: Path,
    shelf: Shelf,
) -> Iterator[TrialPlan]:
    shelf.clear()
    first, one_of_each = parents[0].checkpoint, {parent.label: parent.checkpoint for parent in parents}
    successors = {label: _successor(checkpoint, asked) for label, checkpoint in one_of_each.items()}
    variants = changes.variants(
        [successors[parent.label] for parent in parents], _for_newcomers(task, parents)
    )
    check_size(len(variants))
    task = replace(task, env_preset=task.env_preset or first.recipe.env_preset)
    logs = find_logs(parents, task.data)
    if logs is not None:
        vet(logs, "Fine-tuning, which replays the logs,", task.name)
    spec = _spec_in(prepared(options.env, task.env_preset), first.preparation.spec)
    stored = shelf.put(logs, task.name)
    assert options.steps is not None
    for variant in variants:
        parent, agent = parents[variant.source], as_online(variant.agent.suited_to(spec), spec)
        if logs is not None:
            _check_shapes(logs, parent.checkpoint)
        recipe = _recipe(agent, parent, variant, task, logs)
        yield TrialPlan(agent, recipe, spec, stored, options, options.steps, run, parent.folder)


def _for_newcomers(task: Task, parents: Sequence[Parent]) -> Task:
    """The run's own agents have had the suite's settings, and whatever was set or swept on top of them."""
    trained = {"", *(parent.checkpoint.recipe.agent.lower() for parent in parents)}
    own = {key: value for key, value in task.settings.items() if split_key(key)[0].lower() not in trained}
    return replace(task, settings=own)


def _spec_in(env: EnvSource, spec: Spec) -> Spec:
    """An environment may have masks where the logs had none."""
    if not isinstance(spec.action, Discrete):
        return spec
    with closing_quietly(make_env(env)) as made:
        return spec.with_masks() if gives_masks(made) else spec


def _successor(checkpoint: Checkpoint, asked: Agent | str | None) -> Agent:
    was = checkpoint.recipe
    temporary = was.taken_from_logs
    if was.online:  # It keeps the rest, since how long it learnt from the logs is no longer known.
        temporary = {"warmup_steps", *(temporary & {"final_cloning"})}
    return successor(asked, was.agent, was.settings, temporary, checkpoint.preparation.spec)


def _recipe(agent: Agent, start: Parent, variant: Variant, task: Task, logs: Dataset | None) -> Recipe:
    parent, was = start.checkpoint, start.checkpoint.recipe
    policy = load_policy(start.folder.path)
    # Seeds that ran out of patience at different steps still had the same training.
    step = policy.about.get("planned_steps", parent.step) if policy.about.get("finished") else parent.step
    return Recipe(
        agent=name_of(type(agent)),
        seed=start.seed,
        settings=agent.settings,
        env=env_name(task.env),
        fingerprint=logs.fingerprint if logs else None,
        source=dict(logs.source) if logs and logs.source else None,
        schema=was.schema,
        env_preset=task.env_preset,
        online=True,
        parent=f"{was.agent} at step {step} ({checksum(parent.state, {})[:12]})",
        label=_label(start, variant),
        task=was.task,
        reference_returns=task.reference_returns or was.reference_returns,
        compare_with_logs=task.compare_with_logs and was.compare_with_logs,
        code=code_digest(type(agent)),
    )


def _label(start: Parent, variant: Variant) -> str:
    name, was = name_of(type(variant.agent)), start.checkpoint.recipe
    if name != was.agent:
        return f"{name} from {start.label}{variant.swept}"
    swept_before = [
        key for key in was.settings if f" {key}=" in start.label and f" {key}=" not in variant.swept
    ]
    now = "".join(
        f" {words}"
        for key in swept_before
        if f"{(words := shown(variant.agent, key))} " not in f"{start.label} "
    )
    return start.label + now + variant.swept


def _check_shapes(logs: Dataset, parent: Checkpoint) -> None:
    ours, theirs = parent.preparation.spec, logs.spec
    if theirs.rules not in (Rules(), ours.rules):
        raise InputError(
            "Fine-tuning keeps the run's own rules, and these differ. Train again with the new ones."
        )
    same_actions = type(ours.action) is type(theirs.action) and ours.action.size == theirs.action.size
    if ours.describe_observation() != theirs.describe_observation() or not same_actions:
        raise InputError(
            f"The run has {ours.describe_observation()} and {ours.action}, but the logs have "
            f"{theirs.describe_observation()} and {theirs.action}. Give logs of the same task."
        )
