"""What an assessment says. Every number is in the user's units, and a higher reward is better."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

import numpy as np

Verdict = Literal["better", "worse", "inconclusive"]
Outcome = Literal["passed", "warning", "failed"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Check:
    """One reason to trust the estimate, or not. A check that failed rules out `better`."""

    name: str
    outcome: Outcome
    words: str


@dataclass(frozen=True)
class SecondOpinion:
    """An estimate by another method. It bears on the verdict only where each episode is one decision."""

    method: str
    mean_return: float | None  # None where the method has no answer; `words` says why.
    gain: float | None
    words: str
    standard_error: float | None = None
    effective_sample_size: float | None = None  # In episodes.


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One episode's observations, three ways. Each is [steps, len(observation_names)], of its own length."""

    episode: int  # Its place among the episodes that were judged.
    logged: np.ndarray
    predicted: np.ndarray  # By a model that never saw it, from the first observation and the logged actions.
    proposed: np.ndarray  # Had the policy run it.


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays for a report. Those that need a model are empty where none could be fitted."""

    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    action_labels: tuple[str, ...]  # For discrete actions, the name of each choice.
    logged_returns: np.ndarray  # [episodes]
    logged_actions: np.ndarray  # At a sample of logged steps: [steps, actions], or [steps] of choices from 0.
    proposed_actions: np.ndarray  # At the same steps.
    trajectories: tuple[Trajectory, ...] = ()
    episode_gains: np.ndarray = field(default_factory=lambda: np.empty(0))  # For each episode replayed.
    distances: np.ndarray = field(default_factory=lambda: np.empty(0))
    """From a sample of the policy's states to the nearest logged one. 99% of held-out states are within 1."""
    distance_steps: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # When each was reached.


@dataclass(frozen=True)
class Assessment:
    """Whether a policy would have done better than the controller that made some logs.

    The gain is the mean change in undiscounted return per episode, had the policy run the same episodes
    through the same disturbances. It is None where the logs cannot support an estimate.
    """

    verdict: Verdict
    summary: str
    gain: float | None
    gain_interval: Interval | None  # Not a 95% interval: docs/verdicts.md has its measured coverage.
    clone_gain: float | None  # Of a plain copy of the logged controller, without its noise.
    margin: float  # `better` needs the whole interval above this, and `worse` below its negative.
    logged_return: float
    episodes: int
    checks: tuple[Check, ...]
    remedies: tuple[str, ...]  # What would settle an `inconclusive`.
    second_opinions: tuple[SecondOpinion, ...]
    evidence: Evidence = field(repr=False, compare=False)

    @property
    def lower_bound(self) -> float:
        """The number by which to rank policies."""
        return self.gain_interval[0] if self.gain_interval else -math.inf

    def to_json(self) -> dict[str, Any]:
        """Everything but the evidence."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "evidence"}
        return plain | {name: list(map(asdict, plain[name])) for name in ("checks", "second_opinions")}
