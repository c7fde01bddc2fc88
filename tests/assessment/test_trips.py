"""Early ends in a loop with a set point, which the gap, the action or the measurement may cause."""

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.assessment import fit_models, judge
from offrl.assessment.episodes import Episodes
from offrl.assessment.memory import ACTION
from offrl.assessment.readings import GAP, end_readings
from tests.assessment.loops import EPISODES, FLAGS, STEPS, brisk, proportional, run_loop


def batches(act, risk, reward):
    runs = [run_loop(act, changes=0.04, seed=seed) for seed in range(6)]
    log = pd.concat([run.assign(batch=run["batch"] + EPISODES * i) for i, run in enumerate(runs)])
    return log.reset_index(drop=True).assign(risk=risk, cost=lambda log: -reward(log))


def tripped(act, risk, reward=lambda log: 1.0):
    log = batches(act, risk, reward)
    log["trip"] = np.random.default_rng(0).random(len(log)) < log["risk"]
    log = log[log.groupby("batch")["trip"].cumsum() == log["trip"]]
    return offrl.load(log, obs="level,target", terminal="trip", **FLAGS)


def expected_return(act, risk, reward):
    log = batches(act, risk, reward).query(f"step < {STEPS}")
    alive = (1 - log["risk"]).groupby(log["batch"]).cumprod().groupby(log["batch"]).shift(fill_value=1)
    return -(log["cost"] * alive).sum() / log["batch"].nunique()


def by_the_gap(log):
    return 0.15 * log["error"] ** 2


def by_the_level(log):
    return 0.05 * (log["level"] > 0.65)


def by_the_gap_and_the_valve(log):
    return 0.5 * (log["error"].abs() > 1) + 0.06 * (log["valve"].abs() > 1.25)


def noisy(seen):
    luck = np.random.default_rng(seen.view(np.uint32).ravel()).normal(size=(len(seen), 1))
    return seen[:, 1:2] + proportional(0.3)(seen) + 0.3 * luck


@pytest.mark.slow
@pytest.mark.parametrize(
    ("controller", "policy", "risk", "reward"),
    [
        (proportional(4), proportional(2), by_the_gap, lambda log: 1.0),
        (
            proportional(4),
            proportional(4, 1),
            by_the_level,
            lambda log: 1 + 0.3 * log["level"] - 0.6 * log["cost"],
        ),
    ],
)
def test_the_interval_holds_the_loss_of_a_policy_that_trips_more(controller, policy, risk, reward):
    truth = expected_return(policy, risk, reward) - expected_return(controller, risk, reward)
    low, high = judge(policy, fit_models(tripped(controller, risk, reward))).gain_interval
    assert low < truth < min(0, high)


@pytest.mark.slow
def test_a_lesser_cause_of_trips_is_not_lost_beside_the_gap():
    logs = tripped(noisy, by_the_gap_and_the_valve)
    simulator = fit_models(logs).fit.simulator
    level, target = simulator.episodes.frames.T
    by_the_valve = (abs(logs.actions[:, 0]) > 1.25) & (abs(target - level) <= 1)
    chances = simulator.stop_chances[:, by_the_valve].mean(axis=(1, 2))
    assert np.median(chances) == pytest.approx(logs.terminals[by_the_valve].mean(), rel=0.5)


@pytest.mark.parametrize(
    ("risk", "set_points"),
    [(by_the_gap, {1: 0}), (lambda log: by_the_gap(log) + 0.01, {1: 0}), (lambda log: 0.02, {})],
)
def test_a_gap_that_costs_nothing_shows_a_set_point_if_it_trips(risk, set_points):
    assert Episodes(tripped(brisk, risk)).ties.set_points == set_points


@pytest.mark.parametrize(("risk", "alone"), [(0.0002, [0, 1, 2]), (0.02, [1])])
def test_a_few_ends_rule_out_no_cause(risk, alone):
    """The inputs are a gap, an action and a measurement. Only the action seems to help."""
    episodes, inputs = Episodes(tripped(brisk, risk)), np.array([[0, 1, 0]])
    told = end_readings(episodes, inputs, np.array([GAP, ACTION, 0]), lambda tried: 100 - 99 * tried.sum(), 5)
    assert told.tolist() == [*np.eye(3, dtype=bool)[alone].tolist(), *[[True] * 3] * (5 - len(alone))]
