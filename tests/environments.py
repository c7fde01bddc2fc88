"""Environments that fit the logs of `tests.tasks`."""

import gymnasium as gym
import numpy as np

from tests.tasks import EPISODE, best_action, best_choice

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


class Choosing(Tracking):
    """The task behind `tests.tasks.choices`."""

    action_space = gym.spaces.Discrete(3)

    def reward(self, action):
        return float(action == best_choice(self.state))


class Masked(Choosing):
    """Its second observation forbids one action, and taking that fails."""

    def reset(self, **options):
        return super().reset(**options)[0], self.info()

    def step(self, action):
        assert self.info()["action_mask"][action], "a forbidden action"
        return *super().step(action)[:4], self.info()

    def info(self):
        return {"action_mask": np.int8(np.arange(3) != best_choice(self.state[::-1]))}


class Watched(Choosing):
    """Shows which third the first number is in, as a bright column."""

    observation_space = gym.spaces.Box(0, 255, (9, 8), np.uint8)

    def observe(self):
        image = self.np_random.integers(60, size=(9, 8), dtype=np.uint8)
        image[:, 3 * best_choice(super().observe())] = 255
        return image


gym.register("Tracking-v0", Tracking)
