import jax
import numpy as np
import pytest

from offrl import AWAC
from offrl.algorithms import awac
from offrl.nn import Learner
from tests.algorithms import tables
from tests.algorithms.tables import batch_of, critics_of, frozen, linear_critics, state_of, table, update
from tests.reference import assert_close, cases

STARTING_STD = np.exp(-3)


def step(agent, body, batch, critics, next_noise=(0, 0)):
    state = state_of(agent, batch, actor=Learner.of(awac.Actor.of(body)), critics=critics)
    return update(agent, state, batch, noise=np.float32([next_noise, (0, 0)]))


def test_actor_matches_the_reference_as_a_mean():
    for given, expected, gradients in cases("awac_actor"):
        noise, batch = given.noise.transpose(1, 0, 2), batch_of(given.actions)
        agent = frozen(AWAC, temperature=given.temperature, action_samples=len(noise))
        actor = awac.Actor(table(given.mean_pre_tanh), given.std_logit)
        live = linear_critics((given.q1_intercept, given.q1_slope), (given.q2_intercept, given.q2_slope))

        policy = actor(batch.observation)
        advantages = jax.jit(awac.advantages)(live, batch.observation, batch.action, policy, noise)
        assert_close(actor.log_std, expected.log_std)
        assert_close(policy.log_prob(batch.action), expected.log_prob)
        assert_close(advantages, expected.advantages)
        assert_close(awac.advantage_weights(advantages, given.temperature), expected.weights)

        state = state_of(agent, batch, actor=Learner.of(actor), critics=critics_of(live))
        after, metrics = update(agent, state, batch, noise=np.concatenate([np.zeros_like(noise[:1]), noise]))
        assert_close(metrics["actor_loss"], expected.summed_loss / 6)
        assert_close(tables.output_gradient(after.actor, 6), gradients["summed_loss"].mean_pre_tanh / 6)
        assert_close(tables.gradient(after.actor).spread, gradients["summed_loss"].std_logit / 6)


def test_actor_clones_by_the_softmax_of_the_live_critics_advantage():
    # The advantages are 2 log 3 and 0, so the weights are 1.5 and 0.5.
    slope = [2 * np.log(3) / STARTING_STD]
    live = linear_critics(([9, 9], [0]), ([0, 1], slope))
    batch = batch_of([[STARTING_STD], [0]])
    after, metrics = step(frozen(AWAC, temperature=2), table([0, 0]), batch, critics_of(live))
    assert_close(metrics["largest_weight"], 1.5)
    assert_close(metrics["actor_loss"], 0.375 - 2.081061)  # At the mean, log pi is 3 - log(2 pi) / 2.
    assert_close(tables.output_gradient(after.actor, 2), [[-0.75 / STARTING_STD], [0]])


def test_one_huge_advantage_takes_all_the_weight_without_overflow():
    assert_close(awac.advantage_weights(np.float32([1e6, 0, -1e6]), 0.01), [3, 0, 0])


def test_backup_takes_a_clipped_sample_and_no_entropy():
    critics = critics_of(target=linear_critics(([0, 0], [1]), ([5, 5], [0])))
    body, noise = table(later=np.arctanh([0.5, 0.5])), np.array([0.2, 2]) / STARTING_STD
    after, _ = step(frozen(AWAC), body, batch_of([[0], [0]]), critics, noise)
    assert_close(tables.regression_targets(after.critics, 2), [0.35, 0.5])


@pytest.mark.parametrize(("weight", "expected"), [(1, [-1.040531, -0.963674]), (0, [0, 0.3])])
def test_backup_entropy_subtracts_the_squashed_log_density(weight, expected):
    # log pi is 2.081061 at a' = 0, and that less log(1 - 0.36) at a' = 0.6.
    critics = critics_of(target=linear_critics(([0, 0], [1]), ([5, 5], [0])))
    body = table(later=np.arctanh([0, 0.6]))
    after, _ = step(frozen(AWAC, backup_entropy=weight), body, batch_of([[0], [0]]), critics)
    assert_close(tables.regression_targets(after.critics, 2), expected)


def test_weight_decay_joins_the_gradient_divided_by_the_batch_size():
    # The actor fits the batch already, and no loss reads its entries for the next states.
    critics = critics_of(tables.flat_critics([0, 0], [0, 0]))
    agent = frozen(AWAC, actor_weight_decay=0.5)
    after, _ = step(agent, table([0, 0], [4, -2]), batch_of([[0], [0]]), critics)
    assert_close(tables.output_gradient(after.actor, 4)[:, 0], [0, 0, 1, -0.5])


def test_targets_move_by_tau_at_every_update():
    critics = critics_of(tables.flat_critics([4, 8], [0, 0]))
    after, _ = step(frozen(AWAC, tau=0.25), table([0, 0]), batch_of([[0], [0]]), critics)
    assert_close(after.critics.target.members[0].layers[0].weight[:2, 0], [1, 2])
