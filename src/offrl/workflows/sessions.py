"""`offrl.start` and `offrl.load_trained`: training and its results in the user's own hands."""

from __future__ import annotations

from pathlib import Path

from offrl.algorithms import Agent
from offrl.algorithms.digest import code_digest
from offrl.algorithms.registry import AGENTS, agents_from, class_of, form_for
from offrl.data import Dataset
from offrl.data.vetting import Logs
from offrl.errors import InputError, check_counts
from offrl.experiments.beginning import first_checkpoint
from offrl.experiments.planning import plan_training
from offrl.experiments.results import Run
from offrl.experiments.suites import Task
from offrl.experiments.variants import Changes
from offrl.nn.arrays import fill
from offrl.options.runs import RunOptions
from offrl.policy import Policy
from offrl.runs import load_policy, trials_in
from offrl.storage import PathLike
from offrl.training.checkpoint import Checkpoint
from offrl.training.session import Session, initial_state
from offrl.training.trained import Trained
from offrl.training.windowed import offline_session


def start(agent: Agent | str, data: Dataset | Logs, *, steps: int | None = None, seed: int = 0) -> Session:
    """A session at step 0, to advance by hand. It computes what `train` would, and writes nothing.

    Args:
        agent: An agent such as `offrl.IQL(beta=5)`, or a name.
        data: A dataset, or anything that `offrl.load` reads.
        steps: The updates that you plan to make, which schedules and the settings from the logs suit.
            By default, as many as suit the logs.
        seed: Fixes the starting weights and every random draw.
    """
    check_counts(0, seed=seed)
    agents = agents_from(agent)
    if len(agents) > 1 or data is None:
        raise InputError("A session trains one agent on logs. Use offrl.train for anything else.")
    (plan,) = plan_training(
        agents, Changes(), [(Task(data=data), RunOptions(steps))], range(seed, seed + 1), Path()
    )
    first = first_checkpoint(plan)
    assert plan.data is not None
    return offline_session(plan.agent.replace(**first.recipe.settings), first, plan.data)


def load_trained(run: Run | PathLike, agent: Agent | type[Agent] | str | None = None) -> Trained:
    """The agent and the networks of a run's last checkpoint. It needs no logs and no environment.

    Args:
        run: What `train` returned, a run folder with one trial, or a trial's folder.
        agent: The class, if it is your own and is not registered. Nothing is imported by a name in a file.
    """
    folder, *others = trials_in(run.folder if isinstance(run, Run) else Path(run))
    if others:
        raise InputError(f"The run holds several trials. Name one, such as {folder.path}.")
    saved = Checkpoint.load(folder.checkpoint)
    recipe = saved.recipe
    kind = AGENTS.get(recipe.agent) if agent is None else class_of(agent)
    if kind is None:
        raise InputError(
            f"The run is of '{recipe.agent}', which is not registered. Give its class as agent=."
        )
    if recipe.code not in (None, code_digest(kind)):
        raise InputError(f"{kind.__name__} is not the code that trained {folder.path}. Give that class.")
    built = form_for(kind, saved.preparation.spec)(**recipe.settings)
    state = fill(initial_state(built, saved.preparation.spec, recipe.seed, recipe.online), saved.state)
    policy = Policy(
        saved.preparation.observations,
        built.policy(state),
        {**load_policy(folder.policy).about, "steps": saved.step},
    )
    return Trained(built, state, policy, saved.preparation.rewards)
