import jax
import numpy as np
import pytest

import offrl
from offrl.nn import Learner, Normal, SquashedActor
from tests.algorithms import tables
from tests.algorithms.tables import batch_of, critics_of, flat_critics, frozen, linear_critics, table
from tests.reference import assert_close, cases

LOG_DENSITY_AT_MEAN = -0.5 * np.log(2 * np.pi)


def squashed(mean, log_std):
    """The same outputs in each state and in its next state."""
    spread = table(log_std, log_std).layers[0]
    return SquashedActor(table(mean, mean), spread, clip_log_std=False)


def reference_critics(given, prefix=""):
    return linear_critics(
        *((getattr(given, f"{prefix}q{k}_intercept"), getattr(given, f"{prefix}q{k}_slope")) for k in (1, 2))
    )


def reference_update(given, form):
    agent = frozen(offrl.SAC, form=form, target_entropy=given.target_entropy / 2)
    reward = given.reward_scale * given.rewards
    batch = batch_of(given.actions, reward=reward, discount=given.discount, continues=given.masks)
    state = tables.state_of(
        agent,
        batch,
        actor=Learner.of(squashed(given.mean_pre_tanh, given.log_std)),
        target_actor=squashed(given.target_next_mean_pre_tanh, given.target_next_log_std)
        if form == "dopamine"
        else None,
        critics=critics_of(reference_critics(given), reference_critics(given, "target_next_")),
        log_alpha=Learner.of(np.float32(given.log_alpha)),
    )
    return tables.update(agent, state, batch, noise=np.stack([given.target_next_noise, given.noise]))


def test_dopamine_form_matches_the_reference():
    for given, expected, gradients in cases("sac"):
        state, metrics = reference_update(given, "dopamine")
        assert_close(metrics["critic_loss"], expected.critic_loss)
        assert_close(metrics["actor_loss"], expected.actor_loss)
        assert_close(metrics["alpha_loss"], expected.temperature_loss)
        of_critics = gradients["critic_loss"]
        assert_close(
            2 * tables.q_gradients(state.critics, 6), [of_critics.q1_intercept, of_critics.q2_intercept]
        )
        assert_close(tables.gradient(state.log_alpha), gradients["temperature_loss"].log_alpha)


@pytest.mark.parametrize("form", ["usual", "dopamine"])
def test_actor_gradients_match_the_reference(form):
    for given, expected, gradients in cases("sac"):
        state, metrics = reference_update(given, form)
        assert_close(metrics["actor_loss"], expected.actor_loss)
        assert_close(tables.output_gradient(state.actor, 6), gradients["actor_loss"].mean_pre_tanh)
        assert_close(tables.gradient(state.actor).spread.weight[:6], gradients["actor_loss"].log_std)


@pytest.mark.parametrize(("form", "valued_action"), [("usual", np.tanh(1)), ("dopamine", 0)])
def test_target_values_the_sample_or_the_noise_free_action(form, valued_action):
    batch = batch_of([[0.0]], reward=1, discount=0.5)
    critics = linear_critics(([3], [2]), ([4], [2]))
    policy, noise = Normal(np.zeros((1, 1)), np.zeros((1, 1))), np.ones((1, 1))
    target, _ = offrl.SAC(form=form).critic_target(batch, critics, policy, noise, np.log(2))
    log_prob = LOG_DENSITY_AT_MEAN - 0.5 - np.log(1 - np.tanh(1) ** 2)
    assert_close(target, [1 + 0.5 * (3 + 2 * valued_action - 2 * log_prob)])


@pytest.mark.parametrize(("form", "slope"), [("usual", 6.0), ("dopamine", 3.0)])
def test_entropy_above_its_target_lowers_the_temperature(form, slope):
    agent = offrl.SAC(form=form)
    gradient, _ = jax.grad(agent.alpha_loss, has_aux=True)(np.log(2), entropy=1.0, dimensions=2)
    assert_close(gradient, slope)


@pytest.mark.parametrize(("actor_value", "q"), [("min", 1), ("mean", 3)])
def test_actor_takes_the_least_or_the_mean_of_the_critics(actor_value, q):
    policy, batch = Normal(np.zeros((1, 1)), np.zeros((1, 1))), batch_of([[0.0]])
    agent, critics = offrl.SAC(actor_value=actor_value), flat_critics([1], [2], [6])
    loss, _ = agent.actor_loss(critics, batch.observation, policy, np.zeros((1, 1)), 0.0)
    assert_close(loss, LOG_DENSITY_AT_MEAN - q)


def test_ensemble_target_is_the_least_of_two_different_members():
    critics, batch = flat_critics([1], [2], [3], [4]), batch_of([[0.0]])
    least = jax.vmap(lambda key: critics.draw(key, 2)(batch.observation, batch.action).min())
    drawn = np.asarray(least(jax.random.split(jax.random.key(0), 3000)))
    # Of the six pairs, three hold the first member, two more the second, and the last the third.
    np.testing.assert_allclose(
        [np.mean(drawn == q) for q in (1, 2, 3, 4)], [1 / 2, 1 / 3, 1 / 6, 0], atol=0.03
    )


def test_more_target_critics_than_critics_are_refused():
    with pytest.raises(offrl.InputError, match="at most critics"):
        offrl.SAC(target_critics=3)
