import jax
import numpy as np
import pytest

from offrl import losses
from tests.algorithms.tables import batch_of
from tests.reference import assert_close

FLAT, COLUMN = np.ones(3, np.float32), np.ones((3, 1), np.float32)


@pytest.mark.parametrize(
    ("loss", "arguments"),
    [
        (losses.weighted_likelihood_loss, (FLAT, COLUMN)),
        (losses.weighted_likelihood_loss, (COLUMN, FLAT)),
        (losses.weighted_likelihood_loss, (COLUMN, COLUMN)),
        (losses.critic_loss, (np.ones((2, 3)), COLUMN)),
        (losses.td_target, (batch_of(COLUMN), COLUMN)),
    ],
)
def test_a_column_is_refused_rather_than_broadcast(loss, arguments):
    with pytest.raises(ValueError, match="one value for each sample"):
        loss(*arguments)


def test_critic_loss_sums_over_critics_and_averages_over_samples():
    assert_close(losses.critic_loss(np.float32([[1, 3], [0, -2]]), np.float32([0, 0])), 7)


@pytest.mark.parametrize(
    "constant",
    [
        lambda x: losses.td_target(batch_of(COLUMN), x).sum(),
        lambda x: losses.weighted_likelihood_loss(FLAT, x),
        losses.q_normaliser,
    ],
    ids=["target", "weights", "normaliser"],
)
def test_targets_and_weights_carry_no_gradient(constant):
    assert_close(jax.grad(constant)(FLAT), [0, 0, 0])
