import os
import signal
import threading
import time
from functools import partial

import gymnasium as gym
import jax.numpy as jnp
import pytest

import offrl
from offrl.errors import InputError, RunError
from offrl.machine import usable_cores
from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.cli.commands import started
from tests.execution.mischief import Target, experiment, results


def test_a_killed_worker_costs_only_its_own_trial_and_the_rest_is_done_later(tmp_path, unbroken, monkeypatch):
    # The workers have never heard of this id.
    spec = gym.envs.registration.EnvSpec("Own-v0", partial(Target, tmp_path, fatal_visit=2))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setenv("PJRT_NPROC", "2")
    (tmp_path / "sitecustomize.py").write_text("print('Some sites greet you', end='', flush=True)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RunError, match=r"bc-seed\d: Its process ended with status -9") as failure:
        experiment(tmp_path / "run", spec.id)
    assert str(failure.value).count("bc finished") == 2
    workers = {path.stem: path.read_text() for path in tmp_path.glob("*.pid")}
    assert set(workers.values()) == {"1"}
    assert str(os.getpid()) not in workers

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("run/*/checkpoint.safetensors")}
    run = experiment(tmp_path / "run", spec.id, workers=1)
    assert sorted(trial.resumed_from for trial in run.trials) == [20, 60, 60]
    assert sum(path.stat().st_mtime_ns != before for path, before in written.items()) == 1
    assert results(run) == unbroken


ENDLESS = """
import sys
from functools import partial
from tests.execution.mischief import Target, experiment
experiment(sys.argv[1] + "/run", partial(Target, sys.argv[1]), workers=2, steps=10**9, checkpoint_every=10**9)
"""


@pytest.mark.parametrize("how", tasks.slow_but([signal.SIGINT], [signal.SIGINT, signal.SIGKILL]))
def test_no_worker_outlives_its_run_and_ctrl_c_saves_them_first(tmp_path, how):
    with started(ENDLESS, str(tmp_path)) as process:
        while len(list(tmp_path.glob("*.pid"))) < 2:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        process.send_signal(how)
        process.communicate(timeout=60)  # The workers share its standard error, so this waits for them too.
    steps = [Checkpoint.load(path).step for path in sorted(tmp_path.glob("run/*/checkpoint.safetensors"))]
    assert [step > 0 for step in steps] == [how == signal.SIGINT] * 2 + [False]


def test_a_fault_in_one_agent_leaves_the_others_to_finish(tmp_path):
    class Faulty(offrl.BC):
        def update(self, state, batch, key, clock):
            return jnp.misspelt

    with pytest.raises(RunError, match=r"(?s)Faulty-seed0: Traceback.*misspelt.*bc finished"):
        offrl.train([Faulty(), tasks.small("bc")], tasks.logs(), steps=20, out=tmp_path, workers=1)
    assert offrl.load_policy(tmp_path / "bc-seed0").about["steps"] == 20


def test_an_environment_that_cannot_be_sent_names_the_cure(tmp_path):
    lock = threading.Lock()
    with pytest.raises(InputError, match="--workers 1"):
        experiment(tmp_path, lambda: lock and Target(), workers=2)


def test_there_are_no_more_workers_than_allowed_threads(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("PJRT_NPROC", "3")
    assert usable_cores() == 3
    monkeypatch.delenv("PJRT_NPROC")
    assert usable_cores() == 8
