from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from hypothesis import given, settings
from hypothesis import strategies as st

from offrl.envs import EnvError
from offrl.envs.collector import Collector
from offrl.envs.spaces import spec_of
from tests.environments import Masked


class Walk(gym.Env):
    """Observes the time, its episode's length and the sum of its actions. Even lengths terminate."""

    observation_space = gym.spaces.Box(-100, 100, (3,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.float32([0, self.np_random.integers(1, 7), 0])
        return self.state, {}

    def step(self, action):
        self.state += [1, 0, action[0]]  # In place, as some environments do.
        time, length, _ = self.state
        return self.state, float(time), time == length and length % 2 == 0, time == length, {}


def collector_of(env, position=None):
    collector = Collector(env, spec_of(Walk.observation_space, Walk.action_space, bounded=True), seed=0)
    collector.begin(position or {})
    return collector


def walk(collector, steps, seed=0):
    actions = np.random.default_rng(seed).uniform(-1, 1, (steps, collector.env.num_envs, 1))
    return [collector.step(each) for each in actions]


def vector(mode, count=3):
    return SyncVectorEnv([Walk] * count, autoreset_mode=mode)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrapped", [False, True], ids=["reset by us", "left to reset itself"])
def test_every_transition_is_one_that_happened(mode, wrapped):
    steps = walk(collector_of(VectorWrapper(vector(mode)) if wrapped else vector(mode)), 60)
    for index in range(3):
        time = 0
        for step in (step for step in steps if step.real[index]):
            before, after = (
                step.observations["observation"][index],
                step.next_observations["observation"][index],
            )
            assert before[0] == time
            np.testing.assert_allclose(after - before, [1, 0, step.actions[index, 0]], atol=1e-6)
            assert step.rewards[index] == time + 1
            assert step.ends[index] == (after[0] == after[1])
            assert step.terminals[index] == (step.ends[index] and after[1] % 2 == 0)
            time = 0 if step.ends[index] else time + 1
    idles = wrapped and mode == AutoresetMode.NEXT_STEP
    assert all(step.real.all() for step in steps) != idles
    assert sum(step.real.sum() for step in steps) > 100


def test_the_mode_changes_nothing_and_neither_do_subprocesses():
    expected = walk(collector_of(vector(AutoresetMode.DISABLED)), 30)
    for mode in AutoresetMode:
        np.testing.assert_equal(walk(collector_of(vector(mode)), 30), expected)
    env = AsyncVectorEnv([Walk] * 3, context="spawn")
    np.testing.assert_equal(walk(collector_of(env), 30), expected)
    env.close()


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.sampled_from(AutoresetMode), st.integers(1, 4), st.integers(0, 25))
def test_a_saved_position_continues_as_if_unbroken(mode, count, steps):
    unbroken = collector_of(vector(mode, count))
    walk(unbroken, steps)
    resumed = collector_of(vector(mode, count), unbroken.position())
    np.testing.assert_equal(walk(resumed, 12, seed=1), walk(unbroken, 12, seed=1))


def test_returning_to_a_position_takes_no_forbidden_action():
    def begun(position):
        limits = (partial(gym.wrappers.TimeLimit, Masked(), steps) for steps in (2, 3, 50))
        spec = spec_of(Masked.observation_space, Masked.action_space, bounded=True).with_masks()
        collector = Collector(SyncVectorEnv(list(limits)), spec, seed=0)
        return collector, collector.begin(position)

    unbroken, _ = begun({})
    for step in range(13):
        unbroken.step((unbroken.observations["mask"] * np.roll([1, 2, 3], step)).argmax(axis=1))
        assert begun(unbroken.position())[1]


def test_an_environment_that_does_not_repeat_itself_starts_a_new_episode_and_says_so(caplog):
    def shifted(offset):
        return gym.wrappers.TransformObservation(Walk(), lambda s: s + np.float32([0, 0, offset]), None)

    first = collector_of(SyncVectorEnv([partial(shifted, 0)]))
    walk(first, 9)
    second = collector_of(SyncVectorEnv([partial(shifted, 5)]), first.position())
    assert "a new one starts" in caplog.text
    assert second.observations["observation"][0, 0] == 0
    assert second.numbers[0] > first.numbers[0]


def test_a_failed_step_leaves_the_position_as_it_was():
    env = vector(AutoresetMode.DISABLED)
    collector = collector_of(env)
    walk(collector, 5)
    before = collector.position()
    env.envs[1].state[2] = np.nan
    with pytest.raises(EnvError, match="NaN or infinity in 'observation'"):
        walk(collector, 1)
    np.testing.assert_equal(collector.position(), before)
