"""Total updates per second of four seeds of TD3+BC at the published sizes, beside three yardsticks.

They are one d3rlpy run, a plain JAX loop, and the rate that the machine's matrix products would allow.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from peers import install_peers, made_up_logs, peer_timer
from plain_loop import BATCH, WIDTH, plain_loop

import offrl
from offrl.experiments.execution.placing import usable_cores

SEEDS = 4


def operations(features: int, actions: int) -> float:
    """Of the matrix products in an update. A backward pass is two products, less the one for the inputs."""
    actor, critic = (WIDTH * (features + actions + WIDTH + outputs) for outputs in (0, 1))
    learn_actor, learn_critic = 3 * actor - WIDTH * features, 3 * critic - WIDTH * (features + actions)
    critic_step, actor_step = actor + 2 * critic + 2 * learn_critic, learn_actor + 2 * critic
    return 2 * BATCH * (critic_step + actor_step / 2)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def product_rate() -> float:
    """NumPy's operations per second on all cores, for matrices large enough to keep them busy."""
    matrix = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / np.median([seconds(lambda: matrix @ matrix) for _ in range(9)])


def sweep_rates(data: offrl.Dataset, steps: int, out: Path) -> tuple[float, float]:
    """While training, and by the clock with start-up and compilation."""
    started = time.perf_counter()
    run = offrl.train(
        "td3bc", data, preset="published", seeds=SEEDS, steps=steps, out=out, force=True, progress=False
    )
    busy = sum(steps / trial.updates_per_second for trial in run.trials) / min(SEEDS, usable_cores())
    return SEEDS * steps / busy, SEEDS * steps / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="logs with vector observations (default: made-up ones)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1500, help="of each seed")
    parser.add_argument("--peer-python", type=Path, help="an interpreter that has the peers already")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    data = offrl.load(args.data or made_up_logs(100_000))
    cost, plain = operations(data.spec.features, data.spec.action.size), plain_loop(data, 600)
    with (
        tempfile.TemporaryDirectory() as folder,
        peer_timer(args.peer_python or install_peers(), data, Path(folder)) as peer,
    ):
        rounds = np.array(
            [
                (
                    *sweep_rates(data, args.steps, Path(folder, "run")),
                    peer("td3bc", 200),
                    600 / seconds(plain),
                    product_rate() / cost,
                )
                for _ in range(args.rounds)
            ]
        )
    print(f"An update is {cost / 1e9:.2f} GFLOP.\n")
    print("| | Updates per second | The sweep's ratio to it |\n|---|---|---|")
    names = (
        "The sweep",
        "The sweep, with start-up",
        "One d3rlpy run",
        "A plain JAX loop",
        "Matrix products alone",
    )
    for name, rates in zip(names, rounds.T, strict=True):
        ratios = rounds[:, 0] / rates
        spread = f"{np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {np.median(rates):.0f} | {spread} |")


if __name__ == "__main__":
    main()
