"""The state with which fine-tuning starts: a run's own, or another agent's with the parts that fit."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from offrl.algorithms import Agent, OnlineAgent
from offrl.algorithms.q_learning import QLearning, State
from offrl.algorithms.registry import AGENTS
from offrl.errors import InputError
from offrl.nn import Learner
from offrl.policy import Network
from offrl.storage import Arrays, under
from offrl.training.checkpoint import Checkpoint, Recipe, fill, misfit, name_arrays
from offrl.training.preparation import RewardScaler
from offrl.training.session import initial_state

logger = logging.getLogger(__name__)

_INHERITED = (
    *("hidden", "critic_hidden", "critics", "critic_norm", "value_norm", "behaviour_model"),
    *("observation_scaling", "std_offset", "reward_scaling", "reward_shift", "reward_scale", "gamma"),
    *("reward_clip", "head", "quantiles", "atoms", "value_min", "value_max", "precision"),
)
_NORM_OF = {"critics": "critic_norm", "value": "value_norm", "behaviour": ""}
_FINE_TUNING_EPSILON = 0.1
_NARROW_LOG_STD = np.log(0.1)


def inherit(parent: Recipe, kind: type[Agent], same_agent: bool) -> Agent:
    """The run's own agent as it was, or another with the settings that make the run's networks fit."""
    settings: dict[str, Any]
    if same_agent:
        settings = {**parent.settings, "schedule_steps": None}
        if parent.online:
            settings["warmup_steps"] = None
    else:
        # A run without these settings has no behaviour model or shared encoder, and its agent's own head.
        head = getattr(AGENTS.get(parent.agent), "head", "scalar")
        settings = {"behaviour_model": False, "code_size": None, "head": head}
        settings |= {name: parent.settings[name] for name in _INHERITED if name in parent.settings}
        values_from_zero = kind().settings.get("reward_scaling") == "deviation"
        if values_from_zero and settings.get("reward_scaling") == "standard":
            settings["reward_scaling"] = "deviation"
    settings["epsilon_start"] = min(settings.get("epsilon_start", 1), _FINE_TUNING_EPSILON)
    return kind(**{name: value for name, value in settings.items() if name in kind.declared})


def in_reward_units(parent: Checkpoint, rewards: RewardScaler) -> Checkpoint:
    """The checkpoint with the output layers of Q and V converted, so that they predict the same returns."""
    old, settings = parent.preparation.rewards, parent.recipe.settings
    if old == rewards:
        return parent
    state, last = dict(parent.state), len(settings.get("critic_hidden") or settings["hidden"])
    for name, array in parent.state.items():
        if name.startswith(("critics/", "value/")) and f"/layers/{last}/" in name and "_moment/" not in name:
            offset = rewards.scale * (old.baseline - rewards.baseline) if name.endswith("/bias") else 0
            state[name] = array * (rewards.scale / old.scale) + offset
    return replace(parent, state=state)


def hand_over(parent: Checkpoint, policy: Network, agent: OnlineAgent, name: str, seed: int) -> Arrays:
    spec, same_agent = parent.preparation.spec, name == parent.recipe.agent
    own = initial_state(agent, spec, seed, parent.recipe.online)
    if (
        same_agent
        and not misfit(own, parent.state)
        and not any(_norm_misfit(parent, agent, p) for p in _NORM_OF)
    ):
        return parent.state if parent.recipe.online else name_arrays(agent.go_online(fill(own, parent.state)))

    if isinstance(agent, QLearning):
        return name_arrays(_adopt_values(own, parent, name))
    state = _adopt_actor(initial_state(agent, spec, seed, online=False), parent, policy, name)
    for part in (part for part in _NORM_OF if getattr(state, part, None) is not None):
        template, arrays = getattr(state, part), under(f"{part}/", parent.state)
        reason = (
            _norm_misfit(parent, agent, part) or misfit(template, arrays) if arrays else "the run has none"
        )
        if reason:
            logger.warning(f"{name} starts its {part} afresh: {reason}.")
        else:
            state = state._replace(**{part: fill(template, arrays)})
    return name_arrays(agent.go_online(state))


def _adopt_values(state: State, parent: Checkpoint, name: str) -> State:
    """A clone's logits serve as values, since they rank the actions as it does."""
    arrays = under("q/network/", parent.state) or under("actor/network/body/", parent.state)
    if reason := misfit(state.target, arrays):
        raise InputError(
            f"The run's network does not fit {name}: {reason}. Keep the run's widths, and choose an agent "
            "with its head: bc and dqn have the scalar one, and cql takes any."
        )
    q = fill(state.target, arrays)
    return State(Learner.of(q), q)


def _adopt_actor(state: Any, parent: Checkpoint, policy: Network, name: str) -> Any:
    actor, arrays = state.actor.network, under("actor/network/body/", parent.state)
    if reason := misfit(actor.body, arrays):
        if under("encoder/", parent.state) or getattr(state, "encoder", None):
            raise InputError(
                "A shared encoder cannot be added or handed on. Keep the run's agent and code_size."
            )
        hidden = ",".join(map(str, parent.recipe.settings["hidden"]))
        raise InputError(f"The run's actor does not fit {name}: {reason}. Use --set hidden={hidden}.")
    # Only a Gaussian's deviation means the same to another actor. Otherwise explore close to the policy.
    known = policy.log_std if policy.head == "gaussian" else None
    log_std = known.bias if known else np.full(parent.preparation.spec.action.size, _NARROW_LOG_STD)
    actor = actor.adopt(fill(actor.body, arrays), log_std)
    copies = {"target_actor": actor} if getattr(state, "target_actor", None) is not None else {}
    return state._replace(actor=Learner.of(actor), **copies)


def _norm_misfit(parent: Checkpoint, agent: OnlineAgent, part: str) -> str | None:
    """Where LayerNorm sits changes no shape, so it is compared by name."""
    setting = _NORM_OF[part]
    was, now = parent.recipe.settings.get(setting), agent.settings.get(setting)
    return None if was == now else f"{setting} was {was}, and is now {now}"
