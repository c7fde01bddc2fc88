import numpy as np
import pytest

from offrl import BC
from offrl.nn import CategoricalActor, DeterministicActor, GaussianActor, Learner
from tests.algorithms import tables
from tests.algorithms.tables import batch_of, table, update
from tests.reference import assert_close

MEANS = table(np.arctanh([[0.5, 0], [0, 0]]))
LOGGED = [[0, 0], [0, 1]]


def step(agent, actor, action, **options):
    batch = batch_of(action)
    return update(agent, tables.state_of(agent, batch, actor=Learner.of(actor)), batch, **options)


def test_squared_error_averages_over_samples_and_dimensions():
    after, metrics = step(BC(), DeterministicActor(MEANS), LOGGED)
    assert_close(metrics["actor_loss"], 0.3125)
    assert_close(tables.output_gradient(after.actor, 2), [[0.1875, 0], [0, -0.5]])


def test_likelihood_sums_over_dimensions():
    after, metrics = step(BC(loss="likelihood"), GaussianActor.of(MEANS), LOGGED)
    assert_close(metrics["actor_loss"], 0.3125 + 1.837877)  # log(2 pi)
    assert_close(tables.gradient(after.actor).spread, [0.875, 0.5])


@pytest.mark.parametrize(("penalty", "expected"), [(0, 0.490415), (0.5, 0.861100)])
def test_cross_entropy_penalises_normalised_log_probabilities(penalty, expected):
    actor = CategoricalActor(table(np.log([[1, 3], [5, 5]])))  # Probabilities (1/4, 3/4) and (1/2, 1/2).
    _, metrics = step(BC(logit_penalty=penalty), actor, [1, 0])
    assert_close(metrics["actor_loss"], expected)


@pytest.mark.parametrize(
    ("schedule", "progress", "rate"),
    [
        ("cosine", 0, 0.1),
        ("cosine", 1 / 3, 0.075),
        ("cosine", 0.5, 0.05),
        ("cosine", 1, 0),
        ("constant", 1, 0.1),
    ],
)
def test_actors_rate_follows_its_schedule(schedule, progress, rate):
    agent = BC(actor_lr=0.1, actor_schedule=schedule)
    after, _ = step(agent, DeterministicActor(MEANS), LOGGED, progress=float(progress))
    assert_close(after.actor.network.body.layers[0].weight[1, 1], rate)  # Adam's first step is its rate.
