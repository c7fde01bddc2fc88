"""From fitted models and a policy to a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from offrl.assessment import checks, evidence, importance, scope, wording
from offrl.assessment.controllers import Controller, PolicyFunction
from offrl.assessment.episodes import Episodes, Window
from offrl.assessment.estimates import Estimate, estimate
from offrl.assessment.findings import Finding
from offrl.assessment.fqe import fit_values
from offrl.assessment.models import Models, too_wide
from offrl.assessment.novelty import QUERIES
from offrl.assessment.replay import draw, replay_in_series
from offrl.assessment.results import Assessment, SecondOpinion, Verdict
from offrl.data.digests import episodes_seen
from offrl.policy import Policy

SHOWN_ROWS = 2000


def judge(
    policy: Policy | PolicyFunction,
    models: Models,
    *,
    fqe: bool = False,
    set_aside: int = 0,
    comparing: bool = False,
) -> Assessment:
    """Replay the logs with a policy in charge. Every policy meets the same episodes and the same luck.

    `fqe` adds fitted Q evaluation as a second opinion. `set_aside` counts the episodes that were left out
    of the logs because the policy was trained on them. `comparing` is for choosing among policies that were
    all trained on these episodes, and does not hold that against them. Its result is no verdict.
    """
    episodes, fit, rng = models.episodes, models.fit, np.random.default_rng([models.seed, 1])
    controller, rows = Controller(policy, episodes), np.arange(len(episodes.data))
    proposed, shown = (
        controller.at(episodes.data.observations, rows),
        np.sort(rng.permutation(rows)[:SHOWN_ROWS]),
    )
    record = evidence.of_actions(episodes, shown, proposed[shown])
    findings = list(checks.of_logs(episodes, fit))
    if not comparing:
        seen = episodes_seen(policy.about, models.data) if isinstance(policy, Policy) else None
        findings.append(checks.independence(seen, set_aside))

    found = None
    if fit is not None:

        def act(window: Window, _: np.ndarray) -> np.ndarray:
            return draw(controller.predict(window), rng) if episodes.discrete else controller.predict(window)

        replays = replay_in_series(fit.simulator, fit.replayed, act, rng)
        slack = None
        if fit.structure.lags:
            slackened = fit.simulator.slackened(fit.structure.external)
            slack = replay_in_series(slackened, fit.replayed, act, rng)[-1]
        found, last = estimate(replays, episodes, fit.replayed, slack), replays[-1]
        visited = rng.permutation(len(last.step))[:QUERIES]
        distances = fit.novelty(last.frames[visited])
        findings += checks.of_policy(episodes, fit, proposed, last, distances, found.gain)
        if episodes.horizon == 1:
            weighable = episodes.data.propensities is not None
            weighted = importance.weighted_sampling(episodes, proposed) if weighable else None
            findings.append(scope.single_decisions(weighted))
            found = found.widened_to(weighted)
        record = replace(
            record,
            trajectories=evidence.trajectories(fit.simulator, fit.replayed, last, rng),
            distances=distances,
            distance_steps=last.step[visited],
        )
    if any(finding.voids for finding in findings):
        found = None

    margin = max(checks.MARGIN * episodes.deviation, *(finding.margin for finding in findings))
    failures = sorted(
        (each for each in findings if each.outcome == "failed"), key=lambda each: not each.voids
    )
    verdict = _verdict(found, margin, failures)
    gain, interval = (found.gain, (found.low, found.high)) if found else (None, None)
    return Assessment(
        verdict=verdict,
        summary=wording.summary(models.data, verdict, gain, interval, failures[0].words if failures else ""),
        gain=gain,
        gain_interval=interval,
        clone_gain=fit.clone_gain if fit and found else None,
        margin=float(margin),
        logged_return=float(episodes.returns.mean()),
        episodes=len(episodes),
        checks=tuple(finding.check for finding in findings),
        remedies=tuple(_remedies(episodes, found, margin, findings)) if verdict == "inconclusive" else (),
        second_opinions=tuple(_second_opinions(controller, proposed, fqe, models.seed)),
        evidence=replace(record, episode_gains=found.episode_gains) if found else record,
    )


def _verdict(found: Estimate | None, margin: float, failures: Sequence[Finding]) -> Verdict:
    if found and found.low > margin and not failures:
        return "better"
    return "worse" if found and found.high < -margin else "inconclusive"


def _remedies(
    episodes: Episodes, found: Estimate | None, margin: float, findings: Sequence[Finding]
) -> Iterator[str]:
    yield from (finding.remedy for finding in findings if finding.remedy)
    if found is None or found.low > margin:
        return
    room, reach = abs(found.gain) - margin, (found.high - found.low) / 2
    if room > reach / 5:
        needed = float(f"{len(episodes) * max(1.5, (reach / room) ** 2):.1e}")
        yield f"Log more episodes: if the estimate holds, about {needed:,.0f} in all would settle it."
    elif reach > margin:
        yield (
            "Narrow the interval with more episodes, or with more deliberate variation of "
            f"{wording.named_actions(episodes.data)}."
        )
    else:
        yield f"Only a live trial can settle a difference of about {wording.number(margin)} or less."


def _second_opinions(
    controller: Controller, proposed: np.ndarray, fqe: bool, seed: int
) -> Iterator[SecondOpinion]:
    episodes = controller.episodes
    weighable = episodes.data.propensities is not None
    if weighable:
        yield importance.weighted_sampling(episodes, proposed)
    if (fqe or weighable) and not too_wide(episodes):
        following = controller.at(episodes.data.next_observations, np.arange(len(proposed)))
        values = fit_values(episodes, proposed, following, np.random.default_rng([seed, 2]))
        if weighable:
            yield importance.doubly_robust(episodes, proposed, values)
        if fqe:
            yield values.opinion(episodes)
