"""How soon `tilt` gives a good policy on the mixed HalfCheetah logs, beside d3rlpy at its defaults.

Every process is new and finds nothing compiled, so start-up counts.
sprint: the wall time and the return of `tilt`, and the wall time of 1,000 of d3rlpy's TD3+BC updates.
race:   the CPU time on one thread until a return of 8,000. d3rlpy is stopped at 30 times ours.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from peers import HERE, for_peers, install_peers

import offrl

ENV, TARGET, SHORT_RUN, PATIENCE = "HalfCheetah-v5", 8000, 6000, 30
ONE_THREAD = dict.fromkeys(("PJRT_NPROC", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def cold(command: list[Any], **environment: str) -> tuple[float, str]:
    """The wall time and the output."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | environment | {"JAX_COMPILATION_CACHE_DIR": folder}
        started = time.perf_counter()
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
        )
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, done.stdout


def tilt(logs: Path, out: Path, *flags: Any, **environment: str) -> tuple[float, float]:
    """The wall time, and the mean return of 20 episodes."""
    command = [sys.executable, "-m", "offrl", "train", "tilt", logs, *flags, "--out", out, "--force"]
    return cold(command, **environment)[0], offrl.evaluate(out, ENV, episodes=20).mean_return


def sprint(logs: Path, peer: list[Any], scratch: Path) -> None:
    print(
        f"| Seed | d3rlpy, s | `--steps {SHORT_RUN}`, s | Return | Nothing set, s | Return |\n"
        + "|---" * 6
        + "|"
    )
    rows = []
    for seed in range(3):
        rows.append([cold([*peer, json.dumps({"agent": "td3bc", "seed": seed, "steps": 1000})])[0]])
        for flags in ("--steps", SHORT_RUN), ():
            rows[-1] += tilt(logs, scratch / "run", "--seed", seed, *flags)
        print(f"| {seed} |", " | ".join(f"{each:,.0f}" for each in rows[-1]), "|", flush=True)
    print("| Median |", " | ".join(f"{median(each):,.0f}" for each in zip(*rows, strict=True)), "|")


def race(logs: Path, peer: list[Any], scratch: Path, rivals: list[str]) -> None:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, reached = tilt(logs, scratch / "run", "--steps", SHORT_RUN, **ONE_THREAD)
    ours = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print("| Agent | CPU seconds | Times ours | Updates | Best return |\n" + "|---" * 5 + "|")
    print(f"| `tilt` | {ours:.0f} | 1 | {SHORT_RUN:,} | {reached:,.0f} |", flush=True)

    def row(agent: str) -> str:
        job = {"agent": agent, "seed": 0, "steps": 10**7, "stopwatch": [ENV, TARGET, PATIENCE * ours]}
        output = cold([*peer, json.dumps(job)], **ONE_THREAD)[1]
        laps = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        seconds, updates, best = laps[-1]["seconds"], laps[-1]["updates"], max(lap["return"] for lap in laps)
        return f"| d3rlpy's `{agent}` | {seconds:.0f} | {seconds / ours:.1f} | {updates:,} | {best:,.0f} |"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(*pool.map(row, rivals), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("event", choices=("sprint", "race"))
    parser.add_argument("data", type=Path, help="halfcheetah-mixed.hdf5")
    parser.add_argument("--peer-python", type=Path, help="an interpreter that has the peers already")
    parser.add_argument("--rivals", default="bc,iql", help="of bc, td3bc, iql and awac")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        logs, scratch = args.data.resolve(), Path(folder)
        peer = [
            args.peer_python or install_peers(),
            HERE / "race" / "peer.py",
            for_peers(offrl.load(logs), scratch),
        ]
        if args.event == "sprint":
            sprint(logs, peer, scratch)
        else:
            race(logs, peer, scratch, args.rivals.split(","))


if __name__ == "__main__":
    main()
