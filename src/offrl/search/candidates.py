"""The spread of agents that `auto` tries, and how it chooses among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from offrl.algorithms import Agent
from offrl.algorithms.bc import BC
from offrl.algorithms.cql import CQL
from offrl.algorithms.iql import IQL
from offrl.algorithms.td3bc import TD3BC
from offrl.assessment import Assessment
from offrl.data import Dataset
from offrl.spec import Discrete

CLONE = "bc"
FEWEST_UPDATES, MOST_UPDATES = 15_000, 100_000


class Entrant(NamedTuple):
    name: str
    words: str
    agent: Agent
    steps: int  # If time allows.


@dataclass(frozen=True)
class Candidate:
    """A policy that was tried. Its figures come from the training episodes, so they are no verdict."""

    name: str
    words: str
    steps: int = 0
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None
    margin: float = 0.0
    doubt: str = ""  # Why it cannot be chosen.

    def scored(self, found: Assessment) -> Candidate:
        doubt = next((each.words for each in found.checks if each.outcome == "failed"), "")
        return replace(
            self, gain=found.gain, gain_interval=found.gain_interval, margin=found.margin, doubt=doubt
        )


def entrants(data: Dataset) -> list[Entrant]:
    """The clone, and then the most useful first. No one distance from the logs suits them all."""
    steps = min(max(len(data) // 4, FEWEST_UPDATES), MOST_UPDATES)
    small: dict[str, Any] = {"hidden": (64, 64), "batch_size": 128}
    clone = Entrant(CLONE, "Copies the logged controller", BC(**small, actor_lr=1e-3), steps // 3)
    if isinstance(data.spec.action, Discrete):
        weights = {0.1: "somewhat wary", 1.0: "very wary", 0.01: "barely wary"}
        return [clone] + [
            Entrant(
                f"cql-{alpha:g}", f"Makes the best choice, {words} of untried ones", CQL(alpha=alpha), steps
            )
            for alpha, words in weights.items()
        ]

    quick: dict[str, Any] = small | {"actor_lr": 1e-3, "critic_lr": 1e-3, "tau": 0.02}

    def td3bc(alpha: float, words: str) -> Entrant:
        return Entrant(
            f"td3bc-{alpha:g}", f"Improves on the logs, {words}", TD3BC(**quick, alpha=alpha), steps
        )

    iql = IQL(**quick, value_lr=1e-3, actor_schedule="constant")
    return [
        clone,
        td3bc(10, "moving some way from them"),
        Entrant("iql", "Copies the logged actions that turned out best", iql, steps),
        td3bc(40, "moving far from them"),
        td3bc(2.5, "staying close to them"),
    ]


def choose(candidates: Sequence[Candidate]) -> Candidate:
    """The highest lower bound among those that clearly beat the clone, which comes first. Else the clone."""
    clone, *others = candidates
    contenders = {
        each.gain_interval[0]: each
        for each in others
        if each.gain is not None and each.gain_interval and not each.doubt
        if each.gain > (clone.gain or 0) + each.margin
        if clone.gain_interval is None or each.gain_interval[0] > clone.gain_interval[0]
    }
    return contenders[max(contenders)] if contenders else clone
