import jax
import numpy as np
import pytest

from offrl import EQL, IQL, SQL
from offrl.losses import weighted_likelihood_loss
from offrl.nn import GaussianActor, Learner, ValueFunction
from tests.algorithms import tables
from tests.algorithms.tables import batch_of, critics_of, flat_critics, frozen, state_of, table, update
from tests.reference import assert_close, cases


def step(agent, q1, q2, v, *, next_v=None, live=None, action=0.0, **columns):
    """One update, from target critics q1 and q2 and an actor that is a standard normal."""
    batch = batch_of(np.full((len(v), 1), action), **columns)
    parts = {
        "actor": Learner.of(GaussianActor.of(table(np.zeros(len(v))))),
        "value": Learner.of(ValueFunction(table(v, next_v))),
        "critics": critics_of(live, flat_critics(q1, q2)),
    }
    return update(agent, state_of(agent, batch, **parts), batch)


def value_gradient(agent, q, v):
    return jax.grad(lambda v: agent.value_loss(np.float32(q), v)[0])(np.float32(v))


def test_iql_value_loss_matches_the_reference():
    for given, expected, gradients in cases("iql_value"):
        agent = frozen(IQL, expectile=given.expectile)
        after, metrics = step(agent, given.target_q1, given.target_q2, given.v)
        assert_close(metrics["value_loss"], expected.loss)
        assert_close(tables.output_gradient(after.value, 6)[:, 0], gradients["loss"].v)


@pytest.mark.parametrize(("agent", "name"), [(SQL, "sql_value"), (EQL, "eql_value")])
def test_regularised_value_loss_matches_the_reference(agent, name):
    for given, expected, gradients in cases(name):
        after, metrics = step(frozen(agent, alpha=given.alpha), given.target_q1, given.target_q2, given.v)
        assert_close(metrics["value_loss"], expected.loss)
        assert_close(metrics["value"], expected.mean_v)
        assert_close(metrics["advantage"], expected.mean_advantage)
        assert_close(tables.output_gradient(after.value, 6)[:, 0], gradients["loss"].v)


@pytest.mark.parametrize("agent", [IQL, SQL, EQL])
def test_critic_loss_matches_the_reference(agent):
    zero = np.zeros(6)
    for given, expected, gradients in cases("ivr_critic"):
        columns = {"reward": given.rewards, "discount": given.discount, "continues": given.masks}
        after, _ = step(frozen(agent), zero, zero, zero, next_v=given.next_v, **columns)
        assert_close(tables.regression_targets(after.critics, 6), expected.td_targets)

        live = flat_critics(given.q1, given.q2)
        after, metrics = step(frozen(agent), zero, zero, zero, next_v=given.next_v, live=live, **columns)
        assert_close(metrics["critic_loss"], expected.loss)
        assert_close(tables.q_gradients(after.critics, 6), [gradients["loss"].q1, gradients["loss"].q2])


@pytest.mark.parametrize(("agent", "name"), [(SQL, "sql"), (EQL, "eql")])
def test_actor_weights_match_the_reference(agent, name):
    for given, expected, gradients in cases("sql_eql_actor_weights"):
        advantage = np.minimum(given.target_q1, given.target_q2) - given.v
        weights = agent(alpha=given.alpha).actor_weights(advantage)
        loss, gradient = jax.value_and_grad(weighted_likelihood_loss)(given.log_prob, weights)
        assert_close(weights, getattr(expected, f"{name}_weights"))
        assert_close(loss, getattr(expected, f"{name}_loss"))
        assert_close(gradient, gradients[f"{name}_loss"].log_prob)


@pytest.mark.parametrize(
    ("agent", "loss", "gradient"),
    [
        (frozen(IQL), 3.8, [-1.4, 1.2]),  # (0.7 * 4 + 0.3 * 16) / 2
        (frozen(SQL), 2.5, [-0.5, 0.5]),  # (2^2 + 1 + 0 + 0) / 2
        (frozen(EQL), 0.616863, [-0.158030, 0.079523]),  # (1 + 0.5 / e + e^-3) / 2
    ],
    ids=["iql", "sql", "eql"],
)
def test_value_loss_of_advantages_2_and_minus_4(agent, loss, gradient):
    after, metrics = step(agent, [3, 7], [5, -4], [1, 0])
    assert_close(metrics["value_loss"], loss)
    assert_close(tables.output_gradient(after.value, 2)[:, 0], gradient)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (IQL(), [0, 0.548812, 1.822119, 100]),
        (SQL(), [0, 0, 0.2, 100]),
        (SQL(weighting="implied", alpha=2), [0, 0.95, 1.05, 251]),
        (EQL(), [0, 0.367879, 2.718282, 100]),
        (EQL(sharpness=1), [0, 0.904837, 1.105171, 100]),
    ],
    ids=["iql", "sql", "sql-implied", "eql", "eql-implied"],
)
def test_actor_weights_from_hopeless_to_overflowing(agent, expected):
    assert_close(agent.actor_weights(np.float32([-1000, -0.2, 0.2, 1000])), expected)


@pytest.mark.parametrize(
    ("agent", "optimum"),
    [
        (IQL(expectile=0.5), 2),
        (IQL(expectile=0.9), 3.6),
        (SQL(alpha=5), 2),  # Both actions are kept, so V is their mean.
        (SQL(alpha=0.5), 3),  # Only the better is, and its 1 + A / (2 alpha) must be 2.
        (EQL(alpha=2), 2.867562),  # 2 log((1 + e^2) / 2)
    ],
)
def test_value_loss_is_least_at_its_known_optimum(agent, optimum):
    below, above = (value_gradient(agent, [0, 4], [v, v]).sum() for v in (optimum - 1e-3, optimum + 1e-3))
    assert below < 0 < above


def test_eql_pushes_v_down_past_its_cap_and_reports_how_often():
    agent = EQL(alpha=1)
    assert_close(value_gradient(agent, [7, 0], [0, 0]), [0.003369, 0])  # e^-5 / 2
    assert agent.value_loss(np.float32([7, 0]), np.float32([0, 0]))[1]["capped_fraction"] == 0.5


def test_eqls_linear_tail_pushes_v_up_past_the_cap_and_changes_nothing_below():
    agent = EQL(alpha=1, linear_tail=True)
    assert_close(value_gradient(agent, [7, 4], [0, 0]), [-0.496631, -0.180571])
    assert_close(value_gradient(EQL(alpha=1), [7, 4], [0, 0])[1], -0.180571)  # (e^-5 - e^-1) / 2


def test_eqls_shift_stops_at_minus_one():
    assert_close(EQL(alpha=1).value_loss(np.float32([-3, -3]), np.float32([0, 0]))[0], 0.135335)  # e^-2


def test_actor_and_critics_see_v_after_its_step():
    # Adam moves each entry and the bias by the rate, so V becomes (2, 0), and (4.5, 4.5) in the next states.
    agent = frozen(IQL, value_lr=0.5, beta=1)
    after, _ = step(agent, [3, -1], [3, -1], [1, 0], next_v=[4, 4], action=0.5, reward=1, continues=[1, 0])
    assert_close(tables.output_gradient(after.actor, 2)[:, 0], [-0.25 * np.e, -0.25 / np.e])
    assert_close(tables.regression_targets(after.critics, 2), [3.25, 1])


def test_logged_actions_are_kept_just_inside_the_bounds():
    after, _ = step(frozen(IQL), [0, 0], [0, 0], [0, 0], action=1.0)
    assert_close(tables.output_gradient(after.actor, 2)[:, 0], [-0.499995, -0.499995], tolerance=1e-6)


def test_targets_move_by_tau_at_every_update():
    after, _ = step(frozen(IQL, tau=0.25), [4, 8], [0, 0], [0, 0])
    assert_close(after.critics.target.members[0].layers[0].weight[:2, 0], [3, 6])


def test_dropout_touches_only_the_actors_loss():
    agent, batch = IQL(hidden=(16,), actor_dropout=0.5), batch_of([[0.5], [-0.5]])
    state = agent.init(np.random.default_rng(0), tables.spec_of(4, 1))
    first, second = (update(agent, state, batch, seed=seed)[0] for seed in (0, 1))
    assert not tables.same(first.actor, second.actor)
    assert tables.same((first.value, first.critics), (second.value, second.critics))
    acted = agent.policy(first).greedy(batch.observation)
    assert_close(acted, first.actor.network(batch.observation).mean)
