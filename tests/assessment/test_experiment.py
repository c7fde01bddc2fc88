"""What the next experiment is said to cost, against a closed form."""

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.assessment import fit_models
from offrl.assessment.experiment import MOST_NOISE, next_experiment

EPISODES, STEPS = 60, 20


def proposal(best):
    """The waste is the squared distance from a best setting, so noise adds its variance on each step."""
    rng, rows = np.random.default_rng(0), EPISODES * STEPS
    valve = rng.choice(best, rows) + rng.normal(0, 0.1, rows)
    log = pd.DataFrame({"batch": np.arange(rows) // STEPS, "level": rng.normal(size=rows), "valve": valve})
    log["waste"] = 1 + np.square(valve[:, None] - best).min(axis=1)
    logs = offrl.load(log, obs="level", action="valve", cost="waste", episode="batch")
    return next_experiment(fit_models(logs), 0), np.ptp(valve)


def test_noise_costs_its_variance():
    found, _ = proposal(best=[1])
    assert found.cost == pytest.approx(STEPS * found.noise["valve"] ** 2, rel=0.3)


def test_noise_is_not_called_free_because_it_helps_a_poor_imitation():
    found, span = proposal(best=[-1, 1])
    assert found.cost is None
    assert "cannot say what that would cost" in found.words
    assert found.noise["valve"] == pytest.approx(MOST_NOISE * span / 2, rel=0.1)


def test_half_as_many_other_choices_take_twice_the_steps():
    rng, rows = np.random.default_rng(0), EPISODES * STEPS
    pump = (rng.random(rows) < 0.3).astype(int)
    log = pd.DataFrame({"batch": np.arange(rows) // STEPS, "level": rng.normal(size=rows), "pump": pump})
    log["flow"] = pump  # The usual choice alone would earn nothing.
    logs = offrl.load(log, obs="level", action="pump", reward="flow", episode="batch", discrete=True)
    found = next_experiment(fit_models(logs), 0)
    assert "1 step in 20" in found.words
    assert found.episodes == pytest.approx(24_000 / (STEPS - 1), abs=10)  # A last row has no next state.
