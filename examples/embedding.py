"""Plots what an agent's representation looks like with and without MICo.

The task is a walk along a corridor, with a reward at the far end. The agent also sees three numbers
that are pure noise, so states should lie together when they are equally far from the reward.
"""

import argparse
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import offrl

LENGTH = 8


def observe(places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.column_stack([places, rng.standard_normal((len(places), 3))]).astype(np.float32)


def random_walk(steps: int, rng: np.random.Generator) -> offrl.Dataset:
    actions, places = rng.integers(2, size=steps), [0]
    for action in actions:
        places.append(np.clip(places[-1] + 2 * action - 1, 0, LENGTH - 1))
    seen = observe(np.array(places), rng)
    arrays = {
        "observations": seen[:-1],
        "actions": actions,
        "rewards": np.float32(seen[1:, 0] == LENGTH - 1),
        "next_observations": seen[1:],
        "terminals": np.zeros(steps, bool),
        "timeouts": np.arange(steps) == steps - 1,
    }
    return offrl.load(arrays, discrete=True)


def principal_plane(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    return centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T


def share_explained(points: np.ndarray, places: np.ndarray) -> float:
    """Of the representation's variance, by the place alone."""
    means = np.array([points[places == place].mean(axis=0) for place in range(LENGTH)])
    return 1 - (points - means[places]).var(axis=0).sum() / points.var(axis=0).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--out", type=Path, default=Path("embedding.png"))
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    logs, places = random_walk(10_000, rng), np.arange(800) % LENGTH
    states = observe(places, rng)

    figure, panels = plt.subplots(1, 2, figsize=(8, 3.5), layout="constrained")
    for panel, (title, aux) in zip(
        panels, {"Without MICo": None, "With MICo": offrl.MICo()}.items(), strict=True
    ):
        with tempfile.TemporaryDirectory() as folder:
            policy = offrl.train(offrl.QRDQN(gamma=0.9, aux=aux), logs, steps=args.steps, out=folder).policy
        points = policy.embed(states)
        dots = panel.scatter(*principal_plane(points).T, c=LENGTH - 1 - places, s=8, cmap="viridis_r")
        caption = f"The place explains {share_explained(points, places):.0%} of the variance"
        panel.set(title=title, xlabel=caption, xticks=[], yticks=[])
    figure.colorbar(dots, label="Steps from the reward")
    figure.savefig(args.out, dpi=100)


if __name__ == "__main__":
    main()
