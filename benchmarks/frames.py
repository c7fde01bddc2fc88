"""The memory of a run whose buffer fills with a million frames of Atari's size. Linux only."""

import argparse
import logging
import resource
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np

import offrl


class Screens(gym.Env):
    """No two frames are alike, and each is as plain as a game's. It steps far faster than an emulator."""

    observation_space, action_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.stack, self.steps = np.zeros((4, 84, 84), np.uint8), 0
        return self.stack, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.stack, self.steps = np.roll(self.stack, -1, axis=0), self.steps + 1
        self.stack[-1, 0] = self.np_random.integers(256, size=84)
        return self.stack, 0.0, self.steps == 1000, False, {}


def peak_after(steps: int) -> float:
    """In GB. The whole run is warm-up, and it ends by writing its checkpoint."""
    once = {"eval_every": steps, "eval_episodes": 1, "checkpoint_every": steps, "progress": False}
    with tempfile.TemporaryDirectory() as out:
        offrl.train(offrl.DQN(warmup_steps=steps), env=Screens, envs=16, steps=steps, out=out, **once)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    frames = parser.parse_args().frames
    logging.disable(logging.WARNING)
    empty, full = peak_after(16), peak_after(frames)
    print(
        f"Peak: {empty:.2f} GB with 16 frames, and {full:.2f} GB with {frames:,}: {full - empty:.2f} GB more."
    )


if __name__ == "__main__":
    main()
