import jax
import numpy as np
import pytest

from offrl.nn import MLP, DeterministicActor, Dropout, Learner
from offrl.nn.convolving import convolve
from offrl.nn.initialisers import glorot
from tests.reference import assert_close


def identity(width, **options):
    return MLP(None, (width,) * 3, lambda *_: (np.eye(width), np.zeros(width)), **options)


@pytest.mark.parametrize(
    ("norm", "expected"), [("none", [0.5, 0]), ("before-relu", [1, 0]), ("after-relu", [1, -1])]
)
def test_layer_norm_acts_where_it_is_placed_and_is_exported_there(norm, expected):
    body, x = identity(2, norm=norm), np.float32([[0.5, -3]])
    assert_close(body(x)[0], expected)
    assert_close(DeterministicActor(body).export().greedy(x)[0], np.tanh(expected))


def test_layer_norms_epsilon_is_a_millionth():
    assert_close(identity(2, norm="before-relu")(np.float32([1e-3, -1e-3])), [0.5**0.5, 0])


def test_dropout_zeroes_its_share_and_keeps_the_mean():
    outputs = np.asarray(identity(2)(np.ones((10_000, 2), np.float32), Dropout(0.2, jax.random.key(0))))
    assert_close(np.unique(outputs), [0, 1.25])
    assert (outputs == 0).mean() == pytest.approx(0.2, abs=0.015)


def test_glorot_is_uniform_in_both_fans_with_no_bias():
    weight, bias = glorot(np.random.default_rng(0), 100, 50)
    assert 0.199 < np.abs(weight).max() <= 0.2
    assert not bias.any()


def test_learner_takes_adams_steps():
    learner = Learner.of(np.float32([0])).apply(np.float32([2]), 0.1)
    assert_close(learner.network, [-0.1])
    # The corrected moments are then 0.08 / 0.19 and 0.004996 / 0.001999.
    assert_close(learner.apply(np.float32([-1]), 0.1).network, [-0.126634])


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (4, 2), (8, 4)])
@pytest.mark.parametrize(("size", "varied"), [((12, 12), [(0, 1, 2), (0,)]), ((9, 14), [(0, 1, 2), (2,)])])
def test_convolution_and_its_gradients_agree_with_xlas_own(side, stride, size, varied):
    rng = np.random.default_rng(0)
    images, weight = np.float32(rng.random((2, *size, 3))), np.float32(rng.normal(size=(side, side, 3, 5)))
    given, layout = (images, weight, np.float32(rng.normal(size=5)), stride), ("NHWC", "HWIO", "NHWC")

    def theirs(images, weight, bias, stride):
        return jax.lax.conv_general_dilated(images, weight, (stride,) * 2, "SAME", None, None, layout) + bias

    def results(function):
        def pulled(*arguments):
            return ((value := function(*arguments)) * jax.numpy.cos(theirs(*given))).sum(), value

        return jax.tree.leaves([function(*given), *(jax.grad(pulled, each, True)(*given) for each in varied)])

    with jax.default_matmul_precision("highest"):
        for pair in zip(*jax.jit(lambda: (results(convolve), results(theirs)))(), strict=True):
            assert_close(*pair)
