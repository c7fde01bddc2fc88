"""`inspect`, `train tilt` and `assess` on logs that are far larger than a cap on memory. Linux only.

The large logs repeat those that are given, with a little noise on the observations. The table also has
`tilt` on the given logs, in memory and in windows.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import offrl

FLAGS = {
    "hdf5": [],
    "parquet": [
        *("--obs", "observations*", "--action", "actions*", "--reward", "rewards"),
        *("--terminal", "terminals", "--timeout", "timeouts"),
    ],
}


def copies(data: offrl.Dataset, gigabytes: float) -> Iterator[dict[str, np.ndarray]]:
    rng, (seen,), written = np.random.default_rng(0), data.observations.values(), 0
    while written < gigabytes * 1e9:
        arrays = {
            "observations": seen + 1e-3 * seen.std(axis=0) * rng.standard_normal(seen.shape, np.float32)
        }
        arrays |= {"actions": data.actions, "rewards": data.rewards, "terminals": data.terminals}
        yield (arrays := arrays | {"timeouts": data.ends & ~data.terminals})
        written += sum(each.nbytes for each in arrays.values())


def write_hdf5(parts: Iterator[dict[str, np.ndarray]], path: Path) -> None:
    with h5py.File(path, "w") as file:
        for name, array in (each for part in parts for each in part.items()):
            row = array.shape[1:]
            if name not in file:
                file.create_dataset(name, (0, *row), array.dtype, maxshape=(None, *row), chunks=(4096, *row))
            file[name].resize(len(file[name]) + len(array), axis=0)
            file[name][-len(array) :] = array


def write_parquet(parts: Iterator[dict[str, np.ndarray]], path: Path) -> None:
    def table(part: dict[str, np.ndarray]) -> pa.Table:
        columns = {name: array for name, array in part.items() if array.ndim == 1}
        wide = (each for each in part.items() if each[0] not in columns)
        return pa.table(
            {f"{name}{i}": each for name, array in wide for i, each in enumerate(array.T)} | columns
        )

    tables = map(table, parts)
    with pq.ParquetWriter(path, (first := next(tables)).schema, use_dictionary=False) as file:
        file.write_table(first)
        for each in tables:
            file.write_table(each)


def run(label: str, *arguments: object, cap: float | None = None) -> None:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (int(cap * 1e9),) * 2)

    command, started = [sys.executable, "-m", "offrl", *map(str, arguments), "--json"], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=cap and limit) as process:
        result, (_, _, used) = json.load(process.stdout), os.wait4(process.pid, 0)
    trial = result.get("trials", [{}])[0]
    figures = [trial.get(name) for name in ("steps", "updates_per_second", "mean_return")]
    outcome = result.get("error") or result.get("verdict") or ""
    cells = [f"{time.perf_counter() - started:.0f}", f"{used.ru_maxrss * 1024 / 1e9:.2f}"]
    cells += [f"{each:,.0f}" if each else "" for each in figures]
    print(f"| {label} | {' | '.join(cells)}{outcome} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="logs with vector observations")
    parser.add_argument("--env", required=True)
    parser.add_argument("--format", choices=FLAGS, default="hdf5")
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument(
        "--cap", type=float, default=2, help="gigabytes of memory, as `ulimit -d` counts them"
    )
    parser.add_argument("--steps", type=int, default=50_000)
    args = parser.parse_args()
    print("| | Seconds | Peak memory, GB | Updates | Per second | Return, or verdict |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        large, out = Path(folder, f"logs.{args.format}"), Path(folder, "run")
        write = write_hdf5 if args.format == "hdf5" else write_parquet
        write(copies(offrl.load(args.data), args.gigabytes), large)
        training = (
            "--steps",
            args.steps,
            "--env",
            args.env,
            "--eval-every",
            args.steps,
            "--out",
            out,
            "--force",
        )
        run("`inspect`, large", "inspect", large, *FLAGS[args.format], cap=args.cap)
        run("`train tilt`, given, in memory", "train", "tilt", args.data, *training)
        run("`train tilt`, given, in windows of 8 MB", "train", "tilt", args.data, "--window", 8, *training)
        run("`train tilt`, large", "train", "tilt", large, *FLAGS[args.format], *training, cap=args.cap)
        run("`assess`, large", "assess", out, large, *FLAGS[args.format], cap=args.cap)


if __name__ == "__main__":
    main()
