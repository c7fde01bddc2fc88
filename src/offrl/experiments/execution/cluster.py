"""Trials as tasks on a Ray cluster. A task whose worker dies goes on elsewhere, from its checkpoint."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from offrl.data import Dataset
from offrl.errors import InputError, RunError
from offrl.experiments.execution.attempts import Outcome
from offrl.experiments.execution.connection import connected
from offrl.experiments.execution.remote import INTERRUPTED, Reply, pack, serve, threads, watching
from offrl.experiments.plan import TrialPlan
from offrl.options.runs import Placement
from offrl.runs import remove
from offrl.storage import writing

logger = logging.getLogger(__name__)

RETRIES = 3
SAVING_SECONDS = 60
_WANDB = ("WANDB_MODE", "WANDB_PROJECT", "WANDB_ENTITY", "WANDB_BASE_URL")  # Each node keeps its own key.


def execute(work: Sequence[TrialPlan], placement: Placement, visible: bool) -> dict[TrialPlan, Outcome]:
    import ray

    waiting = [(each, pack(each)) for each in reversed(work)]
    running: dict[Any, TrialPlan] = {}
    outcomes: dict[TrialPlan, Outcome] = {}
    with ExitStack() as stack:
        home = stack.enter_context(connected())
        _check_requests(placement, ours=home is not None)
        # A folder of the same name on another disk would lack this file.
        run_folder = work[0].run.resolve()
        remove(*run_folder.glob(".ray-*"))  # Those of runs that were killed.
        with writing(run_folder):
            marker = stack.enter_context(tempfile.NamedTemporaryFile(prefix=".ray-", dir=run_folder)).name
        look = stack.enter_context(watching(work, visible))
        task = ray.remote(**_requests(placement))(_task)
        stored: dict[Hashable, Any] = {}  # The latest logs. Ray frees others when their trials end.
        try:
            while waiting or running:
                while waiting and len(running) < (placement.workers or len(work)):
                    if waiting[-1][0].logs not in stored and len(running) > _places(placement):
                        break  # Trials are queueing already.
                    each, packed = waiting.pop()
                    try:
                        stored = stored if each.logs in stored else {each.logs: ray.put(each.data)}
                        running[task.remote(packed, stored[each.logs], marker, home)] = each
                    except InputError as error:  # Its logs have changed since they were checked.
                        outcomes[each] = error
                for finished in ray.wait(list(running), timeout=0.5)[0]:
                    outcomes[running.pop(finished)] = _outcome(finished)
                look()
        except KeyboardInterrupt:
            for unfinished in running:
                ray.cancel(unfinished)
            ray.wait(list(running), num_returns=len(running), timeout=SAVING_SECONDS)
            logger.warning(INTERRUPTED)
            raise
    return outcomes


def _task(packed: bytes, data: Dataset | None, marker: str, home: str | None) -> Reply:
    if not Path(marker).exists():
        import ray

        node, folder = ray.util.get_node_ip_address(), Path(marker).parent
        cure = "Put --out on a file system that every node mounts at the same path."
        return Reply(InputError(f"The Ray node {node} cannot see the run folder {folder}. {cure}"))
    if home is not None:
        os.environ["HOME"] = home
    return serve(packed, data)


def _requests(placement: Placement) -> dict[str, Any]:
    """Ray's `num_cpus` only books cores, so XLA is told how many it has."""
    device = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if placement.trial_gpus else {"JAX_PLATFORMS": "cpu"}
    wandb = {name: os.environ[name] for name in _WANDB if name in os.environ}
    return {
        "num_cpus": placement.trial_cpus,
        "num_gpus": placement.trial_gpus,
        "max_retries": RETRIES,
        "max_calls": 1 if placement.trial_gpus else 0,  # A worker that idles would keep JAX's GPU memory.
        "runtime_env": {"env_vars": threads(placement.trial_cpus) | device | wandb},
    }


def _places(placement: Placement) -> float:
    """How many trials the cluster can run at once, as it now is."""
    import ray

    asked, present = {"CPU": placement.trial_cpus, "GPU": placement.trial_gpus}, ray.cluster_resources()
    return min(present.get(kind, 0) // amount for kind, amount in asked.items() if amount)


def _check_requests(placement: Placement, ours: bool) -> None:
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus, gpus = placement.trial_cpus, placement.trial_gpus
    if any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        return
    lack = f"No Ray node has {cpus} CPUs and {gpus:g} GPUs."
    if ours:
        raise InputError(f"{lack} Lower --trial-cpus or --trial-gpus.")
    logger.warning(f"{lack} The trials wait until the cluster gains one.")


def _outcome(finished: Any) -> Outcome:
    import ray

    try:
        return ray.get(finished).heard()
    except ray.exceptions.RayError as error:
        return RunError(f"Ray could not finish it, and the same command resumes it. {error}")
