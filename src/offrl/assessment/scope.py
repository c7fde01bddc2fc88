"""The kinds of log on which verdicts were calibrated. On any other, `better` is withheld."""

from __future__ import annotations

from offrl.assessment.episodes import Episodes
from offrl.assessment.findings import Finding
from offrl.assessment.models import WIDEST, Fit, too_wide
from offrl.assessment.results import SecondOpinion

MOST_OBSERVED, MOST_OBSERVED_WITH_STOPS, MOST_NONLINEAR = 32, 8, 4
FEWER = "Give the few measurements that matter, with --obs."


def kind_of_log(episodes: Episodes, fit: Fit | None) -> Finding:
    def uncalibrated(kind: str, remedy: str, voids: bool) -> Finding:
        return Finding(
            "kind of log", "failed", f"Verdicts are not calibrated for {kind}.", remedy, voids=voids
        )

    if too_wide(episodes):
        return uncalibrated(f"images, or for more than {WIDEST} observed numbers", FEWER, voids=True)
    observed = episodes.frames.shape[1] - episodes.spec.masked * episodes.spec.action.size
    # On a hopping robot, which meets both of the next conditions, the models saw large gains in real losses.
    trial = "Judge the policy in a simulator, or in a small live trial."
    if fit is not None and fit.structure.nonlinear > MOST_NONLINEAR:
        kind = f"systems in which more than {MOST_NONLINEAR} measurements are far from linear"
        return uncalibrated(kind, trial, voids=True)
    if observed > MOST_OBSERVED_WITH_STOPS and episodes.stops.any():
        kind = f"episodes that end early and have more than {MOST_OBSERVED_WITH_STOPS} observed numbers"
        return uncalibrated(kind, FEWER, voids=False)
    if observed > MOST_OBSERVED:
        return uncalibrated(f"more than {MOST_OBSERVED} observed numbers", FEWER, voids=False)
    return Finding("kind of log", "passed", "Verdicts were calibrated on simulated logs of this kind.")


def single_decisions(weighted: SecondOpinion | None) -> Finding:
    """A hidden input leaves no trace in logs of one step, so only propensities can rule it out."""
    name = "propensities"
    if weighted is None:
        return Finding(
            name,
            "failed",
            "In logs of single decisions without propensities, a good action cannot be told from a good case "
            "that was picked by something that the logs leave out.",
            "Choose among a few actions at random, and give the chance of each choice with --propensity.",
        )
    if weighted.standard_error is None:
        words = "Too few logged decisions are like the policy's for their propensities to confirm the models."
        return Finding(name, "failed", words, "Log more decisions that make the policy's choices.")
    return Finding(name, "passed", "The interval also holds the estimate from the logged propensities.")
