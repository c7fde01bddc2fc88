import jax
import numpy as np
import pytest

from offrl import TD3BC, ReBRAC
from offrl.algorithms import td3bc
from offrl.losses import smoothed_action
from offrl.nn import DeterministicActor, Learner
from tests.algorithms import tables
from tests.algorithms.tables import batch_of, critics_of, frozen, linear_critics, state_of, table, update
from tests.reference import assert_close, cases

NO_ACTION = np.zeros((2, 2))
ACTOR = DeterministicActor(table(np.arctanh([[0.5, 0], [0, -0.5]])))
TARGET_ACTOR = DeterministicActor(table(later=np.arctanh([[0.9, 0], [0, 0]])))
NOISE = np.float32([[1, 0], [-5, 0]])  # So a' is (1, 0), at the bound, and (-0.5, 0), at the noise's clip.
LIVE = linear_critics(([1, -3], [2, 0]), ([-1, 0], [0, 0]))  # At the actor's actions: (2, -3) and (-1, 0).
TARGET = linear_critics(([6, 4], [0, 0]), ([3, 2], [2, 0]))  # At a': (6, 4) and (5, 1).


def step(agent, batch, critics, **options):
    state = state_of(agent, batch, actor=Learner.of(ACTOR), target_actor=TARGET_ACTOR, critics=critics)
    return state, *update(agent, state, batch, noise=NOISE, **options)


def test_target_and_critic_loss_match_the_reference():
    for given, expected, gradients in cases("td3_target"):
        agent = frozen(TD3BC, target_noise=given.noise_scale, target_noise_clip=given.noise_clip)
        batch = batch_of(
            0 * given.noise, reward=given.rewards, discount=given.discount, continues=given.masks
        )
        target = linear_critics(
            (given.target_q1_intercept, given.target_q1_slope),
            (given.target_q2_intercept, given.target_q2_slope),
        )
        actions = given.target_policy_next_actions
        actor = DeterministicActor(table(later=np.arctanh(actions.clip(-1 + 1e-7, 1 - 1e-7))))
        assert_close(
            smoothed_action(actions, given.noise, given.noise_scale, given.noise_clip), expected.next_actions
        )

        state = state_of(agent, batch, target_actor=actor, critics=critics_of(target=target))
        after, _ = update(agent, state, batch, noise=given.noise, actor_turn=False)
        assert_close(tables.regression_targets(after.critics, 6), expected.td_targets)

        state = state._replace(critics=critics_of(tables.flat_critics(given.q1, given.q2, actions=3), target))
        after, metrics = update(agent, state, batch, noise=given.noise, actor_turn=False)
        assert_close(metrics["critic_loss"], expected.critic_loss)
        slopes = gradients["critic_loss"]
        assert_close(tables.q_gradients(after.critics, 6), [slopes.q1, slopes.q2])


def test_td3bc_actor_loss_matches_the_reference():
    differentiated = jax.jit(jax.value_and_grad(td3bc.actor_loss, argnums=(0, 1), has_aux=True))
    for given, expected, gradients in cases("td3bc_actor"):
        (loss, metrics), (by_q, by_action) = differentiated(
            given.q1_at_policy_actions, given.policy_actions, given.actions, given.alpha
        )
        assert_close(loss, expected.loss)
        assert_close(metrics["q_weight"], expected.q_weight)
        assert_close(by_q, gradients["loss"].q1_at_policy_actions)
        assert_close(by_action, gradients["loss"].policy_actions)


@pytest.mark.parametrize(("continues", "expected"), [([1, 1], [3.5, 2.5]), ([0, 1], [1, 2.5])])
def test_td3bc_backs_up_the_lower_target_critic_at_the_smoothed_action(continues, expected):
    batch = batch_of(NO_ACTION, reward=[1, 2], continues=continues)
    _, after, _ = step(frozen(TD3BC), batch, critics_of(target=TARGET))
    assert_close(tables.regression_targets(after.critics, 2), expected)


def test_td3bc_actor_climbs_the_first_critic_and_averages_cloning_over_dimensions():
    _, after, metrics = step(frozen(TD3BC), batch_of(NO_ACTION), critics_of(LIVE))
    assert_close(metrics["q_weight"], 1)  # 2.5 / mean(2, 3)
    assert_close(metrics["cloning_loss"], 0.125)
    assert_close(metrics["actor_loss"], 0.625)
    assert_close(tables.output_gradient(after.actor, 2), [[-0.5625, 0], [-1, -0.1875]])


def test_td3bc_actor_sees_the_critic_after_its_step():
    # Both errors are positive, so Adam lowers each entry and the bias by the rate: Q1 is then (1, -4).
    _, _, metrics = step(frozen(TD3BC, critic_lr=0.5), batch_of(NO_ACTION, reward=-9), critics_of(LIVE))
    assert_close(metrics["actor_loss"], 1.625)


@pytest.mark.parametrize("agent", [TD3BC, ReBRAC])
def test_critics_of_zero_leave_the_actor_finite(agent):
    _, after, _ = step(frozen(agent), batch_of(NO_ACTION), critics_of(target=TARGET))
    assert np.isfinite(tables.output_gradient(after.actor, 2)).all()


def test_rebrac_penalises_the_backup_only_where_the_next_action_was_logged():
    batch = batch_of(NO_ACTION, reward=[1, 2], next_action=[[0, 1], [0.5, 0]], has_next_action=[1, 0])
    _, after, _ = step(frozen(ReBRAC, critic_penalty=0.5), batch, critics_of(target=TARGET))
    assert_close(tables.regression_targets(after.critics, 2), [3, 2.5])  # 1 + 0.5 (5 - 0.5 * 2)


def test_rebrac_actor_climbs_the_lower_critic_and_sums_cloning_over_dimensions():
    _, after, metrics = step(frozen(ReBRAC, actor_penalty=0.4), batch_of(NO_ACTION), critics_of(LIVE))
    assert_close(metrics["q_weight"], 0.5)  # 1 / mean(1, 3)
    assert_close(metrics["cloning_loss"], 0.25)
    assert_close(metrics["actor_loss"], 1.1)
    assert_close(tables.output_gradient(after.actor, 2), [[0.15, 0], [-0.5, -0.15]])


@pytest.mark.parametrize("agent", [TD3BC, ReBRAC])
def test_only_the_live_critics_move_between_the_actors_turns(agent):
    before, after, _ = step(agent(), batch_of(NO_ACTION), critics_of(LIVE, TARGET), actor_turn=False)
    assert not tables.same(after.critics.live, before.critics.live)
    assert tables.same(after.critics.target, before.critics.target)
    assert tables.same((after.actor, after.target_actor), (before.actor, before.target_actor))


@pytest.mark.parametrize("agent", [TD3BC, ReBRAC])
def test_both_targets_move_by_tau_on_the_actors_turn(agent):
    _, after, _ = step(frozen(agent, tau=0.25), batch_of(NO_ACTION), critics_of(LIVE, TARGET))
    assert_close(after.critics.target.members[0].layers[0].weight[:2, 0], [4.75, 2.25])
    assert_close(after.target_actor.body.layers[0].weight[:, 0], [0.137327, 0, 1.104165, 0])
