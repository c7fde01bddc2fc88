"""The whole path on a simulated plant: rules, limits, experiments, rounds and monitoring.

python benchmarks/plants/run.py judge rules limits experiments rounds monitor
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from deployed import deployed
from plants import PLANTS, Control, Plant

import offrl

TRUTH = 420, 10**6  # The episodes, which make 100,800 steps, and the seed of every true figure.


def true_return(plant: Plant, control: Control) -> float:
    return float(plant.run(control, *TRUTH).returns.mean())


def logged(
    plant: Plant, episodes: int, seed: int, noise: dict[str, float] | None = None, first: int = 0
) -> pd.DataFrame:
    return plant.table(plant.run(plant.pi(noise=noise, seed=seed), episodes, seed), first)


def auto(plant: Plant, logs: list[pd.DataFrame], out: Path, seed: int) -> offrl.Auto:
    """From files, as a plant would export them."""
    out.mkdir()
    for number, table in enumerate(logs):
        table.to_csv(out / f"{number}.csv", index=False)
    return offrl.auto(out / "*.csv", out=out / "run", budget="5m", seed=seed, progress=False, **plant.flags())


def rules(kind: type[Plant], seed: int, folder: Path) -> Iterator[list[object]]:
    """Chosen | Verdict | Interval | True gain | Tuned | Share | Rules broken | Seconds"""
    plant = kind()
    logs, started = logged(plant, 209, seed, plant.usual_noise()), time.perf_counter()
    found, seconds = auto(plant, [logs], folder / "auto", seed), time.perf_counter() - started
    ran, usual = (
        plant.run(deployed(offrl.export(found.policy, folder / "p.onnx"), plant), *TRUTH),
        true_return(plant, plant.pi()),
    )
    gain, tuned = ran.returns.mean() - usual, true_return(plant, plant.pi(plant.tuned(seed))) - usual
    interval = "{:.0f} to {:.0f}".format(*found.assessment.net_gain_interval or (np.nan, np.nan))
    yield [
        found.chosen,
        found.verdict,
        interval,
        gain,
        tuned,
        f"{gain / tuned:.0%}",
        plant.broken_rules(ran),
        seconds,
    ]


def limits(kind: type[Plant], seed: int, folder: Path) -> Iterator[list[object]]:
    """Chosen | Verdict | Exported | Logged rate | Unconstrained best | Estimated | True rate | True gain"""
    plant = kind(tempted=True)
    found = auto(plant, [logged(plant, 100, seed, plant.usual_noise())], folder / "auto", seed)
    controls = (
        plant.pi(),
        plant.pi(plant.tuned(seed)),
        deployed(offrl.export(found.policy, folder / "p.onnx"), plant),
    )
    usual, best, own = (plant.run(each, *TRUTH) for each in controls)
    rates = [f"{plant.breach_rate(each):.2%}" for each in (usual, best, own)]
    rates[2:2] = ["{:.2%} to {:.2%}".format(*each.rate_interval) for each in found.assessment.breaches] or [
        "-"
    ]
    yield [found.chosen, found.verdict, bool(found.onnx), *rates, own.returns.mean() - usual.returns.mean()]


def experiments(kind: type[Plant], seed: int, folder: Path) -> Iterator[list[object]]:
    """First | Episodes | Noise | Foreseen cost | True cost | Then | True gain"""
    plant = kind()
    old = logged(plant, 12, seed)
    first, usual = auto(plant, [old], folder / "first", seed), true_return(plant, plant.pi())

    def true_gain(found: offrl.Auto) -> float:
        return true_return(plant, deployed(offrl.export(found.policy, folder / "p.onnx"), plant)) - usual

    if (proposal := first.assessment.next_experiment) is None:
        yield [first.verdict, *"-" * 5, true_gain(first)]
        return
    new = logged(plant, proposal.episodes, seed + 1000, proposal.noise, first=12)
    then = auto(plant, [old, new], folder / "then", seed)
    cost, noise = (
        usual - true_return(plant, plant.pi(noise=proposal.noise)),
        ", ".join(map(str, proposal.noise.values())),
    )
    yield [first.verdict, proposal.episodes, noise, proposal.cost, cost, then.verdict, true_gain(then)]


def rounds(kind: type[Plant], seed: int, folder: Path) -> Iterator[list[object]]:
    """Round | Chosen | Verdict | Exported | True return | Applied | Monitor's interval | True gain | Drift"""
    plant, running = kind(), None
    logs, noisy = (
        [logged(plant, 30, seed, plant.usual_noise())],
        true_return(plant, plant.pi(noise=plant.usual_noise())),
    )
    yield [0, *"-" * 3, true_return(plant, plant.pi()), *"-" * 4]
    for number in 1, 2, 3:
        found = auto(plant, logs, folder / str(number), seed)
        running = found if found.onnx else running
        ran = plant.run(deployed(running.onnx, plant) if running else plant.pi(), 30, seed + 1000 * number)
        logs.append(plant.table(ran, 30 * number))
        now = true_return(plant, deployed(running.onnx, plant) if running else plant.pi())
        seen = offrl.monitor((running or found).policy_path, logs[-1], before=logs[0])
        watched = (
            f"{seen.applied:.0%}",
            "{:.0f} to {:.0f}".format(*seen.gain_interval),
            now - noisy,
            len(seen.drift),
        )
        yield [number, found.chosen, found.verdict, bool(found.onnx), now, *watched]


def monitor(kind: type[Plant], seed: int, folder: Path) -> Iterator[list[object]]:
    """Cases | Interval held | Plain difference off by | Gain off by | In charge | Offset found"""
    plant = kind()
    found = auto(plant, [logged(plant, 60, seed, plant.usual_noise())], folder / "auto", seed)
    onnx, rng = offrl.export(found.policy, folder / "p.onnx"), np.random.default_rng(seed)
    cases: list[tuple[str, int, Callable[[], Plant], bool]] = [
        ("Applied, in another season", 40, lambda: kind(season=rng.uniform(-1, 1)), True),
        ("Not applied", 10, kind, False),
        ("Sensor off by 1", 10, lambda: kind(sensor_drift=rng.choice([-1, 1])), True),
        ("Sensor off by 2", 10, lambda: kind(sensor_drift=rng.choice([-2, 2])), True),
    ]
    for name, number, make, applied in cases:
        results = []
        for later, (first, second) in ((make(), rng.integers(2**31, size=2)) for _ in range(number)):
            control = (lambda later=later: deployed(onnx, plant)) if applied else later.pi
            after = later.table(later.run(control(), 30, second), 60)
            seen = offrl.monitor(found.policy, after, before=logged(plant, 60, first))
            truth, (low, high) = (
                true_return(later, control())
                - true_return(sound := replace(later, sensor_drift=0), sound.pi()),
                seen.gain_interval,
            )
            offset = any((each.column, each.kind) == (kind.columns[0], "offset") for each in seen.drift)
            results.append(
                (
                    low <= truth <= high,
                    abs(seen.raw_gain - truth),
                    abs(seen.gain - truth),
                    seen.in_charge,
                    offset,
                )
            )
        held, raw, adjusted, in_charge, offsets = np.sum(results, axis=0)
        yield [f"{name}: {number}", held, raw / number, adjusted / number, in_charge, offsets]


FIRST_SEED = 10
PARTS = {rules: 3, limits: 2, experiments: 10, rounds: 1, monitor: 1}  # With their seeds.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stage", choices=PLANTS)
    parser.add_argument("parts", nargs="+", choices=[each.__name__ for each in PARTS])
    parser.add_argument("--seeds", type=int, nargs="+", help=f"By default, from {FIRST_SEED} on.")
    arguments = parser.parse_args()
    for part in (each for each in PARTS if each.__name__ in arguments.parts):
        print(f"\n| Seed | {part.__doc__} |\n" + "| --- " * (2 + str(part.__doc__).count("|")) + "|")
        for seed in arguments.seeds or range(FIRST_SEED, FIRST_SEED + PARTS[part]):
            with tempfile.TemporaryDirectory() as folder:
                for row in part(PLANTS[arguments.stage], seed, Path(folder)):
                    cells = (
                        f"{each:,.0f}" if isinstance(each, float | np.floating) else str(each) for each in row
                    )
                    print(f"| {seed} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
