"""What only a real process shows: signals, locks, imports and file descriptors."""

import json
import signal
import time
from pathlib import Path

import pytest

from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.cli.commands import MAIN, SMALL, as_json, offrl, python, started
from tests.data.logs import write_hdf5
from tests.environments import TRACKING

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


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("--help", "Usage"),
        ("train --help", "--steps"),
        ("inspect logs.npz", "transitions"),
        ("evaluate run --env MountainCarContinuous-v0 --episodes 1", "mean return"),
        ("export run --out p.onnx", "Wrote"),
    ],
)
def test_command_needs_no_jax(command, said):
    tasks.train("bc", "run", tasks.logs(actions=lambda s: s[:, :1]))
    assert said in python(MAIN, *command.split(), without=["jax"]).stdout


def test_offline_training_needs_no_environment_or_table_library_and_caches_its_program(monkeypatch, tmp_path):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_hdf5("logs.h5", tasks.logs())
    command = f"train iql logs.h5 {SMALL} --steps 5 --out run --json"
    result = python(MAIN, *command.split(), without=["gymnasium", "pyarrow", "pandas", "minari"])
    assert json.loads(result.stdout)["trials"][0]["steps"] == 5
    assert any(path.is_file() for path in (tmp_path / "cache" / "offrl").rglob("*"))


def test_environment_that_prints_cannot_spoil_the_json():
    tasks.train("bc", "run")
    result = python(MAIN, "evaluate", "run", "--env", "tests.cli.own_code:Chatty-v0", "--json")
    assert json.loads(result.stdout) == as_json(f"evaluate run --env {TRACKING}")
    assert "from C" in result.stderr
    assert "from Python" in result.stderr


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
def test_finetune_takes_several_moved_files_and_reports_against_the_start():
    as_json(f"collect {TRACKING} --steps 500 --out first")
    as_json(f"train td3bc first logs.npz {SMALL} --steps 5 --out run")
    Path("first").rename("moved")
    finetune = f"finetune run --env {TRACKING} --steps 20 --out tuned"
    assert offrl(finetune).exit_code == 2
    (trial,) = as_json(f"{finetune} --data moved logs.npz")["trials"]
    assert trial["start_return"] == as_json(f"evaluate run --env {TRACKING}")["mean_return"]
    assert trial["mean_return"] == as_json(f"evaluate tuned --env {TRACKING}")["mean_return"]


def test_a_usage_error_is_one_json_object_too():
    with started(MAIN, "train", "--json") as process:
        stdout, _ = process.communicate(timeout=60)
    assert (process.returncode, list(json.loads(stdout))) == (2, ["error"])
