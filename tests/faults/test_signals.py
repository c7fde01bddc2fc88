import json
import signal
import time

import numpy as np
import pytest

from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.cli.commands import MAIN, SMALL, started

IN_A_CALLBACK = """
import gc, signal, time, offrl
def inspect(*arguments, **options):
    gc.callbacks.append(lambda *_: gc.callbacks.pop() and signal.raise_signal({}))
    gc.collect()
    while True:
        time.sleep(0.01)
offrl.inspect = inspect
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_falls_in_the_garbage_collector_still_stops_the_command(number):
    with started("pass" + IN_A_CALLBACK.format(number.value) + MAIN, "inspect", "logs", "--json") as process:
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, json.loads(stdout), stderr) == (130, {"error": "Interrupted."}, "")


def test_ctrl_c_while_python_exits_prints_no_traceback(tmp_path):
    np.savez(tmp_path / "logs.npz", **tasks.logs())
    late = "import atexit, signal; atexit.register(signal.raise_signal, signal.SIGINT); "
    with started(late + MAIN, "inspect", tmp_path / "logs.npz", "--json") as process:
        stdout, stderr = process.communicate(timeout=60)
    assert json.loads(stdout)["transitions"] == len(tasks.logs()["rewards"])
    assert (process.returncode, "KeyboardInterrupt" in stderr) == (-signal.SIGINT, False)


def test_sigterm_saves_and_stops_even_if_it_comes_twice(tmp_path):
    np.savez(tmp_path / "logs.npz", **tasks.logs())
    endless = "--steps 100000000 --checkpoint-every 90000000"
    command = f"train bc {tmp_path}/logs.npz {SMALL} {endless} --out {tmp_path}/run"
    metrics = tmp_path / "run/bc-seed0/metrics.jsonl"
    with started(MAIN, *command.split()) as process:
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.05)
        for _ in range(2):
            process.terminate()
            time.sleep(0.002)
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == 130, stderr
    assert Checkpoint.load(metrics.with_name("checkpoint.safetensors")).step >= 1000
