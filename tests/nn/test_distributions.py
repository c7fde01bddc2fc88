import jax
import numpy as np

from offrl.nn import GaussianActor, Normal
from tests.algorithms.tables import table
from tests.reference import assert_close, cases


@jax.jit
def squashed(normal, noise):
    gradient = jax.grad(lambda normal: normal.squashed_sample(noise)[1].sum())(normal)
    return *normal.squashed_sample(noise), gradient


def test_squashed_sample_matches_the_reference():
    for given, expected, gradients in cases("squashed_gaussian_log_prob"):
        normal = Normal(given.mean_pre_tanh, given.log_std)
        actions, log_prob, gradient = squashed(normal, given.noise)
        assert_close(normal.sample(given.noise), expected.actions_pre_tanh)
        assert_close(actions, expected.actions)
        assert_close(log_prob, expected.log_prob)
        assert_close(gradient.mean, gradients["summed_log_prob"].mean_pre_tanh)
        assert_close(gradient.log_std, gradients["summed_log_prob"].log_std)


def test_squashed_log_density_stays_exact_where_tanh_saturates():
    zero = np.zeros((2, 1), np.float32)
    actions, log_prob, gradient = squashed(Normal(np.float32([[50], [-50]]), zero), zero)
    assert_close(actions, [[1], [-1]])
    assert_close(log_prob, [97.694767] * 2)  # 100 - log 4 - log(2 pi) / 2
    assert_close(gradient.mean, [[2], [-2]])


def test_log_density_sums_over_dimensions():
    normal = Normal(np.float32([[1, 0]]), np.log(np.float32([2, 1])))
    assert_close(normal.log_prob(np.float32([[3, 2]])), [-5.031024])  # -(0.5 + 2 + log 2 + log(2 pi))


def test_log_std_is_clipped_and_has_no_gradient_outside_its_range():
    def log_std(spread):
        return GaussianActor(table([[0, 0, 0]]), spread).log_std

    spread = np.float32([-9, 1, 9])
    assert_close(log_std(spread), [-5, 1, 2])
    assert_close(jax.grad(lambda spread: log_std(spread).sum())(spread), [0, 1, 0])
