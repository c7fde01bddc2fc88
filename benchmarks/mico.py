"""What MICo adds to the time of an update, at the defaults for each kind of observation.

As published, MICo also passes the batch through the target's encoder. With `partner="live"` it does not,
which leaves the cost of the loss alone. The variants take turns, and the figures are medians.
"""

import argparse
import logging
import tempfile

import numpy as np

import offrl

KINDS = {
    "Vectors": ((4,), np.float32, 3000),
    "MinAtar": ((10, 10, 4), np.bool_, 600),
    "Atari": ((4, 84, 84), np.uint8, 15),
}
VARIANTS = (None, offrl.MICo(partner="live"), offrl.MICo())


def made_up_logs(shape: tuple[int, ...], dtype: type, rows: int = 500) -> offrl.Dataset:
    rng = np.random.default_rng(0)
    arrays = {
        "observations": rng.integers(4, size=(rows, *shape)).astype(dtype),
        "actions": rng.integers(3, size=rows),
        "rewards": rng.random(rows),
        "terminals": np.arange(rows) % 100 == 99,
    }
    return offrl.load(arrays, discrete=True)


def milliseconds(agent: offrl.DQN, logs: offrl.Dataset, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return (
            1000
            / offrl.train(agent, logs, steps=steps, out=folder, progress=False).trials[0].updates_per_second
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Observations | `dqn`, ms | The loss adds | With its encoder pass |\n|---|---|---|---|")
    for kind, (shape, dtype, steps) in KINDS.items():
        logs = made_up_logs(shape, dtype)
        times = np.array(
            [[milliseconds(offrl.DQN(aux=aux), logs, steps) for aux in VARIANTS] for _ in range(args.rounds)]
        )
        alone, whole = np.median(times[:, 1:] / times[:, :1] - 1, axis=0)
        print(f"| {kind} | {np.median(times[:, 0]):.3g} | {alone:.0%} | {whole:.0%} |", flush=True)


if __name__ == "__main__":
    main()
