"""d3rlpy's side of a race, in an environment of its own. Its arguments are the logs, and JSON."""

import json
import logging
import sys
from typing import Any

import d3rlpy
import numpy as np
import structlog
from stopwatch import EPISODES, EVERY, Stopwatch

CONFIGS = {
    "bc": d3rlpy.algos.BCConfig,
    "td3bc": d3rlpy.algos.TD3PlusBCConfig,
    "iql": d3rlpy.algos.IQLConfig,
    "awac": d3rlpy.algos.AWACConfig,
}


def evaluate(agent: Any, env: Stopwatch) -> None:
    for _ in range(EPISODES):
        (seen, _), ended = env.reset(), False
        while not ended:
            seen, _, terminated, truncated, _ = env.step(agent.predict(seen[None].astype(np.float32))[0])
            ended = terminated or truncated


def main(job: dict[str, Any]) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    d3rlpy.seed(job["seed"])
    arrays, steps = dict(np.load(sys.argv[1])), job["steps"]
    agent = CONFIGS[job["agent"]](
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(
            arrays["actions"].min(0), arrays["actions"].max(0)
        ),
    ).create()
    env = job.get("stopwatch") and Stopwatch(*job["stopwatch"])
    agent.fit(
        d3rlpy.dataset.MDPDataset(**arrays),
        steps,
        EVERY if env else steps,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        epoch_callback=(lambda *_: evaluate(agent, env)) if env else None,
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[2]))
