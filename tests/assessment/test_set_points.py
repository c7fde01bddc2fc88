"""The reward of a loop with a set point, where the action and the gap can stand in for each other."""

import numpy as np
import pytest

import offrl
from offrl.assessment import fit_models, judge
from offrl.assessment.episodes import Episodes
from tests.assessment.loops import FLAGS, brisk, loop_logs, proportional, run_loop, true_gain


def fed_forward(seen):
    return seen[:, 1:2]


def idle(seen):
    """It holds the level where it is, which a controller does only when there is no gap."""
    return 0.9 * seen[:, :1] + 0.1 * seen[:, 1:2]


def test_the_cost_of_a_gap_is_not_charged_to_the_action_that_answers_it():
    models = fit_models(loop_logs(act=brisk, changes=0.04))
    for policy in (fed_forward, idle):
        truth = true_gain(policy, changes=0.04) - true_gain(brisk, changes=0.04)
        found = judge(policy, models)
        assert (found.verdict, found.gain) == ("worse", pytest.approx(truth, rel=0.25))
        assert found.gain_interval[0] < truth < found.gain_interval[1]


@pytest.mark.slow
def test_doing_nothing_is_no_gain_in_a_loop_that_is_never_disturbed():
    events = {"changes": 0.04, "upsets": 0}
    found = offrl.assess(idle, loop_logs(act=brisk, **events))
    truth = true_gain(idle, **events) - true_gain(brisk, **events)
    assert found.gain_interval[0] < truth < found.gain_interval[1]


@pytest.mark.slow
def test_where_the_gap_and_the_action_could_each_bear_the_cost_the_interval_allows_for_both():
    def costing(act, effort):
        log = run_loop(act, changes=0.04)
        log["cost"] = (log["error"] ** 2 + effort * log["valve"] ** 2) / (1 + 4**2 * effort)
        return offrl.load(log, obs="level,target", **FLAGS)

    logs = costing(proportional(4), 0)
    np.testing.assert_allclose(logs.rewards, costing(proportional(4), 1).rewards, atol=1e-6)
    found = offrl.assess(proportional(3), logs)
    gains = [costing(proportional(3), effort).mean_return - logs.mean_return for effort in (0, 1)]
    assert found.gain_interval[0] < gains[0] < 0 < gains[1] < found.gain_interval[1]


def charged_for(log, actions):
    """The members' mean reward at the logged steps, had they had these actions."""
    simulator = fit_models(offrl.load(log, obs="level,target", **FLAGS)).fit.simulator
    episodes = simulator.episodes
    rows = np.tile(np.flatnonzero(episodes.step == 30), (simulator.members, 1))
    window, luck = episodes.window(rows, simulator.moments), simulator.luck(rows, rows)
    steps = (
        simulator.step(
            window, episodes.code(episodes.data.actions[rows] + each), luck, np.random.default_rng(0)
        )
        for each in actions
    )
    return [step.reward.mean() for step in steps]


def test_a_cost_of_moving_that_is_tiny_in_the_logs_is_still_charged():
    log = run_loop(changes=0.04)
    log["cost"] += 0.02 * log.groupby("batch")["valve"].diff().fillna(0) ** 2
    still, up, down = charged_for(log, [0, 1, -1])
    assert still - (up + down) / 2 == pytest.approx(0.02, rel=0.3)


def ties_of(log, obs):
    return Episodes(offrl.load(log, obs=obs, **FLAGS)).ties


def test_the_set_point_of_a_loop_that_costs_little_is_found_too():
    log, cheap = run_loop(changes=0.04), run_loop(changes=0.04, seed=1)
    log["flow"], log["wanted"] = cheap["level"].to_numpy(), cheap["target"].to_numpy()
    log["cost"] += 0.05 * cheap["cost"].to_numpy()
    assert ties_of(log, "level,target,flow,wanted").set_points == {1: 0, 3: 2}


def test_a_set_point_is_paired_with_the_measurement_that_is_charged():
    log = run_loop(changes=0.04)
    log["smooth"] = log.groupby("batch")["level"].transform(lambda level: level.ewm(alpha=0.5).mean())
    assert ties_of(log, "smooth,level,target").set_points == {2: 1}


def test_a_set_point_that_ramps_is_a_target_of_the_reward():
    log = run_loop(changes=0.04)
    log["target"] = log.groupby("batch")["target"].transform(lambda each: each.rolling(8, 1).mean().round(4))
    log["cost"] = (log["target"] - log["level"]) ** 2
    ties = ties_of(log, "level,target")
    assert (ties.targets, ties.set_points) == ({1: 0}, {})


def test_a_measurement_that_rests_at_its_highest_set_point_may_go_higher():
    log = run_loop(brisk, changes=0.04, upsets=0)
    log["level"] = log["level"].clip(upper=0.5)
    log["target"] = log["target"].clip(upper=0.5)
    log["cost"] = (log["target"] - log["level"]) ** 2
    steered, alone = (
        Episodes(offrl.load(log, obs=obs, **FLAGS)).columns for obs in ("level,target", "level")
    )
    assert steered.limits.high > 1 > alone.limits.high == 0.5
