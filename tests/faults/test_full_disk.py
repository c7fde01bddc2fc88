"""The command line, where the system itself refuses to write."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tasks
from tests.cli.commands import MAIN, ROOT, SMALL, as_json, started
from tests.environments import TRACKING
from tests.faults.disk import contents

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and Linux's limits")

TRAIN = f"train bc logs.npz {SMALL} --out out/run --steps"
COMMANDS = {  # What makes the old files, and what then tries to replace them.
    "train": (f"{TRAIN} 5", f"{TRAIN} 10"),
    "collect": [f"collect {TRACKING} --out out/logs --force --steps {steps}" for steps in (5, 500)],
    "minari": ["convert logs.npz --out out/logs --format minari --force"] * 2,
    "d4rl": ["convert logs.npz --out out/logs.h5 --format d4rl --force"] * 2,
    "parquet": ["convert logs.npz --out out/logs.parquet --format parquet --force"] * 2,
}
ON_A_FULL_DISK = """
mv out old && mkdir out && mount -t tmpfs -o size=2m tmpfs out && cp -r old/. out || exit 99
cat /dev/zero > out/ballast 2> /dev/null
"$@"
status=$?
rm out/ballast && cp -r out after && exit $status
"""


def finished(setup, command):
    with started(f"import os, resource; {setup}; {MAIN}", *command.split()) as process:
        stdout, stderr = process.communicate(timeout=300)
    assert "Traceback" not in stderr
    assert "Exception ignored" not in stderr
    return process.returncode, stdout, stderr


def full(descriptor):
    return f"os.dup2(os.open('/dev/full', os.O_WRONLY), {descriptor})"


@pytest.mark.parametrize("name", tasks.slow_but(["minari"], COMMANDS))
def test_limit_on_the_size_of_files(name, monkeypatch):
    first, second = COMMANDS[name]
    as_json(first)
    before = contents("out")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "cache")  # It is empty, so it hits the limit too.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would keep a cut .pyc, and fail on it later.
    status, stdout, stderr = finished("resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))", second)
    assert (status, stdout) == (1, "")
    assert "Error: Cannot write" in stderr
    assert "File too large" in stderr
    after = contents("out")
    for files in (before, after):  # Rows may run ahead of the checkpoint.
        files.pop("run/bc-seed0/metrics.jsonl", None)
    assert after == before
    if name == "train":  # What is left in the cache must do no harm.
        assert finished("pass", second)[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_disk_with_no_space(name):
    first, second = COMMANDS[name]
    as_json(first)
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", ON_A_FULL_DISK, "sh", sys.executable, "-c", MAIN, *second.split()],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    if result.returncode == 99 or not Path("old").exists():
        pytest.skip(f"cannot mount a small disk here: {result.stderr}")
    assert result.returncode == 1
    assert "No space left on device. Mend that" in result.stderr
    assert "Traceback" not in result.stderr
    assert contents("after") == contents("old")


@pytest.mark.parametrize(
    "command", tasks.slow_but(["inspect logs.npz"], ["inspect logs.npz", "inspect none --json", "--help"])
)
def test_full_standard_output_is_an_error(command):
    status, _, stderr = finished(full(1), command)
    assert status == 1
    assert "No space left on device. Mend that" in stderr


@pytest.mark.parametrize(
    "command",
    [f"collect {TRACKING} --out logs --steps 5", pytest.param(f"{TRAIN} 5", marks=pytest.mark.slow)],
    ids=["collect", "train"],
)
def test_full_standard_error_stops_nothing(command):
    status, stdout, _ = finished(full(2), f"{command} --json")
    assert (status, stdout[:1]) == (0, "{")


@pytest.mark.slow
def test_compile_cache_that_cannot_be_made_stops_nothing(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "logs.npz")
    assert finished("pass", f"{TRAIN} 5")[0] == 0
