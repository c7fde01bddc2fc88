"""The spread of agents that `auto` tries, and how it chooses among them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from offrl.algorithms import Agent
from offrl.algorithms.bc import BC
from offrl.algorithms.cql import CQL
from offrl.algorithms.td3bc import TD3BC
from offrl.algorithms.tilt import Tilt
from offrl.assessment import Assessment
from offrl.assessment.episodes import Episodes
from offrl.assessment.plant_checks import MOVES
from offrl.data import Dataset
from offrl.experiments.search.starts import as_it_is, as_linear
from offrl.policy import Policy
from offrl.spec import Discrete

TILT, CLONE, OPTIMISED, LINEAR = "tilt", "bc", "optimised", "linear"
TILTS = ("tilt-selective", "tilt-cautious", "tilt-bold", "tilt-boldest")
NAMES = (TILT, CLONE, OPTIMISED, LINEAR, *TILTS, "td3bc-bold", "td3bc-boldest", "cql-bold")
ON_ALL = "-on-all"  # Ends the name of a candidate that is trained again, on all the episodes.
DIVERGED, NO_TIME = "Its training diverged.", "There was no time to train it."
THOROUGH_UPDATES = 15_000  # For a critic that must settle, or a clone that must be exact.
GENTLE_SHARE, LINEAR_SHARE = 0.5, 0.9  # Of the best gain, what such a candidate needs to be preferred.
QUICK = {"hidden": (64, 64), "batch_size": 128, "actor_lr": 1e-3, "critic_lr": 1e-3, "tau": 0.02}


class Entrant(NamedTuple):
    name: str
    words: str
    agent: Agent
    steps: int  # If time allows.
    start: Callable[[Policy, Episodes], Policy] | None = None  # Makes it from tilt, in place of training.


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
    harsh: bool = False  # It moves or switches its actions beyond what the logs show.

    @property
    def low(self) -> float:
        return self.gain_interval[0] if self.gain_interval else -math.inf

    @property
    def promises(self) -> bool:
        """A clear gain, and no clear loss at worst."""
        return (self.gain or 0) > self.margin and self.low > -self.margin

    def beats(self, other: Candidate) -> bool:
        return self.gain is not None and self.gain > (other.gain or 0) + self.margin

    def scored(self, found: Assessment) -> Candidate:
        doubt = next((each.words for each in found.checks if each.outcome == "failed"), "")
        harsh = any((each.name, each.outcome) == (MOVES, "warning") for each in found.checks)
        return replace(
            self,
            gain=found.gain,
            gain_interval=found.gain_interval,
            margin=found.margin,
            doubt=doubt,
            harsh=harsh,
        )


def entrants(data: Dataset, varied: bool, noisy: bool = True, smooth: bool = True) -> list[Entrant]:
    """Of those that the logs would tune alike, just the first.

    The logs are `varied` if they show what other actions would do, and `noisy` if that is by added noise,
    which a critic needs. They are `smooth` if the slopes of their models can be followed.
    """
    distinct: dict[tuple[Agent, object], Entrant] = {}
    for each in _spread(data, varied):
        suits = type(data.spec.action) in each.agent.suits
        if suits and (each.name in (TILT, CLONE) or (smooth if each.start else noisy)):
            exact = each._replace(steps=max(each.steps, THOROUGH_UPDATES))
            kept = exact if each.name == CLONE and not (varied and noisy) else each
            distinct.setdefault((each.agent.tuned_to(data)[0], each.start), kept)
    return list(distinct.values())


def _spread(data: Dataset, varied: bool) -> list[Entrant]:
    """The most useful first. No one distance from the logs suits them all. Every tilt has the same critic."""
    steps = Tilt().steps_for(data)
    thorough = max(steps, THOROUGH_UPDATES)
    clone = Entrant(CLONE, "Imitates the logged controller", BC(), steps)
    if not varied:  # Nothing shows what another action would do.
        return [clone]

    def tilt(name: str, words: str, **settings: Any) -> Entrant:
        return Entrant(name, f"Imitates what worked best, {words}", Tilt(**settings), steps)

    first = [tilt(TILT, "as far as the logs bear that out"), clone]
    selective = tilt("tilt-selective", "in the best quarter of the episodes", episode_share=0.25)
    linear = Entrant(LINEAR, "Weighs its inputs and adds them up", Tilt(), steps, as_linear)
    if isinstance(data.spec.action, Discrete):
        return [
            *first,
            linear,
            tilt("tilt-bold", "by its critic", beta=3),
            Entrant(
                "cql-bold",
                "Makes the best choice, barely wary of untried ones",
                CQL(alpha=0.02, from_logs=False),
                thorough,
            ),
            tilt("tilt-cautious", "heeding its critic a little", beta=0.5),
            selective,
        ]

    def td3bc(name: str, alpha: float, words: str) -> Entrant:
        agent = TD3BC.preset("published", alpha=alpha, **QUICK)
        return Entrant(name, f"Improves on the logs, moving {words} from them", agent, thorough)

    return [
        *first,
        Entrant(OPTIMISED, "Starts as tilt, and is improved in a model of its own", Tilt(), steps, as_it_is),
        linear,
        selective,
        tilt("tilt-bold", "and goes a little further", beta=1, reach=1),
        tilt("tilt-cautious", "heeding its critic a little", beta=0.5, reach=0),
        td3bc("td3bc-bold", 10, "some way"),
        tilt("tilt-boldest", "and goes much further", beta=1, reach=3),
        td3bc("td3bc-boldest", 40, "far"),
    ]


def choose(candidates: Sequence[Candidate]) -> Candidate:
    """The best worst case among those that pass the checks, if it clearly beats the one to fall back on.

    That is the first, unless the models find it clearly worse than the clone. A candidate that moves within
    what the logs show is preferred, and then the linear one, if it keeps enough of the gain.
    """
    trained = [each for each in candidates if each.steps]
    usual = next((clone for clone in trained if clone.name == CLONE and clone.beats(trained[0])), trained[0])
    sound = [each for each in trained if each.gain_interval and not each.doubt]
    # Where the usual one has failed a check, its own figures set no bar.
    contenders = [
        each
        for each in sound
        if (each.promises if usual.doubt else each.beats(usual) and each.low > usual.low)
    ]
    best = max(contenders, key=lambda each: each.low, default=usual)

    def keeps(each: Candidate, share: float) -> bool:
        """Of the gain, with a worst case that is nearly as good or is itself a gain."""
        gain, kept = best.gain or 0, each.gain or 0
        worst = best.margin if best.low > best.margin else best.low - (1 - LINEAR_SHARE) * gain
        return each.promises and kept >= share * gain and each.low >= worst

    if best.harsh:
        best = max(
            (each for each in sound if not each.harsh and keeps(each, GENTLE_SHARE)),
            key=lambda each: each.low,
            default=best,
        )
    linear = (
        each
        for each in sound
        if each.name == LINEAR and each.harsh <= best.harsh and keeps(each, LINEAR_SHARE)
    )
    return next(linear, best)


def reason_for(name: str, tried: Sequence[Candidate]) -> str:
    """Why `choose` took it, in words."""
    chosen = name.removesuffix(ON_ALL)
    again = " It was then trained again on all the episodes, which are few." * (chosen != name)
    lows = {each.name: each.low for each in tried if not each.doubt}
    if chosen == LINEAR and lows[chosen] < max(lows.values()):
        return (
            f"linear was chosen: it gains nearly as much as any other, and can be read as a formula.{again}"
        )
    if any(
        each.harsh and not each.doubt and each.low > lows.get(chosen, math.inf) > each.margin
        for each in tried
    ):
        return f"{chosen} was chosen: those that gain more move or switch beyond what the logs show.{again}"
    if chosen not in (TILT, CLONE):
        return f"{chosen} was chosen: it had the best worst case of those that passed the checks.{again}"
    if len(tried) == 1:
        why = "These logs cannot compare policies"
    elif any(each.doubt == NO_TIME for each in tried[:2]):
        why = "The budget left no time to compare policies"
    else:
        why = "No other policy was shown to do better"
    what = "tilt, which imitates what worked best" if chosen == TILT else "the clone, which only imitates"
    return f"{why}, so this is {what}.{again}"
