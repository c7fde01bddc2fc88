"""Prints the tables of docs/performance.md, in about an hour. Nothing else should run meanwhile."""

import argparse
import subprocess
import sys
from pathlib import Path

from peers import HERE, install_peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="halfcheetah-mixed.hdf5")
    parser.add_argument("--peer-python", type=Path, help="an interpreter that has the peers already")
    args = parser.parse_args()
    peer = "--peer-python", args.peer_python or install_peers()
    for script, *arguments in (
        ("time_to_score.py", "sprint", args.data, *peer),
        ("time_to_score.py", "race", args.data, *peer),
        ("footprint.py",),
        ("speed.py", "--data", args.data, "--rounds", "3", *peer),
        ("sweep.py", "--data", args.data, *peer),
        ("mico.py", "--rounds", "3"),
        ("large.py", args.data, "--env", "HalfCheetah-v5", "--steps", "40000"),
    ):
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, HERE / script, *arguments], check=True)


if __name__ == "__main__":
    main()
