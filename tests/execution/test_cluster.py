"""Real Ray clusters. Each is started under `kept_local`, and so connects to nothing outside this machine."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import offrl
from offrl.errors import InputError
from offrl.experiments.execution.connection import kept_local
from tests import tasks
from tests.cli.commands import ROOT
from tests.execution.mischief import Target, experiment, results

ray = pytest.importorskip("ray")
pytestmark = pytest.mark.filterwarnings(r"ignore:os\.fork\(\) was called")


@pytest.fixture(scope="module")
def two_nodes():
    from ray.cluster_utils import Cluster

    with kept_local():
        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(
                    num_cpus=1,
                    node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    object_store_memory=10**8,
                )
            os.environ["RAY_ADDRESS"] = cluster.address
            yield
        finally:
            cluster.shutdown()


class OnANode(Target):
    def reset(self, **options):
        (self.visits / f"{ray.get_runtime_context().get_node_id()}.node").touch()
        return super().reset(**options)


@pytest.mark.slow
@pytest.mark.usefixtures("two_nodes")
def test_a_suites_later_logs_are_not_sent_while_trials_queue(tmp_path):
    for name in "ab":
        np.savez(tmp_path / f"{name}.npz", **tasks.logs())
    (tmp_path / "suite.toml").write_text("".join(f'[tasks.{n}]\ndata = "{n}.npz"\n' for n in "ab"))
    put, finished = ray.put, []

    def noting(logs):
        finished.append(len(list(tmp_path.rglob("policy.safetensors"))))
        return put(logs)

    with mock.patch.object(ray, "put", noting):
        options = {"seeds": 4, "steps": 2, "executor": "ray", "out": tmp_path / "run", "progress": False}
        assert len(offrl.train(tasks.small("bc"), suite=tmp_path / "suite.toml", **options).trials) == 8
    first, second = finished
    assert first == 0
    assert second >= 2


@pytest.mark.slow
@pytest.mark.usefixtures("two_nodes")
def test_two_nodes_give_the_local_results_though_a_worker_is_killed_in_mid_trial(tmp_path, unbroken):
    run = experiment(tmp_path / "run", partial(OnANode, tmp_path, fatal_visit=2), executor="ray")
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("*.node"))) == 2
    assert results(run) == unbroken
    assert not ray.is_initialized()


@pytest.mark.slow
@pytest.mark.usefixtures("two_nodes")
def test_a_node_that_cannot_see_the_run_folder_says_so(tmp_path):
    """These nodes share a disk, so the file that they look for is never made."""
    with mock.patch("offrl.experiments.execution.cluster.tempfile.NamedTemporaryFile") as marker:
        marker.return_value.__enter__.return_value.name = str(tmp_path / "absent")
        with pytest.raises(InputError, match=r"127\.0\.0\.1 cannot see the run folder .* every node mounts"):
            experiment(tmp_path, executor="ray", seeds=1)


@pytest.mark.slow
def test_a_ray_that_we_start_aims_only_at_this_machine(tmp_path):
    """It runs with no network at all, so that even a failure here would reach nothing."""
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    if not tools or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        pytest.skip("needs unshare, ip and strace, and leave to make a network namespace")
    program = "from tests.execution.mischief import experiment; experiment('run', executor='ray', seeds=2)"
    trace = 'ip link set lo up && exec strace -f --seccomp-bpf -e trace=connect,sendto -o calls "$@"'
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    subprocess.run(
        ["unshare", "-rn", "sh", "-c", trace, "sh", sys.executable, "-c", program],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(ROOT)},
        check=True,
        timeout=300,
    )
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path(tmp_path, "calls").read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"executor": "slurm"}, "local or ray"),
        ({"trial_gpus": 0.5}, "Add --executor ray"),
        ({"executor": "ray", "trial_gpus": 2}, "--trial-gpus cannot be 2"),
        ({"executor": "ray", "vectorise": True}, "Leave out --vectorise"),
        ({"workers": 0}, "--workers cannot be 0"),
    ],
)
def test_a_placement_that_makes_no_sense_is_refused(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        experiment(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
