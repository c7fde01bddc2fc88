"""Environments that fit the logs of `tests.tasks`."""

import gymnasium as gym
import numpy as np

from tests.tasks import EPISODE, best_action

TRACKING = "tests.environments:Tracking-v0"


class Tracking(gym.Env):
    """The task behind `tests.tasks.logs`."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = self.reward(action)
        self.time += 1
        return self.observe(), reward, False, self.time == EPISODE, {}

    def observe(self):
        self.state = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.state

    def reward(self, action):
        return -float(np.square(action - best_action(self.state)).sum())


class Scripted(Tracking):
    """Its episodes give these returns in turn, whatever the policy does."""

    def __init__(self, *returns):
        self.returns = iter(returns)

    def reward(self, action):
        return next(self.returns) if self.time == 0 else 0.0


gym.register("Tracking-v0", Tracking)
