"""Updates per second beside d3rlpy (offline) and Stable-Baselines3 (online, on Pendulum).

Both sides have batch 256 and two layers of 256. They take turns in short rounds, so that a change in the
machine's load falls on both. The peers are installed into an environment of their own on first use.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np

import offrl

HERE = Path(__file__).parent
PEER_PACKAGES = ["d3rlpy==2.8.1", "stable-baselines3>=2.9,<3"]
ONLINE = ("sac", "td3")
PEER_OF = {"sql": "iql", "eql": "iql"}  # d3rlpy has neither. They do IQL's work, and LayerNorm in V.
SAME_SIZES = {"rebrac": {"hidden": (256, 256), "critic_norm": "none"}} | {
    n: {"warmup_steps": 100} for n in ONLINE
}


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


@contextmanager
def peer_timer(python: Path, data: offrl.Dataset, scratch: Path) -> Iterator[Callable[[str, int], float]]:
    logs = scratch / "logs.npz"
    ends = {"terminals": data.terminals, "timeouts": data.ends & ~data.terminals}
    np.savez(
        logs,
        observations=data.observations["observation"],
        actions=data.actions,
        rewards=data.rewards,
        **ends,
    )
    command = [python, HERE / "peers.py", logs]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def measure(name: str, steps: int) -> float:
            print(PEER_OF.get(name, name), steps, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        yield measure


def our_speed(name: str, steps: int, data: offrl.Dataset, scratch: Path) -> float:
    source = {"env": "Pendulum-v1", "eval_episodes": 1} if name in ONLINE else {"data": data}
    settings = SAME_SIZES.get(name)
    run = offrl.train(
        name, **source, steps=steps, settings=settings, out=scratch / "run", force=True, progress=False
    )
    return run.trials[0].updates_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", default="bc,td3bc,awac,iql,sql,eql,rebrac,sac,td3")
    parser.add_argument("--data", help="logs with vector observations (default: made-up ones)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600, help="ours in each round; the peer makes a quarter")
    parser.add_argument("--peer-python", type=Path, help="an interpreter that has the peers already")
    parser.add_argument("--alone", action="store_true", help="time offrl alone")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    data = offrl.load(args.data or made_up_logs(100_000))
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; medians of {args.rounds} rounds\n")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if args.alone:
            print("| Agent | Updates per second |\n|---|---|")
            for name in args.agents.split(","):
                speeds = [our_speed(name, args.steps, data, scratch) for _ in range(args.rounds)]
                print(f"| `{name}` | {statistics.median(speeds):,.0f} |", flush=True)
            return
        print("| Agent | offrl | Peer | Ratio | Range of the ratio |\n|---|---|---|---|---|")
        with peer_timer(args.peer_python or install_peers(), data, scratch) as peer_speed:
            for name in args.agents.split(","):
                rounds = [
                    (our_speed(name, args.steps, data, scratch), peer_speed(name, args.steps // 4))
                    for _ in range(args.rounds)
                ]
                ours, theirs = np.median(rounds, axis=0)
                ratios = np.divide(*np.transpose(rounds))
                spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
                print(
                    f"| `{name}` | {ours:,.0f} | {theirs:,.0f} | {np.median(ratios):.1f} | {spread} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
