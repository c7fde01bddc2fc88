"""Training on logs that are read in windows."""

import h5py
import numpy as np
import pytest

import offrl
from offrl.data.large import scanning
from tests import tasks
from tests.environments import Tracking
from tests.tasks import bits, saved, small


@pytest.fixture
def logs(monkeypatch, tmp_path):
    monkeypatch.setattr(scanning, "MEGABYTE", 1000)
    monkeypatch.setattr(scanning, "WINDOW", 12)
    monkeypatch.chdir(tmp_path)
    with h5py.File("logs.h5", "w") as file:
        file.update(tasks.logs())
    return offrl.load("logs.h5", window=12)


@pytest.mark.parametrize("name", tasks.slow_but(["tilt"], ["tilt", "calql"]))
def test_a_run_resumes_to_the_same_bits_within_a_window_and_between_two(name, logs):
    agent = small(name, schedule_steps=100, episode_share=0.5)
    unbroken = tasks.train(agent, "whole", logs, steps=100)
    for steps in (25, 60, 100):
        resumed = tasks.train(agent, "parts", offrl.load("logs.h5", window=12), steps=steps)
    assert resumed.resumed_from == 60
    assert bits(saved(resumed)) == bits(saved(unbroken))
    with pytest.raises(offrl.InputError, match="fingerprint was windows-"):
        tasks.train(agent, "parts", "logs.h5", steps=120)


def test_it_draws_every_row_and_learns_what_it_would_in_memory(logs):
    session = offrl.start(small("td3bc", alpha=20, reward_scaling="raw"), logs, steps=600)
    drawn = np.concatenate([session.batch(step).reward for step in range(200)])
    assert len(logs) < tasks.ROWS / 3
    assert len(np.setdiff1d(tasks.logs()["rewards"], drawn)) < 5
    session.advance(600)
    seen = tasks.logs()["observations"]
    assert np.abs(session.policy().act(seen) - tasks.best_action(seen)).mean() < 0.15


@pytest.mark.slow
def test_workers_read_the_windows_from_the_files_and_fine_tuning_finds_the_sample(logs):
    options = {"steps": 40, "seeds": 2, "progress": False}
    apart, here = (offrl.train(small("td3bc"), logs, out=f"run-{n}", workers=n, **options) for n in (2, 1))
    assert [bits(saved(each)) for each in apart.trials] == [bits(saved(each)) for each in here.trials]
    tuned = offrl.finetune(here.trials[0].policy_path.parent, Tracking, steps=10, out="tuned", progress=False)
    assert saved(tuned.trials[0]).recipe.fingerprint == logs.fingerprint
