"""Judge policies of known worth, and append a line of JSON for each log. Run it again to resume.

python benchmarks/calibration/run.py judge --out judged.jsonl --hopper hopper-medium.hdf5
python benchmarks/calibration/rates.py judged.jsonl
"""

from __future__ import annotations

import argparse
import json
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cases
import hopper
from kinds import HOPPER, KINDS

import offrl
from offrl.assessment import fit_models, judge

SEEDS = {"tune": range(3), "judge": range(200, 202)}
HOPPER_PIECES = {"tune": (1, 2, 1), "judge": (4, 5)}


def logs_and_cases(
    kind: str, seed: int, arguments: argparse.Namespace
) -> tuple[offrl.Dataset, list[cases.Case]]:
    if kind == HOPPER:
        first = SEEDS[arguments.stage][0]
        piece = HOPPER_PIECES[arguments.stage][seed - first]
        return hopper.make_logs(arguments.hopper, piece), hopper.make_cases(arguments.hopper, first)
    recipe, own_seed = KINDS[kind], zlib.crc32(kind.encode()) % 10**6 * 1000 + seed
    task = recipe.task(own_seed)
    logs = cases.make_logs(task, own_seed)
    return logs, list(cases.make_cases(task, logs, own_seed, recipe.trained))


def measure(logs: offrl.Dataset, known: list[cases.Case], seed: int) -> dict[str, Any]:
    started = time.process_time()
    models = fit_models(logs, seed=seed)
    fitted = time.process_time()
    judged = []
    for case in known:
        assessment = judge(case.policy, models)
        judged.append(
            {
                "name": case.name,
                "true_gain": case.true_gain,
                "own_gain": case.own_gain,
                "verdict": assessment.verdict,
                "gain": assessment.gain,
                "interval": assessment.gain_interval,
                "margin": assessment.margin,
                "failed": [check.name for check in assessment.checks if check.outcome == "failed"],
            }
        )
    return {
        "steps": len(logs),
        "deviation": float(logs.returns.std()),
        "cpu_seconds": {"fit": fitted - started, "judge": (time.process_time() - fitted) / len(known)},
        "cases": judged,
    }


def planned(arguments: argparse.Namespace) -> Iterator[tuple[str, int]]:
    kinds = [name for name, kind in KINDS.items() if kind.tuned_on or arguments.stage != "tune"]
    kinds += [HOPPER] if arguments.hopper else []
    return ((kind, seed) for seed in SEEDS[arguments.stage] for kind in kinds if arguments.only in kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "stage", choices=SEEDS, help="Thresholds may be chosen on `tune`, and never on `judge`."
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--hopper", help="At least 600 episodes of Hopper-v5, from one controller.")
    parser.add_argument("--only", default="", help="Run just the kinds whose names hold this.")
    arguments = parser.parse_args()

    lines = arguments.out.read_text().splitlines(keepends=True) if arguments.out.exists() else []
    whole = [line for line in lines if line.endswith("\n")]  # A killed run may have left half a line.
    arguments.out.write_text("".join(whole))
    done = {(record["kind"], record["seed"]) for record in map(json.loads, whole)}
    for kind, seed in planned(arguments):
        if (kind, seed) not in done:
            record = {"kind": kind, "seed": seed, **measure(*logs_and_cases(kind, seed, arguments), seed)}
            with arguments.out.open("a") as file:
                print(json.dumps(record), file=file)
            print(f"{kind}, seed {seed}: {time.process_time():.0f} CPU seconds so far", flush=True)


if __name__ == "__main__":
    main()
