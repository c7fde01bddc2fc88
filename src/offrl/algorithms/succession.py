"""Which agent goes on from a trained run, and with which of its settings."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from typing import Any

from offrl.algorithms import pace
from offrl.algorithms.agent import Agent, OnlineAgent
from offrl.algorithms.awac import AWAC
from offrl.algorithms.cql import CQL
from offrl.algorithms.registry import AGENTS, find, form_for, in_form_for, name_of
from offrl.algorithms.tuning import Choice
from offrl.data import Dataset
from offrl.errors import InputError
from offrl.spec import Discrete, Spec

logger = logging.getLogger(__name__)

_FINE_TUNING_EPSILON = 0.1
_SCHEDULES = {"actor_schedule", "lr_schedule", "final_rate"}  # Online, no rate decays.


def successor(
    asked: Agent | str | None,
    name: str,
    settings: Mapping[str, Any],
    temporary: Collection[str],
    spec: Spec,
) -> Agent:
    """`name` and `settings` are the run's. The `temporary` ones are settled anew when it starts."""
    if isinstance(asked, Agent):
        asked = in_form_for(asked, spec)
        return asked.with_defaults(**{key: settings[key] for key in _inherited(asked) if key in temporary})
    # Only the user's own words are ever imported, never a name from the run's files.
    kind = AGENTS.get(name) if asked is None else find(asked)
    if kind is None:
        raise InputError(f"The run is of '{name}', which is not registered. Name it with --agent.")
    if asked is None and not issubclass(kind, OnlineAgent):
        kind = CQL if isinstance(spec.action, Discrete) else AWAC
        logger.warning(f"{name} does not learn online, so {name_of(kind)} takes over. --agent picks another.")

    kind = form_for(kind, spec)
    inherited = _inherited(kind)
    if name_of(kind) == name:
        dropped = {"schedule_steps", *temporary} - inherited
        if settings.get("final_cloning") == kind().settings.get("final_cloning"):  # No logs had a say in it.
            dropped.add("final_cloning")
        kept = {key: value for key, value in settings.items() if key not in dropped}
        kept |= {key: None for key in ("schedule_steps", "warmup_steps") if key in dropped}
    else:
        # A run without these settings has no behaviour model or shared encoder, and its agent's own head.
        kept = {
            "behaviour_model": False,
            "code_size": None,
            "head": getattr(AGENTS.get(name), "head", "scalar"),
        }
        kept |= {key: value for key, value in settings.items() if key in inherited}
        values_from_zero = kind().settings.get("reward_scaling") == "deviation"
        if values_from_zero and kept.get("reward_scaling") == "standard":
            kept["reward_scaling"] = "deviation"
    kept["epsilon_start"] = min(kept.get("epsilon_start", 1), _FINE_TUNING_EPSILON)
    return kind(**{key: value for key, value in kept.items() if key in kind.declared})


def tuned_to_go_on(agent: Agent, settings: Mapping[str, Any], data: Dataset) -> tuple[Agent, list[Choice]]:
    """After a run that took its `settings` from the logs, so does the agent that goes on from it.

    The published ones would favour other episodes and stray further, and undo what the run has learnt.
    """
    if not settings.get("from_logs"):
        return agent, []
    steps = agent.schedule_steps or 1
    shaping = _inherited(agent) & settings.keys()
    fixed = {key: value for key, value in agent.settings.items() if key in shaping | _SCHEDULES}
    as_the_run = agent.replace(**fixed, schedule_steps=settings["schedule_steps"])
    tuned, made = as_the_run.tuned_to(data, pace.for_going_on(new=steps / (steps + len(data))))
    return tuned.replace(schedule_steps=steps), made


def _inherited(agent: Agent | type[Agent]) -> set[str]:
    return {key for key, each in agent.declared.items() if each.inherited}
