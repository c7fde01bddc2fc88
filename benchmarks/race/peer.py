"""d3rlpy's side of a race, in an environment of its own. Its one argument is JSON."""

import json
import logging
import sys
from typing import Any

import d3rlpy
import numpy as np
import structlog
from d3rlpy.models import VectorEncoderFactory
from d3rlpy.optimizers import AdamFactory, CosineAnnealingLRFactory
from stopwatch import EPISODES, EVERY, Stopwatch


def translated(ours: dict[str, Any], rewards: np.ndarray, steps: int) -> dict[str, Any]:
    """Its IQL has one rate for the critics and V, and it cannot measure values from their mean."""
    critic = VectorEncoderFactory(ours["critic_hidden"] or ours["hidden"])
    schedule = CosineAnnealingLRFactory(T_max=steps // ours.get("actor_delay", 1))
    shared = {
        "batch_size": ours["batch_size"],
        "gamma": ours["gamma"],
        "tau": ours["tau"],
        "n_critics": ours["critics"],
        "actor_learning_rate": ours["actor_lr"],
        "critic_learning_rate": ours["critic_lr"],
        "actor_encoder_factory": VectorEncoderFactory(ours["hidden"]),
        "critic_encoder_factory": critic,
        "actor_optim_factory": AdamFactory(lr_scheduler_factory=schedule),
        "reward_scaler": d3rlpy.preprocessing.MultiplyRewardScaler(1 / float(rewards.std())),
    }
    if "expectile" in ours:
        own = {"expectile": ours["expectile"], "weight_temp": ours["beta"], "value_encoder_factory": critic}
        return shared | own
    return shared | {"alpha": ours["alpha"], "update_actor_interval": ours["actor_delay"]}


def evaluate(agent: Any, env: Stopwatch) -> None:
    for _ in range(EPISODES):
        (seen, _), ended = env.reset(), False
        while not ended:
            seen, _, terminated, truncated, _ = env.step(agent.predict(seen[None].astype(np.float32))[0])
            ended = terminated or truncated


def main(job: dict[str, Any]) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    d3rlpy.seed(job["seed"])
    arrays, steps = dict(np.load(job["data"])), job["steps"]
    config = {"td3bc": d3rlpy.algos.TD3PlusBCConfig, "iql": d3rlpy.algos.IQLConfig}[job["agent"]]
    agent = config(
        observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(
            arrays["actions"].min(0), arrays["actions"].max(0)
        ),
        **translated(job["settings"], arrays["rewards"], steps) if job["settings"] else {},
    ).create()
    env = job["stopwatch"] and Stopwatch(*job["stopwatch"])
    agent.fit(
        d3rlpy.dataset.MDPDataset(**arrays),
        steps,
        EVERY if env else steps,
        show_progress=False,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        epoch_callback=(lambda *_: evaluate(agent, env)) if env else None,
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
