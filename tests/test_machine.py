import os
import threading
import time

import pytest

from offrl import interrupts, machine
from offrl.data import load
from tests.data.logs import steps

VERSION_2 = {"slurm/memory.max": "5000", "slurm/job/memory.max": "max", "slurm/cpu.max": "150000 100000"}
VERSION_1 = {
    "memory/slurm/job/memory.limit_in_bytes": "5000",
    "memory/memory.limit_in_bytes": str(2**63 - 4096),
    "cpu,cpuacct/slurm/cpu.cfs_quota_us": "200000",
    "cpu,cpuacct/slurm/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}
CONTAINER = {"memory.max": "5000", "cpu.max": "200000 100000"}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job", VERSION_2),
        ("4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n0::/", VERSION_1),
        ("0::/a/group/that/is/not/mounted", CONTAINER),
    ],
)
def test_the_tightest_limit_of_any_control_group_holds(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.machine_memory(), machine.machine_cores()) == (5000, 2)


def test_logs_load_on_a_system_without_unixs_calls(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "sysconf")
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "none")
    assert len(load(steps())) == 9


def test_a_failure_reaches_the_threads_of_a_neighbours_threads(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    started, finished = threading.Event(), []

    def long_work():
        started.set()
        for _ in range(2000):
            interrupts.heed()
            time.sleep(0.01)
        finished.append(True)

    with pytest.raises(ZeroDivisionError):
        machine.side_by_side([lambda: machine.side_by_side([long_work]), lambda: started.wait(20) / 0])
    assert not finished
