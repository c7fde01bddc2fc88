"""Runs a list of trials in one run folder. Every trial is checked before any is trained."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from offrl.envs import closing_quietly
from offrl.errors import InputError, RunError
from offrl.experiments.beginning import first_checkpoint
from offrl.experiments.execution.attempts import Outcome, Progress, open_env, open_vector
from offrl.experiments.execution.placing import execute
from offrl.experiments.execution.remote import as_ours
from offrl.experiments.plan import TrialPlan
from offrl.experiments.results import Run, Trial
from offrl.options.runs import Placement
from offrl.progress import showing_phases
from offrl.runs import add_trials, load_policy, open_run
from offrl.spec import Spec
from offrl.storage import make_folder, spare_inputs
from offrl.training import metrics_file
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.resume import is_complete, resume, saved_in

logger = logging.getLogger(__name__)


def run_trials(plans: Sequence[TrialPlan], placement: Placement, force: bool, progress: bool) -> Run:
    out, names = plans[0].run, [plan.name for plan in plans]
    if len({name.lower() for name in names}) < len(names):
        raise InputError("A run holds one trial of each agent and seed. Give the other its own --out.")
    if placement.executor == "ray":  # This process only prepares, and must leave a GPU to the workers.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    logs = {file for data in {plan.logs for plan in plans} if data for file in data.files}
    for file in (file for plan in plans if force for file in plan.folder.files):
        spare_inputs(file, logs)
    # Whatever can be refused without the folder is refused before --force empties it.
    plans = _with_environments(plans if force else _like_those_stored(plans))
    new = [plan for plan in plans if force or not _has_started(plan)]
    one_seed_each = {(plan.recipe.task, plan.recipe.label): plan for plan in new}.values()
    if progress and any(plan.agent.from_logs and plan.logs for plan in new):
        print("Studying the logs", file=sys.stderr, flush=True)
    with showing_phases(progress):
        fresh = {plan.name: first_checkpoint(plan) for plan in one_seed_each}
    with open_run(out, names, force):
        found = list(map(_resumed, plans))
        add_trials(out, names)
        work: list[TrialPlan] = []
        outcomes: dict[TrialPlan, Outcome] = {}
        for plan, (resumed, done) in zip(plans, found, strict=True):
            work.append(resumed or _started(plan, fresh.get(plan.name) or first_checkpoint(plan)))
            _warn_of_schedule(work[-1])
            outcomes |= {work[-1]: done} if done else {}
        outcomes |= execute(
            [each for each in work if each not in outcomes], placement, len(work) == 1, progress
        )
        trials = [_trial(each, end) for each in work if isinstance(end := outcomes[each], Progress)]
    failures = {each: end for each in work if isinstance(end := outcomes[each], Exception)}
    if failures:
        raise next(iter(failures.values())) if len(work) == 1 else _all_failures(failures, trials)
    return Run(out, tuple(trials))


def _like_those_stored(plans: Sequence[TrialPlan]) -> list[TrialPlan]:
    """A seed that joins a run takes nothing from the logs if the run's own seeds took nothing."""
    stored = {(plan.recipe.task, plan.recipe.label): plan for plan in plans if _has_started(plan)}

    def alike(plan: TrialPlan) -> TrialPlan:
        sibling = stored.get((plan.recipe.task, plan.recipe.label))
        saved = None if sibling is None or _has_started(plan) else saved_in(sibling.folder)
        if saved is None or "from_logs" not in saved.recipe.taken_from_logs:
            return plan
        recipe = replace(plan.recipe, choices=saved.recipe.choices)
        return replace(plan, agent=plan.agent.with_defaults(from_logs=False), recipe=recipe)

    return list(map(alike, plans))


def _has_started(plan: TrialPlan) -> bool:
    return plan.folder.checkpoint.exists()


def _with_environments(plans: Sequence[TrialPlan]) -> list[TrialPlan]:
    """Each task's environment is opened once, to check it and to count its copies."""
    copies: dict[tuple[str | None, Spec], int] = {}
    for plan in plans:
        if plan.options.env is not None and (key := (plan.recipe.task, plan.spec)) not in copies:
            from offrl.envs.spaces import check_fit

            with closing_quietly(open_env(plan)) as env:
                check_fit(plan.spec, env.observation_space, env.action_space)
            copies[key] = 0
            if plan.recipe.online:
                with closing_quietly(open_vector(plan)) as vector:
                    copies[key] = vector.num_envs

    def completed(plan: TrialPlan) -> Recipe:
        envs = copies.get((plan.recipe.task, plan.spec), 0)
        return replace(plan.recipe, envs=envs, evaluation=plan.options.evaluation)

    return [replace(plan, recipe=completed(plan)) for plan in plans]


def _started(plan: TrialPlan, start: Checkpoint) -> TrialPlan:
    make_folder(plan.folder.path)
    start.save(plan.folder.checkpoint)
    return _going_on(plan, start)


def _going_on(plan: TrialPlan, start: Checkpoint) -> TrialPlan:
    agent = plan.agent.replace(**start.recipe.settings)
    return replace(plan, agent=agent, recipe=start.recipe, resumed_from=start.step)


def _resumed(plan: TrialPlan) -> tuple[TrialPlan | None, Progress | None]:
    """The trial that the folder holds, if any, and where it ended if nothing is left to do."""
    folder = plan.folder
    if (saved := saved_in(folder)) is None:
        return None, None
    start = resume(folder, saved, plan.agent, plan.recipe, plan.spec)
    if plan.options.steps is None:
        plan = replace(plan, steps=max(start.recipe.settings["schedule_steps"], start.step))
    over = plan.schedule.is_over(start.step, start.evaluations)
    scored = plan.options.env is None or start.step in dict(start.evaluations)
    unchanged = json.dumps(asdict(start.recipe)) == json.dumps(asdict(saved.recipe))
    done = None
    if over and scored and unchanged and is_complete(folder, start):
        last = metrics_file.read(folder.metrics).rows[-1]
        done = Progress(start.step, start.evaluations, last.get("updates_per_second"))
    return _going_on(plan, start), done


def _trial(work: TrialPlan, end: Progress) -> Trial:
    recipe, folder, name = work.recipe, work.folder, work.name
    if end.step < work.steps and work.schedule.is_over(end.step, end.evaluations):
        logger.warning(
            f"{name} stopped at step {end.step:,}: no new best in {work.options.patience} evaluations."
        )
    mean_return = end.evaluations[-1][1] if work.options.env else None
    logged_return = recipe.logged_return(work.logs)
    if mean_return is not None and logged_return is not None and mean_return < logged_return:
        below = f"{name} returns {mean_return:,.5g}, below the {logged_return:,.5g} of its logs."
        logger.warning(f"{below} {work.agent.advice}")
    return Trial(
        agent=recipe.agent,
        seed=recipe.seed,
        settings=work.agent.settings,
        choices=tuple(recipe.choices),
        steps=end.step,
        resumed_from=work.resumed_from,
        policy=load_policy(folder.policy),
        policy_path=folder.policy,
        best_policy_path=folder.best_policy if folder.best_policy.exists() else None,
        mean_return=mean_return,
        logged_return=logged_return,
        updates_per_second=end.updates_per_second,
        label=recipe.label or recipe.agent,
        task=recipe.task,
        **(_against_the_start(end.evaluations) if recipe.parent else {}),
    )


def _all_failures(failures: dict[TrialPlan, Exception], finished: Sequence[Trial]) -> Exception:
    """Trials that failed in the same words are named together."""
    names: dict[str, list[str]] = {}
    for work, error in failures.items():
        names.setdefault(str(as_ours(error)), []).append(work.name)
    lines = [f"{', '.join(failed)}: {words}" for words, failed in names.items()]
    lines += [f"{trial.label} finished: {trial.policy_path}" for trial in finished]
    refused = all(isinstance(error, InputError) for error in failures.values())
    return (InputError if refused else RunError)("\n".join(lines))


def _against_the_start(evaluations: Sequence[tuple[int, float]]) -> dict[str, float]:
    steps, returns = np.array(evaluations).T
    lost = np.trapezoid(np.maximum(returns[0] - returns, 0), steps) / max(steps[-1], 1)
    return {
        "start_return": float(returns[0]),
        "lowest_return": float(returns.min()),
        "return_lost": float(lost),
    }


def _warn_of_schedule(work: TrialPlan) -> None:
    agent, name, steps = work.agent, work.name, work.steps
    if steps < work.resumed_from:
        logger.warning(f"{name} has made {work.resumed_from:,} steps already, and stays there.")
    decays = agent.settings.get("actor_schedule") == "cosine" and not work.recipe.online
    if decays and steps > max(work.resumed_from, agent.schedule_steps or steps):
        rate, effect = "a learning rate of zero", "will not change"
        if agent.final_rate:
            rate, effect = f"{agent.final_rate:.0%} of its learning rate", "changes slowly"
        logger.warning(
            f"{name}'s actor has {rate} after step {agent.schedule_steps:,}, so its policy {effect} from "
            f"there. Start a new run with --set schedule_steps={steps}."
        )
