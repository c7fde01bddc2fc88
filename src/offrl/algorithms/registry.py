"""Agents by name, and their settings from presets and `--set`."""

from __future__ import annotations

import importlib
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from offrl.algorithms.agent import Agent, OnlineAgent
from offrl.algorithms.awac import AWAC
from offrl.algorithms.bc import BC
from offrl.algorithms.cql import CQL
from offrl.algorithms.dqn import DQN
from offrl.algorithms.iql import IQL
from offrl.algorithms.mico import MICo
from offrl.algorithms.proto import PROTO
from offrl.algorithms.proto_td3 import PROTOTD3
from offrl.algorithms.qrdqn import QRDQN
from offrl.algorithms.rainbow import Rainbow
from offrl.algorithms.rebrac import ReBRAC
from offrl.algorithms.sac import SAC
from offrl.algorithms.settings import nearest
from offrl.algorithms.sql_eql import EQL, SQL
from offrl.algorithms.td3 import TD3
from offrl.algorithms.td3bc import TD3BC
from offrl.errors import InputError
from offrl.spec import Spec

logger = logging.getLogger(__name__)

AGENTS: dict[str, type[Agent]] = {
    "bc": BC,
    "td3bc": TD3BC,
    "awac": AWAC,
    "iql": IQL,
    "sql": SQL,
    "eql": EQL,
    "rebrac": ReBRAC,
    "td3": TD3,
    "sac": SAC,
    "proto": PROTO,
    "proto-td3": PROTOTD3,
    "dqn": DQN,
    "qrdqn": QRDQN,
    "rainbow": Rainbow,
    "cql": CQL,
}


def register(name: str, agent: type[Agent]) -> None:
    """Make an agent of your own known by a name of small letters, digits and hyphens."""
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise InputError(f"An agent cannot be called '{name}'. Use small letters, digits and hyphens.")
    if AGENTS.setdefault(name, agent) is not agent:
        raise InputError(f"An agent is called '{name}' already. Choose another name.")


def find(name: str) -> type[Agent]:
    """The agent that the user names: a registered one, or `module:Class`. Never pass a file's text."""
    if name.lower() in AGENTS:
        return AGENTS[name.lower()]
    if ":" not in name:
        raise InputError(
            f"There is no agent '{name}'.{nearest(name, AGENTS)} "
            f"Choose from {', '.join(AGENTS)}, or give your own as module:Class."
        )
    module, _, attribute = name.partition(":")
    try:
        agent = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot load the agent {name}: {error}. Check the name and PYTHONPATH.") from error
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"{name} is not an agent. Derive it from offrl.algorithms.Agent.")
    return agent


def name_of(agent: type[Agent]) -> str:
    names = (name for name, registered in AGENTS.items() if registered is agent)
    return next(names, f"{agent.__module__}:{agent.__qualname__}")


def configure(
    agents: Sequence[Agent], preset: str | None, settings: Mapping[str, Any], aux: MICo | str | None = None
) -> list[Agent]:
    """Apply a preset, then settings. `KEY` goes to each agent that has it, and `AGENT.KEY` to one.

    `mico.KEY` and `AGENT.mico.KEY` change an agent's `aux`.
    """
    settings = {"aux": aux, **settings} if aux else settings
    changes = [dict(agent.preset_settings(preset)) if preset else {} for agent in agents]
    mico_changes: list[dict[str, Any]] = [{} for _ in agents]
    for key in sorted(settings, key=lambda key: key.count(".")):  # The more specific wins.
        check_key(agents, key)
        _, field, mico_field = split_key(key)
        having = [i for i, agent in enumerate(agents) if takes(agent, key)]
        if field != "aux" and len({agents[i].declared[field].doc for i in having}) > 1:
            logger.warning(f"{field} means different things to these agents. AGENT.{field} sets it for one.")
        for i in having:
            (changes if mico_field is None else mico_changes)[i][mico_field or field] = settings[key]
    changed = [agent.replace(**change) for agent, change in zip(agents, changes, strict=True)]
    return [_change_mico(agent, change) for agent, change in zip(changed, mico_changes, strict=True)]


def takes(agent: Agent, key: str) -> bool:
    owner, field, _ = split_key(key)
    return owner.lower() in ("", name_of(type(agent)).lower()) and field in agent.declared


def check_key(agents: Sequence[Agent], key: str) -> None:
    """Refuse a key that none of the agents takes."""
    if any(takes(agent, key) for agent in agents):
        return
    (owner, field, _), named = split_key(key), {name_of(type(agent)): agent for agent in agents}
    chosen = [name for name in named if owner.lower() in ("", name.lower())]
    if not chosen:
        raise InputError(f"The setting {key} is for '{owner}', but this run trains {', '.join(named)}.")
    if field == "aux":
        able = ", ".join(name for name, agent in AGENTS.items() if "aux" in agent.declared)
        raise InputError(f"{' and '.join(chosen)} cannot take MICo. These agents can: {able}.")
    known = {known for name in chosen for known in named[name].declared}
    raise InputError(
        f"There is no setting '{field}' in {' or '.join(chosen)}."
        f"{nearest(field, sorted(known))} `offrl agents {chosen[0]}` lists the settings."
    )


def split_key(key: str) -> tuple[str, str, str | None]:
    """The agent that a key names, if any; its setting; and MICo's, if that setting is `aux`."""
    owner, _, field = key.replace(" ", "").rpartition(".")
    outer, _, inner = owner.rpartition(".")
    return (outer, "aux", field) if inner.lower() == "mico" else (owner, field, None)


def _change_mico(agent: Agent, changes: Mapping[str, Any]) -> Agent:
    if not changes:
        return agent
    if agent.settings["aux"] is None:
        raise InputError(f"mico.{next(iter(changes))} is set, but MICo is off. Add --aux mico.")
    return agent.replace(aux=MICo(**{**agent.settings["aux"], **changes}))


def check_suits(agent: Agent, spec: Spec) -> None:
    if not isinstance(spec.action, agent.suits):
        suited = [name for name, other in AGENTS.items() if isinstance(spec.action, other.suits)]
        kind = type(spec.action).__name__.lower()
        raise InputError(
            f"{name_of(type(agent))} does not work with {kind} actions. These agents do: {', '.join(suited)}."
        )


def check_online(agent: Agent, spec: Spec) -> None:
    suited = [
        n
        for n, other in AGENTS.items()
        if issubclass(other, OnlineAgent) and isinstance(spec.action, other.suits)
    ]
    if not isinstance(agent, OnlineAgent):
        raise InputError(
            f"{name_of(type(agent))} needs logs. Give DATA, or train one of {', '.join(suited)}."
        )
    check_suits(agent, spec)
