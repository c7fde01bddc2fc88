"""Trains every continuous offline agent on suite.toml, and rewrites the table in docs/results.md.

FOLDER holds the logs, and gets the runs and a full report. The same command resumes.
"""

import argparse
import re
import shutil
from pathlib import Path

import pandas as pd

import offrl

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "results.md"
AGENTS = ["bc", "td3bc", "rebrac", "awac", "iql", "sql", "eql", "proto", "proto-td3"]
SEEDS, STUDENT_95 = 3, 4.303  # For two degrees of freedom.

# Measured apart, as the page says.
D3RLPY = {
    "BC": {"pendulum-random": -1199, "halfcheetah-mixed": 4329, "hopper-mixed": 837},
    "TD3+BC": {"pendulum-random": -1175, "halfcheetah-mixed": 686, "hopper-mixed": 1032},
    "IQL": {"pendulum-random": -163, "halfcheetah-mixed": 1085, "hopper-mixed": 903},
    "AWAC": {"pendulum-random": -148},
}


def with_interval(returns: pd.Series) -> str:
    return f"{returns.mean():,.0f} ± {STUDENT_95 * returns.sem():,.0f}"


def table(run: offrl.Run) -> str:
    trials = pd.DataFrame(map(vars, run.trials))
    returns = trials.groupby(["agent", "task"]).mean_return
    cells = returns.apply(with_interval)
    logged = trials.groupby("task", sort=False).logged_return.first()
    tasks = list(logged.index)
    rows = [["", *tasks], ["---"] * (len(tasks) + 1), ["The logs", *(f"{each:,.0f}" for each in logged)]]
    rows += [[f"`{agent}`", *cells[agent][tasks]] for agent in AGENTS]
    for name, peer in D3RLPY.items():
        rows.append([f"d3rlpy's {name}", *(f"{peer[task]:,}" if task in peer else "" for task in tasks)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    folder = parser.parse_args().folder
    run = offrl.train(
        AGENTS,
        suite=shutil.copy(HERE / "suite.toml", folder),  # Its paths start from its own folder.
        preset="fast",
        seeds=SEEDS,
        eval_every=10_000,
        eval_episodes=30,
        out=folder / "runs",
    )
    print(offrl.report(run, folder / "results.html", force=True).report)
    between_marks = r"(?s)(?<=<!-- table -->\n).*?(?=<!-- end -->)"
    PAGE.write_text(re.sub(between_marks, f"\n{table(run)}\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
