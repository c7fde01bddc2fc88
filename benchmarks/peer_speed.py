"""Times d3rlpy and Stable-Baselines3, in an environment of their own.

Reads "AGENT STEPS" from each line of standard input, and answers with steps per second.
"""

import copy
import logging
import sys
import time
from collections.abc import Callable
from functools import cache, partial

import d3rlpy
import numpy as np
import stable_baselines3
import structlog
import torch
from torch import nn

OFFLINE = {
    "bc": d3rlpy.algos.BCConfig,
    "td3bc": d3rlpy.algos.TD3PlusBCConfig,
    "awac": d3rlpy.algos.AWACConfig,
    "iql": d3rlpy.algos.IQLConfig,
    "rebrac": d3rlpy.algos.ReBRACConfig,
    "cql": d3rlpy.algos.CQLConfig,
}
ONLINE = {
    "sac": (stable_baselines3.SAC, "Pendulum-v1", 256),
    "td3": (stable_baselines3.TD3, "Pendulum-v1", 256),
    "dqn": (partial(stable_baselines3.DQN, exploration_initial_eps=0.05), "CartPole-v1", 128),
}


def atari_updates() -> Callable[[int], object]:
    """DQN's bare update in PyTorch, on one fixed batch of 32. Its layers are ours, padded as "same"."""
    q = nn.Sequential(
        *(
            nn.Conv2d(4, 32, 8, 4, 2),
            nn.ReLU(),
            nn.ZeroPad2d((1, 2, 1, 2)),
            nn.Conv2d(32, 64, 4, 2),
            nn.ReLU(),
        ),
        *(
            nn.Conv2d(64, 64, 3, 1, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(7744, 512),
            nn.ReLU(),
            nn.Linear(512, 3),
        ),
    )
    target, optimiser = copy.deepcopy(q), torch.optim.Adam(q.parameters(), 6.25e-5)
    frames = torch.randint(256, (2, 32, 4, 84, 84), dtype=torch.uint8)

    def fit(steps: int) -> None:
        for _ in range(steps):
            with torch.no_grad():
                wanted = 1 + 0.99 * target(frames[1] / 255).amax(1)
            optimiser.zero_grad()
            (q(frames[0] / 255)[:, 0] - wanted).square().mean().backward()
            optimiser.step()

    fit(10)
    return fit


@cache
def warmed_up(name: str) -> Callable[[int], object]:
    """A function that trains for some more steps. Set-up and the first steps are already behind it."""
    if name == "atari":
        return atari_updates()
    if name in ONLINE:
        algorithm, env, batch_size = ONLINE[name]
        sizes = {"batch_size": batch_size, "policy_kwargs": {"net_arch": [256, 256]}}
        model = algorithm("MlpPolicy", env, learning_rate=3e-4, device="cpu", **sizes)
        model.learn(model.learning_starts + 20)
        return lambda steps: model.learn(steps, reset_num_timesteps=False)
    logs = d3rlpy.dataset.MDPDataset(**np.load(sys.argv[1]))
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    agent = OFFLINE[name](batch_size=256, observation_scaler=scaler).create()
    silent = d3rlpy.logging.NoopAdapterFactory()

    def fit(steps: int) -> object:
        return agent.fit(logs, steps, steps, show_progress=False, logger_adapter=silent)

    fit(20)
    return fit


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    for line in sys.stdin:
        name, steps = line.split()
        train = warmed_up(name)
        started = time.perf_counter()
        train(int(steps))
        print(int(steps) / (time.perf_counter() - started), flush=True)
