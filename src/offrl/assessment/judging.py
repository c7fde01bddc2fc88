"""From fitted models and a policy to a verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from offrl.assessment import evidence, importance, wording
from offrl.assessment.episodes import Episodes
from offrl.assessment.eras import with_eras
from offrl.assessment.estimates import Estimate, deviations_among, estimate
from offrl.assessment.experiment import next_experiment
from offrl.assessment.explanation import explain
from offrl.assessment.findings import MARGIN, Finding
from offrl.assessment.fqe import fit_values
from offrl.assessment.log_checks import check_logs
from offrl.assessment.models import Fit, Models, fit_models
from offrl.assessment.novelty import QUERIES
from offrl.assessment.plant_checks import MOVES, check_plant
from offrl.assessment.policies import CodedPolicy, PolicyFunction, as_seen_by
from offrl.assessment.policy_checks import check_replay, check_unseen
from offrl.assessment.results import Assessment, Breach, SecondOpinion, Verdict
from offrl.assessment.scope import too_small, too_wide
from offrl.assessment.single_decisions import check_single_decisions
from offrl.assessment.tryout import Tryout
from offrl.data import Dataset
from offrl.data.digests import episodes_seen
from offrl.data.rules import under_rules_of
from offrl.data.selection import select_episodes
from offrl.policy import Policy

Judged = Policy | PolicyFunction


def judge(policy: Judged, models: Models, *, fqe: bool = False) -> Assessment:
    """Replay the logs with a policy in charge. Every policy meets the same episodes and the same luck.

    `fqe` adds fitted Q evaluation as a second opinion.
    """
    return judge_given([check_unseen(_seen(policy, models.data), set_aside=0)], policy, models, fqe=fqe)


def fit_and_judge(policies: Sequence[Judged], data: Dataset, *, seed: int, fqe: bool) -> list[Assessment]:
    """On the episodes that none of the policies was trained on, for as many policies as leave enough."""
    data = with_eras(data)
    for policy in policies:
        data = under_rules_of(policy.spec, data) if isinstance(policy, Policy) else data
    for policy in policies:
        CodedPolicy(policy, Episodes(data)).try_out()
    marks, left_out = [_seen(policy, data) for policy in policies], np.zeros(int(data.ends.sum()), bool)
    for trained in sorted((each for each in marks if each is not None and each.any()), key=np.sum):
        if not (wider := left_out | trained).all() and not too_small(select_episodes(data, ~wider)):
            left_out = wider
    data = select_episodes(data, ~left_out) if left_out.any() else data
    models, assessments = fit_models(data, seed=seed), []
    for policy, seen in zip(policies, marks, strict=True):
        known = check_unseen(_seen(policy, data), 0 if seen is None else int((seen & left_out).sum()))
        assessments.append(judge_given([known], policy, models, fqe=fqe, rivals=len(policies)))
    return assessments


def _seen(policy: Judged, data: Dataset) -> np.ndarray | None:
    return episodes_seen(policy.about, as_seen_by(policy, data)) if isinstance(policy, Policy) else None


def judge_given(
    known: Sequence[Finding],
    policy: Judged,
    models: Models,
    *,
    fqe: bool = False,
    rivals: int = 1,
    brief: bool = False,
) -> Assessment:
    """`known` says how the policy stands to these episodes. The best of `rivals` will be picked.

    A `brief` one only scores the policy, with no pictures, explanation or next experiment.
    """
    episodes, fit, rng = models.episodes, models.fit, np.random.default_rng([models.seed, 1])
    coded = CodedPolicy(policy, episodes)
    proposed = coded.at_logged()
    shown = evidence.of_actions(episodes, proposed, rng)
    findings = [*check_logs(models), *known]
    weighted = (
        None if episodes.data.propensities is None else importance.weighted_sampling(episodes, proposed)
    )

    found = net = None
    breaches: tuple[Breach, ...] = ()
    if fit is not None:
        tryout = Tryout(coded, fit, rng, deviations_among(rivals))
        found, net, replay = tryout.gain, tryout.net_gain, tryout.replay
        visited = rng.permutation(len(replay.step))[:QUERIES]
        distances = fit.novelty(replay.frames[visited])
        findings += check_replay(tryout, proposed, visited, distances)
        if episodes.horizon == 1:
            findings.append(check_single_decisions(tryout, proposed, weighted))
            found = found.widened_to(weighted, deviations_among(rivals))
        discount = sum(finding.discount for finding in findings)
        found, net = found.lowered(discount), net and net.lowered(discount)
        trajectories = () if brief else evidence.trajectories(fit.simulator, fit.replayed, replay, rng)
        of_plant, breaches = check_plant(tryout, discount, brief)
        findings += of_plant
        shown = replace(
            shown,
            trajectories=trajectories,
            distances=distances,
            distance_steps=replay.step[visited],
            explanation=None if brief else explain(tryout, rng),
        )
    if any(finding.voids for finding in findings):
        found, net, breaches = None, None, ()

    margin = max(MARGIN * episodes.deviation, *(finding.margin for finding in findings))
    doubt = _gravest_doubt(findings)
    is_clone = isinstance(policy, Policy) and policy.about.get("is_clone")
    verdict = _verdict(found, margin, doubt)
    beyond = [each.words for each in findings if (each.name, each.outcome) == (MOVES, "warning")]
    experiment = None
    breaks_rules = any((each.name, each.outcome) == (MOVES, "failed") for each in findings)
    if verdict == "inconclusive" and not (brief or breaks_rules or too_wide(episodes.data)):
        needed = found and wording.episodes_to_settle(episodes, found, margin)
        experiment = next_experiment(models, (needed or 0) - len(episodes))
    return Assessment(
        verdict=verdict,
        summary=" ".join([wording.summary(models.data, verdict, found, net, margin, doubt), *beyond]),
        gain=found.gain if found else None,
        gain_interval=(found.low, found.high) if found else None,
        clone_gain=(found.gain if is_clone else _clone_gain(fit)) if fit and found else None,
        net_gain=net.gain if net else None,
        net_gain_interval=(net.low, net.high) if net else None,
        margin=float(margin),
        logged_return=float(episodes.returns.mean()),
        episodes=len(episodes),
        checks=tuple(finding.check for finding in findings),
        remedies=tuple(_remedies(episodes, found, margin, findings)) if verdict == "inconclusive" else (),
        breaches=breaches,
        next_experiment=experiment,
        second_opinions=tuple(_second_opinions(coded, proposed, weighted, fqe, models.seed)),
        _evidence=replace(shown, episode_gains=found.episode_gains) if found else shown,
    )


def _clone_gain(fit: Fit) -> float:
    episodes = fit.simulator.episodes
    return estimate([fit.steady], episodes, episodes.returns[fit.controlled]).gain


def _gravest_doubt(findings: Sequence[Finding]) -> str:
    """The words of the first check that voids the estimate, or else of the first that failed."""
    failures = [each for each in findings if each.outcome == "failed"]
    return max(failures, key=lambda each: each.voids).words if failures else ""


def _verdict(found: Estimate | None, margin: float, doubt: str) -> Verdict:
    if found and found.low > margin and not doubt:
        return "better"
    return "worse" if found and found.high < -margin else "inconclusive"


def _remedies(
    episodes: Episodes, found: Estimate | None, margin: float, findings: Sequence[Finding]
) -> Iterator[str]:
    yield from (finding.remedy for finding in findings if finding.remedy)
    if found and found.low <= margin:
        yield wording.what_would_narrow(episodes, found, margin)


def _second_opinions(
    policy: CodedPolicy, proposed: np.ndarray, weighted: SecondOpinion | None, fqe: bool, seed: int
) -> Iterator[SecondOpinion]:
    episodes = policy.episodes
    if weighted:
        yield weighted
    if (fqe or weighted) and not too_wide(episodes.data):
        values = fit_values(episodes, proposed, policy.at_following(), np.random.default_rng([seed, 2]))
        if weighted:
            yield importance.doubly_robust(episodes, proposed, values)
        if fqe:
            yield values.opinion(episodes)
