"""The libraries that offrl is timed against, and the logs that both sides are given."""

import subprocess
import sys
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import offrl

HERE = Path(__file__).parent
PEER_PACKAGES = ["d3rlpy==2.8.1", "stable-baselines3>=2.9,<3", "gymnasium[mujoco]"]


def made_up_logs(rows: int) -> dict[str, np.ndarray]:
    """Of HalfCheetah's shape."""
    rng = np.random.default_rng(0)
    observations = rng.standard_normal((rows, 17), np.float32)
    return {
        "observations": observations,
        "actions": np.tanh(observations[:, :6] + rng.standard_normal((rows, 6), np.float32)),
        "rewards": observations[:, 8] + 4,
        "terminals": np.zeros(rows, bool),
        "timeouts": np.arange(rows) % 1000 == 999,
    }


def install_peers() -> Path:
    home = HERE / ".peers"
    python = home / "bin" / "python"
    if not python.exists():
        venv.create(home, with_pip=True, symlinks=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER_PACKAGES], check=True, stdout=sys.stderr)
    return python


def for_peers(data: offrl.Dataset, scratch: Path) -> Path:
    arrays = {
        "observations": data.observations["observation"],
        "actions": data.actions,
        "rewards": data.rewards,
    }
    np.savez(scratch / "logs.npz", **arrays, terminals=data.terminals, timeouts=data.ends & ~data.terminals)
    return scratch / "logs.npz"


@contextmanager
def peer_timer(python: Path, data: offrl.Dataset, scratch: Path) -> Iterator[Callable[[str, int], float]]:
    command = [python, HERE / "peer_speed.py", for_peers(data, scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def measure(name: str, steps: int) -> float:
            print(name, steps, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        yield measure
