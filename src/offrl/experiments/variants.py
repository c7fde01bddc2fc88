"""From presets, settings and sweeps to the agents that a run trains."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from offrl.algorithms import Agent
from offrl.algorithms.configuring import check_key, configure, split_key, takes
from offrl.algorithms.mico import MICo
from offrl.algorithms.registry import AGENTS, forms_of, name_of
from offrl.errors import InputError
from offrl.experiments.suites import Task

MOST_TRIALS = 10_000

Sweep = Mapping[str, Iterable[Any] | str]


class Variant(NamedTuple):
    source: int  # Which of the given agents it came from.
    agent: Agent
    swept: str  # Such as " alpha=0.1 tau=0.02", to follow the agent's name.


@dataclass(frozen=True)
class Changes:
    """They apply in this order, with a task's own settings after the preset."""

    preset: str | None = None
    aux: MICo | str | None = None
    precision: str | None = None
    settings: Mapping[str, Any] | None = None
    sweep: Sweep | None = None

    def check_keys(self, agents: Sequence[Agent]) -> None:
        """Refuse one that no form of the agents takes, whatever the actions turn out to be."""
        forms = [each if form is type(each) else form() for each in agents for form in forms_of(type(each))]
        for key in (*(self.settings or ()), *(self.sweep or ())):
            check_key(forms, key)

    def variants(self, agents: Sequence[Agent], task: Task) -> list[Variant]:
        settings = {**({"precision": self.precision} if self.precision else {}), **(self.settings or {})}
        sweep = {key: _values(key, values) for key, values in (self.sweep or {}).items()}
        for key in sweep:
            check_key(agents, key)
            if key in settings:
                raise InputError(f"{key} is both set and swept. Leave one out.")
        agents = configure(agents, self.preset, {}, self.aux)
        agents = configure(agents, None, _for_these(agents, task))
        agents = configure(agents, None, settings)
        return [
            Variant(source, *variant)
            for source, agent in enumerate(agents)
            for variant in _swept(agent, {key: values for key, values in sweep.items() if takes(agent, key)})
        ]


def check_size(trials: int) -> None:
    if trials > MOST_TRIALS:
        raise InputError(
            f"That is {trials:,} trials, and a run holds {MOST_TRIALS:,}. Use fewer seeds or values."
        )


def _for_these(agents: Sequence[Agent], task: Task) -> dict[str, Any]:
    """A suite may have settings for agents that this run leaves out, but none that no agent has."""
    wanted = {key: value for key, value in task.settings.items() if any(takes(each, key) for each in agents)}
    for key in task.settings.keys() - wanted.keys():
        if ":" not in key:  # An agent of the user's own cannot be looked up without running its code.
            check_key([*agents, *(form() for kind in AGENTS.values() for form in forms_of(kind))], key)
    if not any(agent.settings.get("aux") for agent in agents) and "aux" not in wanted:
        return {key: value for key, value in wanted.items() if split_key(key)[2] is None}
    return wanted


def _values(key: str, given: Iterable[Any] | str) -> list[Any]:
    """In text, commas part the values, except inside brackets: [64,64],[128,128]."""
    values = re.split(r",(?![^\[(]*[\])])", given) if isinstance(given, str) else given
    values = list(itertools.islice(values, MOST_TRIALS + 1)) if isinstance(values, Iterable) else []
    if not values:
        raise InputError(f"The sweep over {key} has no values. Give a list of them.")
    return values


def _swept(agent: Agent, sweep: Mapping[str, Sequence[Any]]) -> list[tuple[Agent, str]]:
    check_size(math.prod(map(len, sweep.values())))
    found: dict[str, Agent] = {}
    for values in itertools.product(*sweep.values()):
        (changed,) = configure([agent], None, dict(zip(sweep, values, strict=True)))
        words = "".join(sorted(f" {shown(changed, key)}" for key in sweep))
        if found.setdefault(words, changed) is not changed:
            raise InputError(f"The sweep gives {name_of(type(agent))}{words} twice. Name each value once.")
    return [(changed, words) for words, changed in found.items()]


def shown(agent: Agent, key: str) -> str:
    """One spelling for each value, so that 0.10 and 1e-1 resume the same trial."""
    _, name, inner = split_key(key)
    value = agent.settings[name]
    if inner:
        name, value = f"mico.{inner}", value[inner]
    match value:
        case dict():
            return f"{name}=mico"
        case tuple():
            return f"{name}={'x'.join(map(str, value))}"
    return f"{name}={str(value).lower().removesuffix('.0').replace('e+', 'e')}"
