"""The environment in which d3rlpy is evaluated. It keeps its time, and ends its race."""

import json
import os
import time
from typing import Any

import gymnasium as gym

EVERY, EPISODES = 5000, 5


class Stopwatch(gym.Wrapper):
    """Counts the process's CPU seconds since it started, less those of evaluating.

    After each evaluation it prints them with the mean return, and it exits at the target or the limit.
    """

    def __init__(self, name: str, target: float, limit: float) -> None:
        super().__init__(gym.make(name))
        self.target, self.limit = target, limit
        self.episodes, self.total, self.paused_at, self.evaluating = 0, 0.0, 0.0, 0.0

    def reset(self, **_: Any) -> Any:
        if self.episodes % EPISODES == 0:
            self.paused_at, self.total = time.process_time(), 0.0
        return self.env.reset(seed=self.episodes % EPISODES)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = outcome = self.env.step(action)
        self.total += float(reward)
        if terminated or truncated:
            self.episodes += 1
            if self.episodes % EPISODES == 0:
                self._lap()
        return outcome

    def _lap(self) -> None:
        seconds, mean = self.paused_at - self.evaluating, self.total / EPISODES
        self.evaluating += time.process_time() - self.paused_at
        lap = {"updates": self.episodes // EPISODES * EVERY, "seconds": seconds, "return": mean}
        print(json.dumps(lap), flush=True)
        if mean >= self.target or seconds > self.limit:
            os._exit(0)
