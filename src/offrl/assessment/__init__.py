"""Judging a policy from logs alone: `fit_models` once for some logs, then `judge` any number of policies.

Read `results` for what comes out, then `models` and `judging`, which call the rest in this order.

The logs: `scope` says whether they can be modelled. `frames` flattens observations and sorts their columns
into kinds, `ties` finds those that follow a rule, and `episodes` makes the arrays that every model reads.

The process: `structure` finds what depends on what, as a `memory`. `simulator` models it, or `large` if it is
far from linear. Its `outcomes` are the reward and early ends, which rest on `events`, and with set points on
`readings` and `small_costs` too. `reproduction` tests them all, and `novelty` is the distance from the logs.

The logged `controller`: `eras` tells several apart. A `clone` imitates one, behind the limits that its
`habits` show, and `laws` account for logs with no added noise.

The policy: `policies` calls it, a `tryout` runs it by `replay`, and `estimates` gives its gain.

The verdict: `log_checks`, `policy_checks`, `plant_checks` and `single_decisions` give `findings`, which can
withhold it, and `wording` states it. Beside it stand the next `experiment`, the second opinions of
`importance` and `fqe`, and the report's `evidence` and `explanation`. `likeness` says whether a policy may be
called a copy of the controller.
"""

from offrl.assessment.judging import judge
from offrl.assessment.models import Models, fit_models
from offrl.assessment.policies import PolicyFunction
from offrl.assessment.results import Assessment, Breach, Check, Experiment, Ranking, SecondOpinion

__all__ = [
    "Assessment",
    "Breach",
    "Check",
    "Experiment",
    "Models",
    "PolicyFunction",
    "Ranking",
    "SecondOpinion",
    "fit_models",
    "judge",
]
