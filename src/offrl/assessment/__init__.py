"""Judging a policy from logs alone: `fit_models` once for some logs, then `judge` any number of policies."""

from offrl.assessment.controllers import PolicyFunction
from offrl.assessment.judging import judge
from offrl.assessment.models import Models, fit_models
from offrl.assessment.results import Assessment, Check, Evidence, SecondOpinion, Trajectory

__all__ = [
    "Assessment",
    "Check",
    "Evidence",
    "Models",
    "PolicyFunction",
    "SecondOpinion",
    "Trajectory",
    "fit_models",
    "judge",
]
