import jax
import numpy as np
import pytest

from offrl.replay import Replay
from offrl.spec import Continuous, Part, Spec

SPEC = Spec((Part((), (1,)),), Continuous((-1.0,), (1.0,)))


def numbered(first, count):
    return np.repeat(np.arange(first, first + count, dtype=np.float32)[:, None], 7, axis=1)


def drawn(from_logs):
    """From logs numbered 0 to 2, and a buffer of five rows that holds 3 and 4."""
    table = np.concatenate([numbered(0, 3), np.full((5, 7), np.nan, np.float32)])
    replay = Replay.of(SPEC, table, 3, from_logs=from_logs).store(numbered(2, 3), np.array([-1, 0, 1]))
    return np.asarray(replay.sample(jax.random.key(0), 12_000, 0.9).reward)


@pytest.mark.parametrize(
    ("from_logs", "shares"),
    [
        (None, [0.2] * 5),
        (6000, [1 / 6] * 3 + [0.25] * 2),
        (0, [0, 0, 0, 0.5, 0.5]),
        (12_000, [1 / 3] * 3 + [0, 0]),
    ],
)
def test_rows_are_drawn_in_the_stated_shares(from_logs, shares):
    rewards = drawn(from_logs)
    assert np.isfinite(rewards).all()
    np.testing.assert_allclose([np.mean(rewards == row) for row in range(5)], shares, atol=0.015)


def test_a_mixed_batch_has_exactly_its_share_of_logs():
    assert (drawn(3000) < 3).sum() == 3000
