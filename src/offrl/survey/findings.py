"""How far held-out episodes bear out weighting by return, and following the critic."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from offrl import progress
from offrl.batch import RewardRule
from offrl.data import Dataset
from offrl.data.episodes import discounted_sums
from offrl.data.moments import correlation
from offrl.rewards import RewardScaler
from offrl.survey.guide import Guide, Reading, Recipe, directions, fit_clones, unseen_actions
from offrl.survey.logs import ScaledLogs
from offrl.survey.returns import episode_scores, episode_weights

LEAST_SHARE = 0.25
# Each test counts for nothing up to the first of its figures, and in full from the second.
EVIDENCE = 3.0, 6.0
AGREEMENT = 0.55, 0.9
AGREEMENT_IF_WEIGHTED = 0.75, 0.93  # Once the best episodes are copied, a critic has more to spoil.
DELIVERY = 0.2, 0.7
PERSISTENCE = 0.3, 0.15
# Departures below either share, of an action's deviation or of half its range, are just the clone's misfit.
QUIET, TINY = 0.05, 0.015
FADING = 0.9  # GAE's lambda: an effect counts for about ten steps, even if no observation shows it yet.
SAMPLE, LARGE = 20_000, 80_000


@dataclass(frozen=True, eq=False)
class Survey:
    """Values are in deviations of the reward."""

    guide: Guide
    episodes: int
    quiet: bool  # The actions follow from the observations, so the logs show no alternative.
    evidence: float  # That held-out episodes return more where they act like the best, in standard errors.
    agreement: float  # The cosine between the slopes of the two halves' critics.
    delivery: float  # The share of the gain that they promise which follows in held-out episodes.
    persistence: float  # The correlation of consecutive departures from the clone. Chance has none.
    advantages: np.ndarray  # A sample.
    noise: np.ndarray  # For each action, the deviation of its departures from the clone.
    slope: float  # The typical size of dQ/da.
    level: float  # The typical size of Q, taken from zero.
    reward_deviation: float

    @property
    def share(self) -> float:
        """Of the steps, that which weighting by return should leave."""
        return 1.0 if self.quiet else round(LEAST_SHARE ** _between(self.evidence, *EVIDENCE), 2)

    @property
    def trust(self) -> float:
        """In the critic, from 0 to 1: that of the weakest of three tests."""
        return 0.0 if self.quiet else round(min(self._tests), 2)

    @property
    def explained(self) -> bool:
        """Whether the actions follow from what is observed and from chance, or from who was in charge."""
        return self.persistence <= PERSISTENCE[0] or self.share == LEAST_SHARE

    @property
    def share_words(self) -> str:
        if self.quiet:
            return "All episodes count alike, since they were all run in the same way."
        if self.share == 1:
            return (
                "All episodes count alike: held-out ones that act like the best do not clearly return more."
            )
        return (
            "The better episodes count for more: held-out ones that act like them return more, "
            f"by {self.evidence:.1f} standard errors."
        )

    @property
    def trust_words(self) -> str:
        if self.quiet:
            return "The critic is not trusted: the logged actions hardly vary in like situations."
        agree = f"critics from two halves of the logs agree to {max(self.agreement, 0):.0%} on what is better"
        if self.trust == 1:
            return f"The critic is trusted: {agree}, and held-out episodes bear them out."
        doubts = (
            f"{agree}, where {self._agreement_needed[1]:.0%} is wanted",
            "held-out episodes do not show all the gain that it promises, as when actions work with a delay",
            "the logged actions seem to follow something that is not observed, which can mislead it",
        )
        how_far = f"trusted to {self.trust:.0%}" if self.trust else "not trusted"
        return f"The critic is {how_far}: {doubts[int(np.argmin(self._tests))]}."

    @property
    def _agreement_needed(self) -> np.ndarray:
        weighted = _between(self.evidence, *EVIDENCE)
        return (1 - weighted) * np.array(AGREEMENT) + weighted * np.array(AGREEMENT_IF_WEIGHTED)

    @property
    def _tests(self) -> tuple[float, ...]:
        return (
            _between(self.agreement, *self._agreement_needed),
            _between(self.delivery, *DELIVERY),
            _between(self.persistence, *PERSISTENCE),
        )


_SURVEYS: WeakKeyDictionary[Dataset, dict[tuple[float, int], Survey]] = WeakKeyDictionary()


def survey_of(data: Dataset, gamma: float, run_length: int) -> Survey:
    """No critic gets more updates than the run itself, so a short run starts soon and is cautious."""
    updates = min(int(np.clip(len(data) // 10, 5000, 10_000)), run_length)
    known = _SURVEYS.setdefault(data, {})
    if (gamma, updates) not in known:
        clone_updates = min(updates, int(np.clip(len(data) // 16, 200, 2000)))
        # Small, noisy logs need a smooth critic, and exact ones a sharp one. The held-out error tells which.
        smooth, sharp = Recipe(min(updates, 2000), decay=0.3, unit=1), Recipe(updates, decay=0.1, unit=5)
        recipes = [sharp] if len(data) > LARGE else [smooth, sharp]
        with progress.phase("survey", 2 * clone_updates + sum(each.updates for each in recipes)):
            known[gamma, updates] = _survey(data, gamma, clone_updates, recipes)
    return known[gamma, updates]


def _survey(data: Dataset, gamma: float, clone_updates: int, recipes: list[Recipe]) -> Survey:
    logs, scaler = ScaledLogs(data), RewardScaler.fit(RewardRule("standard", gamma), data)
    rewards, discounts = scaler(logs.rewards, data.terminals).astype(np.float32), gamma * ~data.terminals
    clones = fit_clones(logs, np.ones(len(logs)), clone_updates)

    def fitted(recipe: Recipe) -> tuple[float, Guide, Reading]:
        guide = Guide.fit(logs, clones, rewards, gamma, recipe)
        reading = guide.read(logs)
        errors = logs.held_out(rewards + discounts * reading.next_value - reading.q)
        return float(np.abs(errors).mean()), guide, reading

    _, guide, reading = min(map(fitted, recipes), key=lambda each: each[0])
    noise, spread = guide.noise, logs.actions.std(axis=0)
    departures = logs.actions - reading.usual
    selective = fit_clones(logs, episode_weights(logs, LEAST_SHARE), clone_updates)
    surprises = logs.held_out(rewards + discounts * reading.next_value - reading.value)
    promised = (logs.held_out(reading.slope) * departures).sum(axis=1)
    sample = np.random.default_rng(0).permutation(len(logs))[:SAMPLE]
    return Survey(
        guide=guide,
        episodes=len(logs.starts),
        quiet=bool((noise <= np.maximum(QUIET * spread, TINY))[spread > 0].all()),
        evidence=_evidence(logs, departures, unseen_actions(selective, logs) - reading.usual),
        agreement=_agreement(logs, reading, noise),
        delivery=_delivery(logs, promised, surprises, gamma),
        persistence=_persistence(logs, departures),
        advantages=reading.advantage.mean(axis=0)[sample],
        noise=noise,
        slope=float(np.sqrt(np.square(reading.slope).sum(axis=-1).mean())),
        level=float(np.abs(reading.value + scaler.scale * scaler.baseline).mean()),
        reward_deviation=1 / scaler.scale,
    )


def _evidence(logs: ScaledLogs, departures: np.ndarray, shift: np.ndarray) -> float:
    """Student's t of the correlation between an episode's score and how far it leant towards the shift
    that weighting makes in the other half's clone.
    """
    leaning = logs.by_episode((departures * shift / (departures.var(axis=0) + 1e-6)).sum(axis=1))
    r = correlation(leaning / logs.lengths, episode_scores(logs))
    return float(r * np.sqrt(max(len(leaning) - 2, 0) / (1 + 1e-6 - r**2)))


def _agreement(logs: ScaledLogs, reading: Reading, noise: np.ndarray) -> float:
    """The cosine between the halves' slopes, in units of how far the logs vary each action."""
    slopes = reading.slope * noise
    if logs.discrete:
        chances = reading.usual
        slopes = (reading.slope - (reading.slope * chances).sum(axis=-1, keepdims=True)) * np.sqrt(chances)
    first, second = (directions(each).ravel().astype(float) for each in slopes)
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-20))


def _delivery(logs: ScaledLogs, promised: np.ndarray, surprises: np.ndarray, gamma: float) -> float:
    """The share of the promised advantage that the next steps deliver, less its standard error.

    Both halves are wrong alike where an action's effect is not yet in the next observation. This sees that.
    """
    # sum_k (gamma lambda)^k delta_(t+k)
    outcome = discounted_sums(surprises - surprises.mean(), gamma * FADING * ~logs.ends, most_steps=64)
    delivered, expected = logs.by_episode(promised * outcome), logs.by_episode(np.square(promised))
    total = expected.sum() + 1e-20
    share = delivered.sum() / total
    return float(share - np.linalg.norm(delivered - share * expected) / total)


def _persistence(logs: ScaledLogs, departures: np.ndarray) -> float:
    linked = np.flatnonzero(~logs.ends)
    varied = departures.T[logs.actions.std(axis=0) > 0]
    return max((correlation(each[linked], each[linked + 1]) for each in varied), default=0.0)


def _between(value: float, none: float, full: float) -> float:
    return float(np.clip((value - none) / (full - none), 0, 1))
