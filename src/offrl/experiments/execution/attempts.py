"""Trains some trials in this process, from the checkpoints in their folders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from offrl.algorithms.registry import as_online
from offrl.envs import closing_quietly
from offrl.experiments.plan import TrialPlan
from offrl.policy import Policy
from offrl.progress import show_progress
from offrl.training.checkpoint import Checkpoint
from offrl.training.cohort import Cohort
from offrl.training.online import OnlineSession
from offrl.training.randomness import episode_seeds
from offrl.training.session import Session
from offrl.training.tracking import tracking
from offrl.training.trainer import Trainer, drive
from offrl.training.windowed import offline_session

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv


@dataclass(frozen=True)
class Progress:
    """Where a trial ended."""

    step: int
    evaluations: Sequence[tuple[int, float]]
    updates_per_second: float | None


Outcome = Progress | Exception


def attempt(together: Sequence[TrialPlan], visible: bool, vectorised: bool = False) -> list[Outcome]:
    """Train one trial here, or several as one vectorised program."""
    first = together[0]
    label = first.recipe.label or first.recipe.agent if len(together) == 1 else f"{len(together)} trials"
    unit = "steps" if first.recipe.online else "updates"
    try:
        with ExitStack() as stack:
            for each in together:
                stack.enter_context(each.folder.locked())
            report = stack.enter_context(show_progress(label, first.steps, unit, visible))
            env = _evaluation_env(first, stack)
            trainers = []
            for each, session in zip(together, _sessions(together, vectorised, stack), strict=True):
                track = stack.enter_context(tracking(each.options.track, each.folder, each.recipe))
                schedule, callbacks = each.schedule, each.options.callbacks
                trainers.append(
                    Trainer(session, each.folder, schedule, _evaluator(each, env), track, callbacks)
                )
            drive(trainers, report)
    except Exception as error:  # Even a fault in a user's own agent must leave the other trials be.
        return [error] * len(together)
    return [
        each.failure or Progress(each.saved_step, each.evaluations, each.updates_per_second)
        for each in trainers
    ]


def open_vector(plan: TrialPlan) -> VectorEnv:
    from offrl.envs.make import make_vector_env

    return make_vector_env(_source(plan), plan.options.envs)


def open_env(plan: TrialPlan) -> Any:
    from offrl.envs.make import make_env  # Imported here, so that training on logs alone needs no Gymnasium.

    return make_env(_source(plan))


def _source(plan: TrialPlan) -> Any:
    from offrl.envs.make import prepared

    return prepared(plan.options.env, plan.recipe.env_preset, plan.spec.history)


def _evaluation_env(work: TrialPlan, stack: ExitStack) -> Any:
    """Evaluation has an environment of its own, so that it cannot disturb the one that the agent acts in."""
    if work.options.env is None:
        return None
    return stack.enter_context(closing_quietly(open_env(work)))


def _evaluator(work: TrialPlan, env: Any) -> Callable[[Policy], list[float]] | None:
    if env is None:
        return None
    from offrl.envs.rollout import acting, play

    episodes = episode_seeds(work.recipe.seed, work.options.eval_episodes)
    return lambda policy: [
        each.reward for each in play(acting(policy, env, work.options.eval_sample), env, episodes)
    ]


def _sessions(together: Sequence[TrialPlan], vectorised: bool, stack: ExitStack) -> Sequence[Session]:
    trials = [
        (each.agent, replace(Checkpoint.load(each.folder.checkpoint), recipe=each.recipe))
        for each in together
    ]
    work, (agent, start) = together[0], trials[0]
    if not work.recipe.online:
        assert work.data is not None
        if vectorised and not work.data.whole:
            return Cohort(trials, work.data).members
        return [offline_session(agent, start, work.data)]
    sessions = [_online(each, start, stack) for each, (_, start) in zip(together, trials, strict=True)]
    sessions[0]._advance_among(sessions, 0)  # Compiles now, so that later calls time only the steps.
    return sessions


def _online(work: TrialPlan, start: Checkpoint, stack: ExitStack) -> OnlineSession:
    from offrl.envs.collector import Collector

    vector = stack.enter_context(closing_quietly(open_vector(work)))
    collector = Collector(vector, work.spec, work.recipe.seed)
    return OnlineSession(as_online(work.agent, work.spec), start, work.data, collector, work.steps)
