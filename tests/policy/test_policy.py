import numpy as np
import pytest

import offrl
from offrl.policy import ObservationScaler
from offrl.spec import Continuous
from tests import tasks
from tests.policy.policies import constant
from tests.reference import assert_close

MANY = np.zeros((20_000, 2))
HALF = (np.arctanh(0.5),)


def test_default_cloning_works_in_the_logs_own_units(tmp_path):
    data = offrl.load(tasks.logs(actions=lambda s: 60 + 10 * s[:, :1]), action={"heater": (0, 100)})
    policy = tasks.train(offrl.BC(), tmp_path, data, steps=500).policy
    np.testing.assert_allclose(policy.act([[0, 0], [0.5, 0], [-0.5, 0]])[:, 0], [60, 65, 55], atol=0.5)


def test_one_observation_gives_one_action_and_a_batch_a_row_each():
    policy = constant("deterministic", HALF)
    assert_close(policy.act([0, 0]), [75])
    assert_close(policy.act([[0, 0]] * 2), [[75], [75]])
    assert policy.act(np.zeros((0, 2))).shape == (0, 1)


@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        ([0, 0, 0], r"has shape \(3,\)"),
        (np.zeros((1, 1, 2)), "has shape"),
        ([0, np.nan], "NaN"),
        ([np.inf, 0], "infinity"),
        (["warm", "full"], "no numbers"),
    ],
)
def test_unusable_observation_is_refused(observation, cause):
    with pytest.raises(offrl.InputError, match=cause):
        constant("deterministic").act(observation)


def test_gaussian_samples_spread_around_the_greedy_action_in_the_users_units():
    samples = constant("gaussian", HALF, std=0.1).sample(MANY, seed=0)
    assert (samples.mean(), samples.std()) == pytest.approx((75, 5), abs=0.2)


def test_squashed_samples_are_gaussian_before_the_tanh():
    before = np.arctanh(constant("squashed", (0.5,), std=0.5).sample(MANY, seed=0) / 50 - 1)
    assert (before.mean(), before.std()) == pytest.approx((0.5, 0.5), abs=0.02)


@pytest.mark.parametrize(("noise_clip", "expected"), [(None, [0, 100]), (0.2, [40, 60])])
def test_wide_samples_stop_at_the_bounds_or_the_noise_clip(noise_clip, expected):
    samples = constant("gaussian", std=5, noise_clip=noise_clip).sample(MANY, seed=0)
    assert_close([samples.min(), samples.max()], expected)


def test_categorical_samples_follow_the_softmax_in_the_users_numbering():
    policy = constant("categorical", np.log([0.2, 0.7, 0.1]))
    labels, counts = np.unique(policy.sample(MANY, seed=0), return_counts=True)
    assert labels.tolist() == [-1, 0, 1]
    assert counts / len(MANY) == pytest.approx([0.2, 0.7, 0.1], abs=0.02)
    assert policy.act([0, 0]) == 0


def test_seed_fixes_a_sample():
    policy = constant("gaussian", std=0.1)
    assert policy.sample([0, 0], 1) == policy.sample([0, 0], 1) != policy.sample([0, 0], 2)


def test_deterministic_policy_samples_its_greedy_action():
    assert_close(constant("deterministic", HALF).sample([0, 0], seed=0), [75])


@pytest.mark.parametrize("output", [-50, 50])
def test_saturated_action_stays_inside_bounds_that_float32_cannot_hold(output, tmp_path):
    policy = constant("deterministic", (output,), action=Continuous((-0.1,), (0.3,)))
    rows = np.zeros((1, 2), np.float32)
    for action in (policy.act(rows), tasks.run_onnx(offrl.export(policy, tmp_path / "p"), observation=rows)):
        assert -0.1 <= action.item() <= 0.3


def test_largest_finite_observations_give_actions_inside_the_bounds(tmp_path):
    policy = tasks.train("bc", tmp_path / "run").policy
    rows = np.finfo(np.float32).max * np.float32([[1, 1], [1, -1], [-1, 1]])
    for actions in (policy.act(rows), tasks.run_onnx(offrl.export(policy, tmp_path / "p"), observation=rows)):
        assert (np.abs(actions) <= 1).all()


@pytest.mark.parametrize(("offset", "expected"), [(0, 2), (2, 1)])
def test_standard_scaling_adds_its_offset_to_the_deviation_and_ignores_a_constant(offset, expected):
    logged = {"observation": np.float32([[8, 7], [12, 7]])}
    scaler = ObservationScaler.standard(constant("deterministic").spec, logged, offset)
    assert_close(scaler({"observation": np.float32([[14, 99]])}), [[expected, 0]])
