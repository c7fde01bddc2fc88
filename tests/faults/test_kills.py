"""Real processes that are killed or interrupted, and then resumed."""

import random
import signal
import time
from pathlib import Path

import pytest

from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.cli.commands import MAIN, SMALL, as_json, offrl, started
from tests.environments import TRACKING
from tests.faults.disk import contents, open_every_archive

TRAIN = f"train td3bc logs.npz {SMALL} --set schedule_steps=1000"
ENDLESS = f"{TRAIN} --steps 100000000 --out run"
TRIAL = Path("run/td3bc-seed0")


def wait_for(path, process):
    deadline = time.monotonic() + 300
    while not (path.exists() and path.stat().st_size):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_resumes_as_if_unbroken(stopped_at):
    (trial,) = as_json(f"{TRAIN} --steps {stopped_at + 50} --out run")["trials"]
    as_json(f"{TRAIN} --steps {stopped_at + 50} --out unbroken")
    resumed, unbroken = (
        Checkpoint.load(Path(run, TRIAL.name, "checkpoint.safetensors")) for run in ("run", "unbroken")
    )
    assert trial["resumed_from"] == stopped_at > 0
    assert tasks.bits(resumed) == tasks.bits(unbroken)


def test_live_run_refuses_a_second_writer_and_once_killed_resumes_to_the_same_bits():
    with started(MAIN, *f"{ENDLESS} --checkpoint-every 7".split()) as process:
        wait_for(TRIAL / "policy.safetensors", process)
        for flag in ("", "--force"):
            second = offrl(f"{TRAIN} --steps 5 --out run {flag}")
            assert second.exit_code == 2
            assert "Another process" in second.stderr
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert_resumes_as_if_unbroken(Checkpoint.load(TRIAL / "checkpoint.safetensors").step)


def test_ctrl_c_saves_and_exits_with_130():
    with started(MAIN, *f"{ENDLESS} --checkpoint-every 100000000".split()) as process:
        wait_for(TRIAL / "metrics.jsonl", process)
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    step = Checkpoint.load(TRIAL / "checkpoint.safetensors").step
    assert process.returncode == 130
    assert f"saved at step {step:,}" in stderr
    assert "Traceback" not in stderr
    assert_resumes_as_if_unbroken(step)


def test_killed_online_run_resumes_with_its_buffer_to_the_same_bits():
    online = f"train td3 --env {TRACKING} {SMALL} --set schedule_steps=100 --set warmup_steps=10"
    online += " --set replay_capacity=16"
    path = Path("td3-seed0/checkpoint.safetensors")
    with started(MAIN, *f"{online} --steps 100000000 --out run --checkpoint-every 13".split()) as process:
        wait_for("run" / path.with_name("policy.safetensors"), process)
    stopped_at = Checkpoint.load("run" / path).step
    trials = [
        as_json(f"{online} --steps {stopped_at + 20} --out {run}")["trials"][0] for run in ("run", "whole")
    ]
    assert [trial["resumed_from"] for trial in trials] == [stopped_at, 0]
    resumed, unbroken = (Checkpoint.load(run / path) for run in ("run", "whole"))
    assert tasks.bits(resumed) == tasks.bits(unbroken)
    assert resumed.buffer["rows"].tobytes() == unbroken.buffer["rows"].tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "workers"),
    [
        ("train td3bc logs.npz", 1),
        ("train td3 --set warmup_steps=10 --set replay_capacity=16", 1),
        ("train bc logs.npz --sweep actor_lr=0.001,0.002,0.003", 2),
    ],
    ids=["offline", "online", "sweep"],
)
def test_run_that_is_killed_again_and_again_ends_with_the_files_of_an_unbroken_one(command, workers):
    def written():
        return {path: path.stat().st_mtime_ns for path in Path("run").glob("*/policy.safetensors")}

    command += f" {SMALL} --env {TRACKING} --steps 1500 --eval-every 30 --eval-episodes 1"
    rng = random.Random(command)
    for kill in range(5):
        before = written()
        # With so many checkpoints, most kills land in the middle of one.
        with started(
            MAIN, *f"{command} --out run --workers {workers} --checkpoint-every 4".split()
        ) as process:
            wait_for(Path("run/run.json"), process)
            while kill and written() == before:  # The first comes as the trials are being set up.
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.1))
            process.kill()
            process.communicate(timeout=60)  # Workers share its standard error, so this waits for them too.
        assert process.returncode == -signal.SIGKILL
        open_every_archive("run")
    trials = as_json(f"{command} --out run --workers {workers}")["trials"]
    as_json(f"{command} --out unbroken --workers 1")
    assert 0 < max(trial["resumed_from"] for trial in trials) < 1500
    assert contents("run") == contents("unbroken")
