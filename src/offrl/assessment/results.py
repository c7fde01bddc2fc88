"""What an assessment says. Every number is in the user's units, and a higher reward is better."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

import numpy as np

Verdict = Literal["better", "worse", "inconclusive"]
Outcome = Literal["passed", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    """One reason to trust the estimate, or not.

    Attributes:
        name: Such as "new actions". Which checks are made depends on the logs.
        outcome: "passed", "warning", or "failed", which rules out `better`.
        words: What was found, for a person to read. The wording may change.
    """

    name: str
    outcome: Outcome
    words: str


@dataclass(frozen=True)
class SecondOpinion:
    """An estimate by another method. It bears on the verdict only where each episode is one decision.

    Attributes:
        method: "weighted importance sampling", "doubly robust" or "bounded fitted Q evaluation".
        mean_return: The policy's, per episode. None where the method has no answer.
        gain: That, less the logged return.
        words: How far to rely on it, or why there is no answer. The wording may change.
        standard_error: Of the gain. None where the method has none, or rests on too few episodes.
        effective_sample_size: In episodes, for the methods that weight them.
    """

    method: str
    mean_return: float | None
    gain: float | None
    words: str
    standard_error: float | None = None
    effective_sample_size: float | None = None


@dataclass(frozen=True)
class Breach:
    """How often a condition of `keep` fails, as a share of the steps.

    Attributes:
        rule: The condition.
        logged_rate: In the episodes that were replayed.
        rate: Had the policy run them.
        rate_interval: Its low and high ends.
        rises: Whether it may be above the logged rate, which rules out `better`.
    """

    rule: str
    logged_rate: float
    rate: float
    rate_interval: tuple[float, float]
    rises: bool


@dataclass(frozen=True)
class Experiment:
    """What to log next: the present controller, with noise added to its output, behind the rules.

    Attributes:
        noise: A standard deviation for each action. A choice is then rounded to its nearest value.
        hold: The steps for which each draw stays.
        episodes: How many to run.
        cost: The likely loss of reward in each. None where the models cannot say.
        words: The same, for a person to read. The wording may change.
    """

    noise: dict[str, float]
    hold: int
    episodes: int
    cost: float | None
    words: str


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One episode's observations, three ways. Each is [steps, len(observation_names)], of its own length."""

    episode: int  # Its place among the episodes that were judged.
    logged: np.ndarray
    predicted: np.ndarray  # By a model that never saw it, from the first observation and the logged actions.
    proposed: np.ndarray  # Had the policy run it.
    logged_actions: np.ndarray  # [steps, actions]
    proposed_actions: np.ndarray


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays for a report. Those that need a model are empty where none could be fitted."""

    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    action_labels: tuple[str, ...]  # For discrete actions, the name of each choice.
    choices: tuple[tuple[str, ...], ...]  # For each action that is a choice among others, its labels.
    logged_returns: np.ndarray  # [episodes]
    logged_actions: np.ndarray  # At a sample of logged steps: [steps, actions], or [steps] of choices from 0.
    proposed_actions: np.ndarray  # At the same steps.
    trajectories: tuple[Trajectory, ...] = ()
    episode_gains: np.ndarray = field(default_factory=lambda: np.empty(0))  # For each episode replayed.
    distances: np.ndarray = field(default_factory=lambda: np.empty(0))
    """From a sample of the policy's states to the nearest logged one. 99% of held-out states are within 1."""
    distance_steps: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # When each was reached.
    explanation: Any = None  # An `Explanation`, where it was asked for.


@dataclass(frozen=True)
class Assessment:
    """Whether a policy would have done better than the controller that made some logs.

    Attributes:
        verdict: "better", "worse" or "inconclusive".
        summary: A sentence that states it. The wording may change.
        gain: The mean change in undiscounted return per episode, had the policy run the same episodes through
            the same disturbances. Positive is better. None where the logs cannot support an estimate.
        gain_interval: Its low and high ends, or None with it. Not a 95% interval: docs/verdicts.md has its
            measured coverage.
        clone_gain: The gain of an imitation of the logged controller, without its noise, or None with `gain`.
            A policy of `bc` is that imitation itself.
        net_gain: The gain over the logged controller running without its noise. None unless the logs are
            those of one controller with noise added, which the models can reproduce.
        net_gain_interval: Its low and high ends, or None with it.
        margin: `better` needs the whole interval above this and no failed check, and `worse` needs it below
            minus this.
        logged_return: The mean return of the episodes that were judged.
        episodes: Their number: those given, less any that were left out as trained on or to sample long logs.
        checks: The reasons to trust the estimate, or not.
        remedies: Sentences on what would settle an `inconclusive`. Empty for the other verdicts.
        breaches: For each condition of `keep`. Empty where the logs support no estimate.
        next_experiment: What to log to settle an `inconclusive`. None for the other verdicts, and for images.
        second_opinions: Estimates by other methods, where propensities are logged or `fqe` is asked for.
    """

    verdict: Verdict
    summary: str
    gain: float | None
    gain_interval: tuple[float, float] | None
    clone_gain: float | None
    net_gain: float | None
    net_gain_interval: tuple[float, float] | None
    margin: float
    logged_return: float
    episodes: int
    checks: tuple[Check, ...]
    remedies: tuple[str, ...]
    breaches: tuple[Breach, ...]
    next_experiment: Experiment | None
    second_opinions: tuple[SecondOpinion, ...]
    _evidence: Evidence = field(repr=False, compare=False)  # For the report, and changes with it.

    def to_json(self) -> dict[str, Any]:
        """The attributes above, for `json.dumps`. It is what `offrl assess --json` prints."""
        plain = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "_evidence"}
        lists = {name: list(map(asdict, plain[name])) for name in ("checks", "breaches", "second_opinions")}
        return plain | lists | {"next_experiment": self.next_experiment and asdict(self.next_experiment)}


@dataclass(frozen=True)
class Ranking:
    """Policies judged in the same models. Each interval is widened for the luck of picking among them.

    Attributes:
        assessments: One for each policy, in the order in which they were given.
        names: Their paths, or else their places from "1".
        order: Their places from 0, the best first: by gain, with any that failed a check or is `worse` last.
    """

    assessments: tuple[Assessment, ...]
    names: tuple[str, ...]

    @property
    def order(self) -> tuple[int, ...]:
        def standing(place: int) -> tuple[bool, float]:
            found = self.assessments[place]
            sound = found.verdict != "worse" and all(check.outcome != "failed" for check in found.checks)
            return sound, -np.inf if found.gain is None else found.gain

        return tuple(sorted(range(len(self.names)), key=standing, reverse=True))

    @property
    def best(self) -> Assessment:
        """The assessment of the first in that order."""
        return self.assessments[self.order[0]]

    def to_json(self) -> dict[str, Any]:
        """The keys of the best policy's assessment, and under `ranking` those of each, with its `policy`."""
        ranking = [{"policy": self.names[i]} | self.assessments[i].to_json() for i in self.order]
        return ranking[0] | {"ranking": ranking}
