"""Learning while acting, from scratch and by fine-tuning."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import offrl
from offrl.algorithms import ActorCritic
from offrl.algorithms.registry import AGENTS
from tests import tasks
from tests.environments import Tracking
from tests.reference import assert_close
from tests.tasks import bits, logs, saved, small

every_online_agent = pytest.mark.parametrize(
    "name",
    tasks.slow_but(("td3bc", "sac", "proto"), [n for n in AGENTS if issubclass(AGENTS[n], ActorCritic)]),
)

# One size of buffer, so that each agent compiles once.
ONLINE = {"replay_capacity": 16, "schedule_steps": 30}


def online(agent, out, env=Tracking, *, steps=30, **options):
    agent = small(agent, **ONLINE, warmup_steps=10) if isinstance(agent, str) else agent
    return offrl.train(agent, env=env, steps=steps, out=out, progress=False, **options).trials[0]


def finetune(trial, out, env=Tracking, *, steps=30, data=None, settings=ONLINE, **options):
    common = {"steps": steps, "out": out, "settings": settings, "progress": False}
    return offrl.finetune(trial.policy_path, env, data=data or logs(), **common, **options).trials[0]


def everything(trial):
    checkpoint = saved(trial)
    return bits(checkpoint) | {name: array.tobytes() for name, array in checkpoint.buffer.items()}


def buffered(trial):
    """The observation, action and reward columns of the buffer."""
    rows = saved(trial).buffer["rows"]
    return rows[:, :2], rows[:, 2:4], rows[:, 4]


@every_online_agent
def test_split_fine_tuning_equals_whole_however_often_it_is_evaluated(name, tmp_path):
    offline = tasks.train(name, tmp_path / "offline")
    whole = finetune(offline, tmp_path / "whole", steps=40)
    for steps in (17, 23, 40):
        split = finetune(offline, tmp_path / "split", steps=steps, eval_every=3)
    assert (split.resumed_from, split.steps) == (23, 40)
    assert everything(split) == everything(whole)
    assert not np.array_equal(whole.policy.act([0.5, 0.5]), offline.policy.act([0.5, 0.5]))


@pytest.mark.parametrize("name", ["td3", "sac", "proto", "proto-td3", "awac"])
@pytest.mark.slow
def test_acting_teaches_the_action_that_pays_best(name, tmp_path):
    # Rewards are not scaled without logs, and these advantages are far below AWAC's usual temperature.
    own = {"temperature": 0.1} if name == "awac" else {}
    trial = online(small(name, gamma=0, warmup_steps=200, anchor_tau=0.05, **own), tmp_path, steps=2000)
    unseen = logs(seed=1)["observations"]
    best = tasks.best_action(unseen)
    assert np.square(trial.policy.act(unseen) - best).mean() < 0.2 * np.square(best).mean()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_runs_make_exactly_their_steps_and_split_like_whole_ones(mode, tmp_path):
    def vector():
        return SyncVectorEnv([Tracking] * 3, autoreset_mode=mode)

    whole = online("td3", tmp_path / "whole", envs=3, steps=31)
    for steps in (14, 15, 22, 31):
        split = online("td3", tmp_path / "split", vector, steps=steps)
    assert (split.steps, saved(split).state["critics/learner/count"]) == (31, 21)
    assert everything(split) == everything(whole)
    assert split.mean_return == whole.mean_return


@pytest.mark.parametrize(("ratio", "updates"), [(0.1, 2), (0.25, 5), (1, 20), (2.5, 50)])
@pytest.mark.slow
def test_any_ratio_of_updates_to_steps(ratio, updates, tmp_path):
    state = saved(online("td3", tmp_path, settings={"updates_per_step": ratio})).state
    assert (state["critics/learner/count"], state["actor/count"]) == (updates, updates // 2)


@pytest.mark.slow
def test_proto_steps_its_actor_once_for_each_step_whatever_the_ratio(tmp_path):
    state = saved(online("proto", tmp_path, settings={"updates_per_step": 3})).state
    assert (state["critics/learner/count"], state["actor/count"]) == (60, 20)


def test_warm_up_is_uniform_and_the_buffer_holds_what_happened(tmp_path):
    trial = online(small("td3"), tmp_path, steps=1000)
    observations, actions, rewards = buffered(trial)
    assert trial.settings["warmup_steps"] == 1000
    assert saved(trial).state["critics/learner/count"] == 0
    np.testing.assert_allclose(np.histogram(actions, 4, (-1, 1))[0], 500, atol=70)
    assert_close(rewards, -np.square(actions - tasks.best_action(observations)).sum(axis=1))
    assert saved(trial).buffer["rows"][:, 7].all()  # Time-outs continue.


class Plant(Tracking):
    """Its actions have the ranges 20 to 80 and 0 to 1."""

    action_space = gym.spaces.Box(np.float32([20, 0]), np.float32([80, 1]))

    def __init__(self, seen):
        self.seen = seen

    def reward(self, action):
        self.seen.append((self.state, action))
        return 0.0


@pytest.mark.parametrize("noise", [0, 0.1])
def test_fine_tuning_starts_with_the_offline_policy_and_noise_that_suits_each_range(noise, tmp_path):
    arrays, made = logs(), []
    arrays["actions"] = arrays["actions"] * [30, 0.5] + [50, 0.5]
    offline = tasks.train("td3bc", tmp_path / "offline", arrays)

    def plant():
        made.append(Plant([]))
        return made[-1]

    frozen = ONLINE | {"exploration_noise": noise, "warmup_steps": 500}
    finetune(offline, tmp_path / "tuned", plant, steps=500, data=arrays, settings=frozen)
    observations, actions = map(np.array, zip(*max((env.seen for env in made), key=len), strict=True))
    errors = (actions - offline.policy.act(observations)) / [30, 0.5]
    assert len(errors) == 500
    np.testing.assert_allclose(np.sqrt(np.square(errors).mean(axis=0)), noise, rtol=0.12, atol=1e-6)


class Failing(Tracking):
    """Fails at its 50th step. Evaluation, of one episode, never gets that far."""

    def __init__(self, fault):
        self.fault, self.steps = fault, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps != 50:
            return observation, reward, *rest
        if self.fault == "interrupted":
            raise KeyboardInterrupt
        if self.fault == "raises":
            raise ConnectionError("the valve is stuck")
        return (
            (observation * np.nan, reward, *rest)
            if self.fault == "observation"
            else (observation, np.inf, *rest)
        )


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("raises", "ConnectionError: the valve is stuck"),
        ("observation", "'observation'"),
        ("reward", "'reward'"),
    ],
)
def test_a_failing_environment_stops_the_run_with_its_cause_and_loses_nothing(fault, said, tmp_path):
    with pytest.raises(offrl.RunError, match=f"(?s){said}.*saved at step 49"):
        online("td3", tmp_path / "run", lambda: Failing(fault), steps=80, eval_episodes=1)
    resumed, unbroken = (
        online("td3", tmp_path / run, steps=80, eval_episodes=1) for run in ("run", "unbroken")
    )
    assert resumed.resumed_from == 49
    assert everything(resumed) == everything(unbroken)


def test_an_interrupt_that_comes_through_the_environment_saves_too(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        online("td3", tmp_path, lambda: Failing("interrupted"), steps=80, eval_episodes=1)
    assert online("td3", tmp_path, steps=80, eval_episodes=1).resumed_from == 49


def test_a_diverged_online_run_keeps_its_last_good_checkpoint(tmp_path):
    with pytest.raises(offrl.RunError, match=r"diverged.*step 10 is kept"):
        online("td3", tmp_path, settings={"critic_lr": 1e30}, checkpoint_every=10)


def test_logs_never_go_unused_without_a_word(tmp_path, caplog):
    offline = tasks.train("td3bc", tmp_path / "offline")
    finetune(offline, tmp_path / "kept")
    assert "All 1,000 logged transitions stay in use" in caplog.text
    finetune(offline, tmp_path / "one", settings=ONLINE | {"offline_fraction": 0, "replay_seed": 1000})
    assert "holds 16 of the 1,000 logged transitions, until new ones overwrite them" in caplog.text


def test_the_buffer_starts_with_different_logged_rows(tmp_path):
    settings = ONLINE | {"replay_seed": 15, "warmup_steps": 1}
    tuned = finetune(
        tasks.train("td3bc", tmp_path / "offline"), tmp_path / "tuned", steps=1, settings=settings
    )
    seeded = {tuple(action) for action in buffered(tuned)[1][:15]}
    assert len(seeded) == 15
    assert seeded <= {tuple(action) for action in logs()["actions"]}


def test_a_buffer_too_large_for_memory_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(offrl.InputError, match="would not fit in memory"):
        online("td3", tmp_path / "run", steps=2 * 10**9, settings={"replay_capacity": 2 * 10**9})
    assert not (tmp_path / "run").exists()


def test_dictionary_observations_are_learnt_from_online(tmp_path):
    space = gym.spaces.Dict({"x": Tracking.observation_space, "side": gym.spaces.Discrete(2, start=5)})

    def env():
        return gym.wrappers.TransformObservation(
            Tracking(), lambda s: {"x": s, "side": 5 + int(s[0] > 0)}, space
        )

    rows = saved(online("td3", tmp_path, env, envs=2)).buffer["rows"]
    np.testing.assert_array_equal(rows[:, 2:4], np.stack([rows[:, 0] <= 0, rows[:, 0] > 0], axis=1))


@pytest.mark.parametrize(
    ("agent", "env", "said"),
    [
        ("bc", Tracking, "bc needs logs"),
        ("sac", "CartPole-v1", "discrete"),
        ("sac", None, "nothing to learn"),
    ],
)
def test_what_cannot_learn_online_says_why(agent, env, said, tmp_path):
    with pytest.raises(offrl.InputError, match=said):
        offrl.train(agent, env=env, steps=10, out=tmp_path)
