"""Changes agents by presets and by keys such as `alpha`, `td3bc.alpha` and `mico.weight`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from offrl.algorithms.agent import Agent
from offrl.algorithms.mico import MICo
from offrl.algorithms.registry import AGENTS, name_of
from offrl.errors import InputError
from offrl.options.fields import nearest

logger = logging.getLogger(__name__)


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
    (owner, field, _), named = split_key(key), dict.fromkeys(name_of(type(agent)) for agent in agents)
    chosen = [name for name in named if owner.lower() in ("", name.lower())]
    if not chosen:
        raise InputError(f"The setting {key} is for '{owner}', but this run trains {', '.join(named)}.")
    if field == "aux":
        able = ", ".join(name for name, agent in AGENTS.items() if "aux" in agent.declared)
        raise InputError(f"{' and '.join(chosen)} cannot take MICo. These agents can: {able}.")
    known = {known for agent in agents if name_of(type(agent)) in chosen for known in agent.declared}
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
