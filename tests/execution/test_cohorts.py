"""One vectorised program against separate runs, and bfloat16, on whichever device JAX has."""

from unittest import mock

import gymnasium as gym
import jax
import numpy as np
import pytest

import offrl
from offrl.errors import RunError
from offrl.experiments.execution import placing
from offrl.training import cohort, online
from tests import tasks
from tests.execution.mischief import Target, experiment

CASES = {
    "td3bc": (tasks.logs, {"alpha": [0.5, 2.5], "reward_scale": [1, 3]}),
    "iql": (tasks.logs, {"beta": [1, 3]}),
    "rainbow": (tasks.choices, {"lr": [1e-3, 3e-3]}),
}


@pytest.fixture
def sizes():
    """Of the cohorts that are made."""
    with mock.patch("offrl.experiments.execution.attempts.Cohort", wraps=cohort.Cohort) as made:
        yield lambda: [len(call.args[0]) for call in made.call_args_list]


@pytest.mark.parametrize("name", tasks.slow_but(["td3bc"], CASES))
def test_a_cohort_learns_what_separate_runs_do(name, tmp_path, sizes):
    logs, sweep = CASES[name]

    def train(out, **options):
        agent = tasks.small(name, schedule_steps=15)
        return offrl.train(agent, logs(), seeds=2, sweep=sweep, out=tmp_path / out, progress=False, **options)

    apart = train("apart", steps=15, workers=1, vectorise=False).trials
    train("together", steps=7, vectorise=True)
    together = train("together", steps=15, vectorise=True).trials
    assert sizes() == [4] * (len(apart) // 2)  # Each scaling of the logs has a cohort, which ran twice.
    tolerance = 1e-4 if jax.default_backend() == "cpu" else 2e-2
    for ours, theirs in zip(together, apart, strict=True):
        assert (ours.label, ours.seed, ours.resumed_from) == (theirs.label, theirs.seed, 7)
        expected = tasks.saved(theirs).state
        for key, array in tasks.saved(ours).state.items():
            np.testing.assert_allclose(array, expected[key], atol=tolerance, rtol=tolerance, err_msg=key)
    states = [tasks.saved(each).state for each in together]
    assert len({b"".join(state[key].tobytes() for key in sorted(state)) for state in states}) == len(together)


def test_a_lane_that_diverges_or_stops_improving_leaves_the_others_going(tmp_path, sizes):
    with pytest.raises(RunError, match=r"actor_lr=1e30-seed0: bc diverged"):
        experiment(tmp_path, seeds=1, vectorise=True, patience=1, sweep={"actor_lr": [1e30, 0, 1e-3]})
    assert sizes() == [3]
    steps = [offrl.load_policy(tmp_path / f"bc-actor_lr={rate}-seed0").about["steps"] for rate in (0, 0.001)]
    assert steps == [40, 60]


ONLINE = {
    "td3": ("Pendulum-v1", {}),
    "rainbow": ("CartPole-v1", {"updates_per_step": 0.25}),
    "calql": ("Pendulum-v1", {}),
}


@pytest.fixture
def lanes():
    """The numbers of online trials that have shared a program."""
    with mock.patch.object(online, "Lanes", wraps=online.Lanes) as made:
        yield lambda: [len(call.args[1]) for call in made.call_args_list]


@pytest.mark.parametrize("name", tasks.slow_but(["td3"], ONLINE))
def test_online_seeds_in_one_program_learn_and_resume_as_separate_runs_do(name, tmp_path, lanes):
    env, settings = ONLINE[name]
    agent = tasks.small(name, schedule_steps=40, warmup_steps=10, **settings)

    def train(out, steps, **options):
        short = lambda: gym.make(env, max_episode_steps=12)  # noqa: E731
        options |= {"seeds": 3, "eval_episodes": 1, "progress": False}
        run = offrl.train(agent, env=short, steps=steps, out=tmp_path / out, **options)
        return [tasks.saved(each) for each in run.trials]

    together = train("together", 40, vectorise=True)
    train("resumed", 23, vectorise=True)
    resumed = train("resumed", 40, vectorise=True)
    assert lanes() == [3] * 3  # The buffers are stacked once for each call.
    apart = train("apart", 40, workers=1, vectorise=False)
    on_cpu = jax.default_backend() == "cpu"
    for ours, again, theirs in zip(together, resumed, apart, strict=True):
        for key, array in (ours.state | ours.buffer).items():
            for other, error in (again, 0 if on_cpu else 2e-2), (theirs, 1e-3 if on_cpu else 2e-2):
                expected = (other.state | other.buffer)[key]
                np.testing.assert_allclose(array, expected, atol=error, rtol=error, err_msg=key)


def test_an_online_lane_that_fails_or_is_stopped_acts_no_more_and_leaves_the_others_going(tmp_path, lanes):
    made = []

    class Counted(gym.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 31 and self is [each for each in made if each.steps >= 30][1]:
                raise OSError("unplugged")
            return super().step(action)

    def env():
        made.append(Counted(gym.make("Pendulum-v1", max_episode_steps=2)))
        return made[-1]

    with pytest.raises(RunError, match=r"td3-seed2: .*unplugged\nThe run is saved at step 30"):
        offrl.train(
            tasks.small("td3", schedule_steps=40, warmup_steps=10),
            env=env,
            callbacks=[lambda session, row: session.start.recipe.seed == 0],
            **{"steps": 40, "eval_every": 20, "eval_episodes": 1, "seeds": 3},
            **{"vectorise": True, "out": tmp_path, "progress": False},
        )
    assert [offrl.load_policy(tmp_path / f"td3-seed{seed}").about["steps"] for seed in range(3)] == [
        20,
        40,
        30,
    ]
    assert [each.steps for each in made[-3:]] == [20, 40, 31]
    assert lanes() == [3, 2, 1]


def test_online_trials_whose_buffers_are_large_take_turns(tmp_path, lanes, monkeypatch):
    monkeypatch.setattr(placing, "BUFFERS", 5000)  # A buffer of 40 rows takes 2,080 bytes.
    agent, options = tasks.small("td3", warmup_steps=10), {"eval_episodes": 1, "progress": False}
    offrl.train(agent, env="Pendulum-v1", steps=40, seeds=3, vectorise=True, out=tmp_path, **options)
    assert lanes() == [2, 1]


def test_workers_limits_the_size_of_a_cohort(tmp_path, sizes):
    experiment(tmp_path, seeds=6, vectorise=True, workers=3, steps=1)
    assert sizes() == [3, 3]


def test_bfloat16_rounds_the_products_and_nothing_that_is_kept(tmp_path):
    exact, rounded = (
        tasks.train(
            "bc",
            tmp_path / precision,
            tasks.logs() | {"actions": tasks.best_action(tasks.logs()["observations"])},
            steps=300,
            precision=precision,
            env=Target,
        )
        for precision in ("float32", "bfloat16")
    )
    weights = [tasks.saved(trial).state["actor/network/body/layers/1/weight"] for trial in (exact, rounded)]
    assert not np.array_equal(*weights)
    assert weights[1].dtype == np.float32
    assert (weights[1] != weights[1].astype(jax.numpy.bfloat16)).mean() > 0.99
    assert -0.01 < rounded.mean_return <= 0
