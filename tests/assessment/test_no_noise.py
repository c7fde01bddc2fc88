"""Logs with no added noise: what excites them is used, and nothing else."""

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.assessment import fit_models, judge
from offrl.assessment.episodes import Episodes
from offrl.assessment.models import FirstLook
from tests.assessment.loops import FLAGS, brisk, loop_logs, run_loop, true_gain
from tests.assessment.plants import outcomes, regulate, run_plant


def words(assessment, name):
    return next(check.words for check in assessment.checks if check.name == name)


@pytest.mark.parametrize(
    ("events", "named"),
    [
        ({"changes": 0.04}, "changes of 'target'"),
        pytest.param({"manual": 0.03}, "spells in manual", marks=pytest.mark.slow),
        pytest.param({"tunings": 3}, "changes of the controller's law", marks=pytest.mark.slow),
    ],
)
def test_what_excites_a_plant_shows_the_true_gain(events, named):
    found, truth = offrl.assess(brisk, loop_logs(**events)), true_gain(brisk, **events)
    assert named in words(found, "variation")
    assert found.gain == pytest.approx(truth, rel=0.25)
    assert 0 < found.gain_interval[0] < truth < found.gain_interval[1]
    assert ("failed" in outcomes(found).values(), found.net_gain) == (False, None)


def test_without_noise_a_policy_that_leaves_the_logs_gets_no_estimate():
    found = offrl.assess(lambda seen: 0 * seen[:, :1] + 9, loop_logs(changes=0.04))
    assert (found.verdict, found.gain, outcomes(found)["new actions"]) == ("inconclusive", None, "failed")


def test_a_steady_loop_identifies_nothing():
    found = offrl.assess(brisk, loop_logs())
    assert (found.verdict, found.gain, outcomes(found)["variation"]) == ("inconclusive", None, "failed")


def test_moves_that_answer_something_unlogged_are_no_excitation():
    found = offrl.assess(brisk, loop_logs(hidden=0.1))
    assert (found.verdict, found.gain, outcomes(found)["hidden inputs"]) == ("inconclusive", None, "failed")


@pytest.mark.parametrize(
    "usual", [lambda level: 0 * level - 1, lambda level: -0.4 * level], ids=["on or off", "P"]
)
def test_a_valve_that_an_unlogged_upset_forces_open_is_not_credited_with_the_upset(usual):
    rng, rows = np.random.default_rng(0), []
    level, upset = 0.3 * rng.normal(size=40), rng.normal(size=40)
    for step in range(50):
        upset = 0.8 * upset + 0.6 * rng.normal(size=40)
        valve = np.where(upset > 0.8, 1, usual(level))
        following = 0.7 * level - 0.05 * valve + 0.2 * upset.clip(0) + 0.05 * rng.normal(size=40)
        rows.append(
            pd.DataFrame(
                {"batch": range(40), "step": step, "level": level, "valve": valve, "cost": -following}
            )
        )
        level = following
    found = offrl.assess(lambda seen: 0 * seen + 0.8, pd.concat(rows), obs="level", time="step", **FLAGS)
    assert (found.verdict, found.gain, outcomes(found)["hidden inputs"]) == ("inconclusive", None, "failed")


def test_the_law_of_a_pi_controller_is_recovered():
    controller = FirstLook(loop_logs(changes=0.04), 0).controller
    episodes, (laws,) = controller.episodes, controller.laws
    rows = np.flatnonzero(episodes.step == 30)
    window = episodes.window(rows, 4)
    frames = window.frames.copy()
    frames[:, -1, 0] += 0.1  # The valve answers a higher level by the gain and a tenth of it.
    answer = laws.response(window._replace(frames=frames), rows) * np.ptp(episodes.data.actions) / 2
    np.testing.assert_allclose(answer, -0.1 * 0.44, rtol=0.01)
    assert not laws.are_several


def test_a_column_is_a_set_point_only_if_it_is_followed_and_the_gap_is_charged():
    table = run_loop(changes=0.04)

    def set_points(**changed):
        return Episodes(offrl.load(table.assign(**changed), obs="level,target", **FLAGS)).ties.set_points

    assert set_points() == {1: 0}
    assert set_points(target=table.target + 5) == {}
    assert set_points(cost=table.valve**2) == {}


def test_an_error_and_the_last_output_follow_their_rules_in_a_replay():
    models = fit_models(loop_logs("level,target,error,was", changes=0.04))
    ties, seen = models.episodes.ties, []
    assert (ties.gaps, ties.copies) == ({2: (1, 0)}, {3: (4, 1)})
    found = judge(lambda now: (seen.append(now), brisk(now))[1], models)
    assert found.gain == pytest.approx(true_gain(brisk, changes=0.04), rel=0.25)
    first, second = seen[1:3]  # The call before them is at the logged rows.
    np.testing.assert_allclose(second[:, 2], second[:, 1] - second[:, 0], atol=1e-5)
    np.testing.assert_allclose(second[:, 3:], brisk(first), atol=1e-5)


@pytest.fixture(scope="module")
def two_valves():
    """The second always follows the level, and does nothing."""
    arrays = run_plant(regulate(0.05), 60, seed=0, noise=0.5)
    actions = np.hstack([arrays["actions"], 0.5 * arrays["observations"]])
    return fit_models(offrl.load(arrays | {"actions": actions}, action=["varied", "bound"]))


def test_an_unidentified_action_is_named_and_may_only_be_left_as_it_was(two_valves):
    kept, changed = (judge(lambda x, k=k: np.hstack([-x, k * x]), two_valves) for k in (0.5, 0.2))
    assert (kept.verdict, changed.verdict, changed.gain) == ("better", "inconclusive", None)
    assert "do not identify 'bound'" in words(kept, "variation")
    assert "variation of 'bound' to show" in words(changed, "variation")


def test_two_actions_that_always_move_together_are_not_told_apart():
    arrays = run_plant(regulate(0.05), 30, seed=0, noise=0.5)
    logs = offrl.load(arrays | {"actions": arrays["actions"] * [1, 2]})
    assert FirstLook(logs, 0).controller.unidentified.all()


def test_with_noise_the_gain_over_a_pi_controller_without_it_leads():
    events = {"changes": 0.04, "noise": 0.8}
    found = offrl.assess(brisk, loop_logs(**events))
    assert found.gain == pytest.approx(true_gain(brisk, **events), rel=0.15)
    assert found.net_gain_interval[0] < true_gain(brisk, changes=0.04) < found.net_gain_interval[1]
    assert found.summary.index("without its noise") < found.summary.index("against the logs")
