"""Environments that act on the process that evaluates in them. Each fits `tasks.logs`."""

import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np

from tests import tasks


class Target(gym.Env):
    """One step of the task behind `tasks.logs`. It leaves its process's id in the folder `visits`."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, visits=None, fatal_visit=None):
        self.visits, self.fatal_visit, self.resets = visits and Path(visits), fatal_visit, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        if self.visits:
            (self.visits / f"{os.getpid()}.pid").write_text(os.environ.get("PJRT_NPROC", ""))
        if self.resets == self.fatal_visit:
            self.die_once()
        self.state = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.state, {}

    def step(self, action):
        return self.state, -float(np.square(action - tasks.best_action(self.state)).sum()), True, False, {}

    def die_once(self):
        try:
            (self.visits / "killed").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)


def experiment(out, env=Target, **options):
    """Three seeds of a clone, which compiles soonest."""
    import offrl

    sizes = {"seeds": 3, "steps": 60, "eval_every": 20, "eval_episodes": 1, "checkpoint_every": 20}
    return offrl.train(tasks.small("bc"), tasks.logs(), env=env, out=out, progress=False, **sizes | options)


def results(run):
    return [(trial.seed, trial.mean_return, tasks.bits(tasks.saved(trial))) for trial in run.trials]
