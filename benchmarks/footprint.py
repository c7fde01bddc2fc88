"""How long the command takes to start, and how much memory a million transitions need. Linux only."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
from speed import made_up_logs

OFFRL = [sys.executable, "-m", "offrl"]


def seconds(*arguments: str | Path, cache: Path | None = None) -> float:
    environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {})
    started = time.perf_counter()
    subprocess.run([*OFFRL, *arguments], check=True, capture_output=True, env=environment)
    return time.perf_counter() - started


def main() -> None:
    print(f"--help: {statistics.median(seconds('--help') for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        logs, run, cache = (Path(folder, name) for name in ("logs.hdf5", "run", "cache"))
        with h5py.File(logs, "w") as file:
            file.update(made_up_logs(1_000_000))
            file["next_observations"] = file["observations"][()][[*range(1, 1_000_000), 0]]
        for agent in ("td3bc", "awac", "iql"):
            command = ("train", agent, logs, "--steps", "1", "--out", run, "--force")
            cold, warm = seconds(*command, cache=cache), seconds(*command, cache=cache)
            print(f"{agent}, one update from start to exit: {cold:.1f} s, then {warm:.1f} s from the cache")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
