import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces

import offrl
from tests import tasks
from tests.environments import Scripted, Tracking


def collect(env, out, policy="random", **options):
    offrl.collect(env, policy, out=out, progress=False, **options)
    return minari.MinariDataset(out / "data")


def test_minari_opens_it_by_id_and_recovers_the_environment(tmp_path, monkeypatch):
    collect("Pendulum-v1", tmp_path / "swing-v0", steps=450)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset = minari.load_dataset("swing-v0")
    assert [len(episode) for episode in dataset] == [200, 200, 50]
    assert all(episode.truncations[-1] and not episode.terminations.any() for episode in dataset)
    env = dataset.recover_environment()
    assert (dataset.observation_space, dataset.action_space) == (env.observation_space, env.action_space)
    for episode in dataset:
        cosine, sine, speed = episode.observations[:-1].T
        cost = np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * episode.actions[:, 0] ** 2
        np.testing.assert_allclose(episode.rewards, -cost, atol=1e-4)


def test_a_vector_environment_that_resets_itself_gives_whole_episodes(tmp_path):
    dataset = collect(
        lambda: gym.make_vec("CartPole-v1", 3, "vector_entry_point"), tmp_path / "poles", steps=500
    )
    assert dataset.total_steps == 500
    assert sum(episode.terminations[-1] for episode in dataset) >= dataset.total_episodes - 3 > 10
    for episode in dataset:
        assert np.abs(episode.observations[0]).max() <= 0.05
        assert (episode.rewards == 1).all()
        position, speed = episode.observations[:, :2].T
        np.testing.assert_allclose(np.diff(position), 0.02 * speed[:-1], atol=1e-6)


def test_nested_spaces_survive(tmp_path):
    space = spaces.Dict(
        pair=spaces.Tuple((spaces.Discrete(3, start=-1), spaces.MultiBinary(2))),
        dials=spaces.MultiDiscrete([2, 5]),
        picture=spaces.Box(0, 255, (32, 32), np.uint8),
        seed=0,
    )

    def env():
        return gym.wrappers.TransformObservation(Tracking(), lambda _: space.sample(), space)

    dataset = collect(env, tmp_path / "nested", steps=7)
    assert dataset.observation_space == space
    assert dataset[0].observations["picture"].shape == (6, 32, 32)


@pytest.mark.parametrize("sample", [False, True])
def test_a_policy_acts_greedily_unless_asked_to_sample(sample, tmp_path):
    trial = tasks.train("iql", tmp_path / "run")
    episode = collect(Tracking, tmp_path / "logs", tmp_path / "run", steps=5, sample=sample)[0]
    assert np.allclose(episode.actions, trial.policy.act(episode.observations[:-1]), atol=1e-6) != sample


def test_a_seed_fixes_the_dataset_and_only_force_replaces_one(tmp_path):
    def fingerprint(**options):
        return offrl.collect(Tracking, steps=20, out=tmp_path / "logs", progress=False, **options).fingerprint

    first = fingerprint()
    with pytest.raises(offrl.InputError, match="--force"):
        fingerprint()
    assert fingerprint(force=True) == first != fingerprint(force=True, seed=1)
    with pytest.raises(offrl.InputError, match="is no Minari dataset"):
        offrl.collect(Tracking, steps=20, out=tmp_path, force=True)


def test_steps_before_a_failure_are_kept(tmp_path):
    with pytest.raises(offrl.RunError, match="NaN"):
        collect(lambda: Scripted(1, 2, np.nan), tmp_path / "logs", steps=100)
    assert offrl.load(tmp_path / "logs").returns.tolist() == [1, 2]
    with pytest.raises(offrl.RunError, match="NaN"):
        collect(lambda: Scripted(3, np.nan), tmp_path / "logs", steps=100, force=True)
    assert [offrl.load(path).returns.tolist() for path in sorted(tmp_path.iterdir())] == [[1, 2], [3]]
