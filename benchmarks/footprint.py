"""How long the command takes to start, and how much memory a million transitions need. Linux only."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE, STDOUT

import h5py
import numpy as np
from peers import made_up_logs

OFFRL = ["-m", "offrl"]
JAX_ALONE = ["-c", "import jax.numpy as j; j.ones(1).block_until_ready(); print('ready', flush=True)"]


def seconds_until(words: str, *arguments: str | Path, cache: Path) -> float:
    """From the start of Python until it prints `words`."""
    environment, started = os.environ | {"XDG_CACHE_HOME": str(cache)}, time.perf_counter()
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdout=PIPE, stderr=STDOUT, text=True, env=environment) as process:
        times = [time.perf_counter() - started for line in process.stdout if words in line]
    return times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        logs, run = Path(folder, "logs.hdf5"), Path(folder, "run")
        helps = [seconds_until("Usage", *OFFRL, "--help", cache=run) for _ in range(5)]
        print(f"--help: {np.median(helps):.2f} s\n")
        print(
            "| Rows | JAX alone, s | Nothing compiled, s | Ratio | Once compiled, s | Ratio |\n"
            + "|---" * 6
            + "|"
        )
        command = [
            *OFFRL,
            "train",
            "td3bc",
            logs,
            "--preset",
            "published",
            "--steps",
            "2",
            "--out",
            run,
            "--force",
        ]
        for rows in (300_000, 1_000_000):
            with h5py.File(logs, "w") as file:
                file.update(made_up_logs(rows))
                file["next_observations"] = np.roll(file["observations"], -1, axis=0)
            rounds = []
            for cache in (Path(folder, f"{rows}-{number}") for number in range(args.rounds)):
                alone = seconds_until("ready", *JAX_ALONE, cache=cache)
                cold, warm = (seconds_until("updates/s", *command, cache=cache) for _ in range(2))
                rounds.append((alone, cold, cold / alone, warm, warm / alone))
            print(
                f"| {rows:,} |",
                " | ".join(f"{each:.1f}" for each in np.median(rounds, axis=0)),
                "|",
                flush=True,
            )
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
