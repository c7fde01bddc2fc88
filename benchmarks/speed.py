"""Updates per second beside d3rlpy (offline), and decisions beside Stable-Baselines3 (online).

Both sides have two layers of 256 and batch 256, or 128 for dqn. `atari` is its update on images, beside
PyTorch. They take turns in short rounds, so that a change in the machine's load falls on both. The peers
get an environment of their own on first use.
"""

import argparse
import logging
import statistics
import tempfile
from pathlib import Path

import jax
import mico
import numpy as np
from peers import install_peers, made_up_logs, peer_timer

import offrl

ONLINE = {"sac": "Pendulum-v1", "td3": "Pendulum-v1", "dqn": "CartPole-v1"}
PEER_OF = {"sql": "iql", "eql": "iql"}  # d3rlpy has neither. They do IQL's work, and LayerNorm in V.
SAME_SETTINGS = {
    "rebrac": {"hidden": (256, 256), "critic_norm": "none"},
    "cql": {"gap": 10.0},  # The peer has a Lagrange multiplier by default.
    "sac": {"warmup_steps": 100},
    "td3": {"warmup_steps": 100},
    "dqn": {"warmup_steps": 100, "hidden": (256, 256), "batch_size": 128, "loss": "huber"}
    | {"epsilon_start": 0.05, "epsilon_final": 0.05},
}
STEPS = {"dqn": 4, "cql": 0.1, "atari": 0.1}  # For each of --steps.


def our_speed(name: str, steps: int, data: offrl.Dataset, scratch: Path) -> float:
    source = {"env": ONLINE[name], "eval_episodes": 1} if name in ONLINE else {"data": data}
    if name == "atari":
        source = {"data": mico.made_up_logs(*mico.KINDS["Atari"][:2])}
    run = offrl.train(
        "dqn" if name == "atari" else name,
        **source,
        steps=round(steps * STEPS.get(name, 1)),
        preset="published",
        settings=SAME_SETTINGS.get(name),
        out=scratch / "run",
        force=True,
        progress=False,
    )
    return run.trials[0].updates_per_second * (STEPS["dqn"] if name == "dqn" else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", default="bc,td3bc,awac,iql,sql,eql,rebrac,cql,sac,td3,dqn,atari")
    parser.add_argument("--data", help="logs with vector observations (default: made-up ones)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=400, help="ours in each round; the peer makes a quarter")
    parser.add_argument("--peer-python", type=Path, help="an interpreter that has the peers already")
    parser.add_argument("--alone", action="store_true", help="time offrl alone")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    data = offrl.load(args.data or made_up_logs(100_000))
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; medians of {args.rounds} rounds\n")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if args.alone:
            print("| Agent | Steps per second |\n|---|---|")
            for name in args.agents.split(","):
                speeds = [our_speed(name, args.steps, data, scratch) for _ in range(args.rounds)]
                print(f"| `{name}` | {statistics.median(speeds):,.0f} |", flush=True)
            return
        print("| Agent | offrl | Peer | Ratio | Range of the ratio |\n|---|---|---|---|---|")
        with peer_timer(args.peer_python or install_peers(), data, scratch) as peer_speed:
            for name in args.agents.split(","):
                theirs = PEER_OF.get(name, name), round(args.steps / 4 * STEPS.get(name, 1))
                rounds = [
                    (our_speed(name, args.steps, data, scratch), peer_speed(*theirs))
                    for _ in range(args.rounds)
                ]
                ours, peers = np.median(rounds, axis=0)
                ratios = np.divide(*np.transpose(rounds))
                spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
                print(
                    f"| `{name}` | {ours:,.0f} | {peers:,.0f} | {np.median(ratios):.1f} | {spread} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
