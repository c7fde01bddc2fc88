import jax
import numpy as np
import pytest

import offrl
from offrl.algorithms import proto_td3
from offrl.algorithms.proto_stages import OnlineState
from offrl.batch import Clock
from offrl.nn import GaussianActor, Learner, ValueFunction
from tests.algorithms import tables
from tests.algorithms.tables import batch_of, critics_of, flat_critics, frozen, linear_critics, table
from tests.reference import assert_close, cases

LOG_DENSITY_AT_MEAN = -0.5 * np.log(2 * np.pi)


def gaussian(mean, log_std=(0,)):
    """With this mean in the only state and in its next state."""
    return GaussianActor(table(np.arctanh([[mean]]), np.arctanh([[mean]])), np.float32(log_std))


def online_state(actor, anchor, critics, log_alpha=None):
    temperature = None if log_alpha is None else Learner.of(np.float32(log_alpha))
    return OnlineState(Learner.of(actor), anchor, critics, anchor, None, temperature)


def test_offline_value_loss_matches_the_reference():
    for given, expected, gradients in cases("proto_offline_value"):
        agent, q = offrl.PROTO(temperature=given.temperature), np.minimum(given.target_q1, given.target_q2)
        (loss, _), gradient = jax.value_and_grad(agent.value_loss, 1, has_aux=True)(q, given.v)
        assert_close(loss, expected.loss)
        assert_close(gradient, gradients["loss"].v)


def test_offline_actor_loss_matches_the_reference():
    for given, expected, gradients in cases("proto_offline_actor"):
        targets = (given.target_q1, given.target_q2)[: 1 + given.twin_critics]
        agent = frozen(offrl.PROTO, temperature=given.temperature, critics=len(targets))
        batch = batch_of(given.actions)
        state = tables.state_of(
            agent,
            batch,
            actor=Learner.of(GaussianActor(table(given.mean_pre_tanh), given.log_std_before_clip)),
            value=Learner.of(ValueFunction(table(given.v))),
            critics=critics_of(target=flat_critics(*targets, actions=3)),
        )
        state, metrics = tables.update(agent, state, batch)
        assert_close(metrics["actor_loss"], expected.loss)
        assert_close(tables.output_gradient(state.actor, 6), gradients["loss"].mean_pre_tanh, 3e-4)
        assert_close(tables.gradient(state.actor).spread, gradients["loss"].log_std_before_clip)


def test_sac_style_actor_and_temperature_match_the_reference():
    for given, expected, gradients in cases("proto_sac_actor"):
        agent = frozen(offrl.PROTO, temperature=given.eta, target_entropy=given.target_entropy / 3)
        critics = linear_critics((given.q1_intercept, given.q1_slope), (given.q2_intercept, given.q2_slope))
        state = online_state(
            GaussianActor(table(given.mean_pre_tanh), given.log_std),
            GaussianActor(table(given.anchor_mean_pre_tanh), given.anchor_log_std),
            critics_of(critics),
            given.log_alpha,
        )
        noise = np.stack([np.zeros_like(given.noise), given.noise])
        state, metrics = tables.update(agent, state, batch_of(np.zeros((6, 3))), noise=noise, online=True)
        assert_close(metrics["actor_loss"], expected.actor_loss)
        assert_close(metrics["entropy"], expected.entropy)
        assert_close(metrics["anchor_cross_entropy"], -expected.anchor_log_prob.mean())
        assert_close(metrics["alpha_loss"], expected.temperature_loss)
        assert_close(tables.output_gradient(state.actor, 6), gradients["actor_loss"].mean_pre_tanh)
        assert_close(tables.gradient(state.actor).spread, gradients["actor_loss"].log_std)
        assert_close(tables.gradient(state.log_alpha), gradients["temperature_loss"].log_alpha)


def test_td3_style_actor_loss_matches_the_reference():
    for given, expected, gradients in cases("proto_td3_actor"):
        (loss, metrics), (of_q, of_actions) = jax.value_and_grad(proto_td3.actor_loss, (0, 1), has_aux=True)(
            given.q2_at_policy_actions, given.policy_actions, given.anchor_actions, given.q_scale, given.eta
        )
        assert_close(loss, expected.loss)
        assert_close(metrics["q_weight"], expected.q_weight)
        assert_close(of_q, gradients["loss"].q2_at_policy_actions)
        assert_close(of_actions, gradients["loss"].policy_actions)


@pytest.mark.parametrize(
    ("pretraining", "loss", "weights"),
    [
        ("gumbel", (1 - 2 / np.e + np.exp(-2)) / 2, [np.e, 1 / np.e]),
        ("expectile", (0.7 * 4 + 0.3 * 4) / 2, [np.e, 1 / np.e]),
        ("bc", 4, [1, 1]),
    ],
)
def test_each_pretraining_by_hand(pretraining, loss, weights):
    agent, advantage = offrl.PROTO(pretraining=pretraining), np.float32([2, -2])
    assert_close(agent.value_loss(advantage, np.zeros(2))[0], loss)
    assert_close(agent.actor_weights(advantage), weights)


@pytest.mark.parametrize(("progress", "least", "eta"), [(0, 0, 2), (0.5, 0, 1.1), (1, 0, 0.2), (1, 0.5, 0.5)])
def test_eta_falls_linearly_to_a_tenth(progress, least, eta):
    assert_close(offrl.PROTO(eta_min=least).eta(Clock(progress, True, True)), eta)


@pytest.mark.parametrize("penalised", [True, False])
def test_sac_style_target_by_hand(penalised):
    agent, batch = frozen(offrl.PROTO, penalised_backup=penalised), batch_of([[0.0]], reward=1)
    critics = critics_of(target=linear_critics(([3], [2]), ([4], [2])))
    state = online_state(gaussian(0.5), gaussian(-0.5), critics, np.log(0.1))
    state, metrics = tables.update(agent, state, batch, noise=np.ones(1), online=True)
    # a' = 1.5, which is not clipped. It is one deviation from the policy and two from the anchor.
    penalty = 0.1 * (LOG_DENSITY_AT_MEAN - 0.5) + 2 * (-0.5 + 2)
    assert_close(metrics["critic_loss"], (1 + 0.5 * (3 + 2 * 1.5 - penalised * penalty)) ** 2)


@pytest.mark.parametrize(
    ("settings", "valued_action", "distance"),
    [
        ({}, -0.5, 1.5),
        ({"smooth_twin": True}, -0.3, 1.5),
        ({"bootstrap": "single"}, 1.0, 1.5),
        ({"penalised_backup": False}, -0.5, 0),
        ({"sample_actions": True}, 0.5, 0.5),
    ],
    ids=str,
)
def test_td3_style_target_by_hand(settings, valued_action, distance):
    agent, batch = frozen(offrl.PROTOTD3, **settings), batch_of([[0.0]], reward=1)
    critics = critics_of(target=linear_critics(([3], [2]), ([3], [2])))
    state = online_state(gaussian(0.9), gaussian(-0.5), critics)
    _, metrics = tables.update(agent, state, batch, noise=np.ones(1), actor_turn=False, online=True)
    assert_close(metrics["critic_loss"], (1 + 0.5 * (3 + 2 * valued_action - 2 * distance**2)) ** 2)


@pytest.mark.parametrize("agent", [offrl.PROTO, offrl.PROTOTD3])
def test_anchor_follows_the_policy_on_the_actors_turn_alone(agent):
    agent, batch = frozen(agent, anchor_tau=0.25), batch_of([[0.0]])
    state = online_state(gaussian(0.5, [-1]), gaussian(0, [1]), critics_of(flat_critics([1], [1])), 0.0)
    waited, _ = tables.update(agent, state, batch, actor_turn=False, online=True)
    moved, _ = tables.update(agent, state, batch, online=True)
    assert tables.same(waited.anchor, state.anchor)
    assert_close(moved.anchor.spread, [0.5])
    assert_close(moved.anchor.body(batch.observation), [[0.25 * np.arctanh(0.5)]])
    assert tables.same(moved.offline_actor, state.offline_actor)


@pytest.mark.parametrize("agent", [offrl.PROTO(), offrl.PROTOTD3()], ids=["proto", "proto-td3"])
def test_switch_copies_the_actor_with_a_fresh_optimiser_and_keeps_the_critics(agent):
    batch = batch_of([[0.3], [-0.2]], reward=1)
    offline, offline_metrics = tables.update(agent, tables.state_of(agent, batch), batch)
    online = agent.go_online(offline)
    assert (online.actor.count, online.critics.learner.count) == (0, 1)
    for copy in (online.actor.network, online.anchor, online.offline_actor):
        assert tables.same(copy, offline.actor.network)
    assert tables.same(online.critics, offline.critics)
    assert {"value_loss", "critic_loss", "behaviour_loss", "value", "q1", "q2", "advantage_std"} <= {
        *offline_metrics
    }
    distances = {f"{other}_cross_entropy" for other in ("behaviour", "offline", "anchor")}
    _, metrics = tables.update(agent, online, batch, online=True)
    assert distances | {"entropy", "offline_mse", "batch_mse", "eta", "actor_loss", "q1", "q2"} <= {*metrics}


@pytest.mark.parametrize(
    ("agent", "preset", "published"),
    [
        (offrl.PROTO, "locomotion", (2, 5e-3, "twin", True, 0.5, 10_000)),
        (offrl.PROTO, "antmaze", (0.5, 5e-5, "single", False, 0.5, 10_000)),
        (offrl.PROTO, "adroit", (2, 5e-5, "twin", False, 0.5, 10_000)),
        (offrl.PROTOTD3, "locomotion", (2, 5e-3, "twin", True, 0, 25_000)),
        (offrl.PROTOTD3, "antmaze", (0.5, 5e-5, "single", False, 0, 25_000)),
        (offrl.PROTOTD3, "adroit", (2, 5e-5, "single", False, 0, 25_000)),
    ],
)
def test_presets_hold_the_published_table(agent, preset, published):
    names = ("temperature", "anchor_tau", "bootstrap", "penalised_backup", "offline_fraction", "replay_seed")
    assert tuple(agent.preset(preset).settings[name] for name in names) == published
