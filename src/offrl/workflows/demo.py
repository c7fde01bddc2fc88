"""`offrl.demo`: the whole path from logs to an ONNX file, with nothing to download."""

from __future__ import annotations

import io
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from offrl.algorithms.td3bc import TD3BC
from offrl.envs.make import make_env
from offrl.storage import write_atomically
from offrl.workflows.arguments import PathLike
from offrl.workflows.evaluate import evaluate
from offrl.workflows.export import export
from offrl.workflows.train import train

ENV = "Pendulum-v1"
LOGGED_SEEDS = range(1000, 1200)
JUDGING_EPISODES = 20  # Seeds from 0, for the controller and the policy alike. Neither has met them.
# Small networks for speed, and weak cloning because these logs are not worth copying.
AGENT = TD3BC(
    alpha=40,
    hidden=(64, 64),
    batch_size=128,
    actor_lr=2e-3,
    critic_lr=2e-3,
    tau=0.02,
    actor_schedule="cosine",
)
STEPS = 20_000


@dataclass(frozen=True)
class Demo:
    """The returns of the logged controller and the learnt policy, and the files left behind."""

    return_before: float
    return_after: float
    logs: Path
    policy: Path
    onnx: Path


def demo(out: PathLike = "runs/demo", *, force: bool = False, progress: bool = True) -> Demo:
    """Log a poor Pendulum controller, learn a better policy from those logs alone, and export it."""
    logs = _log_poor_controller(LOGGED_SEEDS)
    run = train(AGENT, logs, steps=STEPS, out=out, force=force, progress=progress)
    logs_path, packed = run.folder / "logs.npz", io.BytesIO()
    np.savez(packed, allow_pickle=False, **logs)
    write_atomically(logs_path, packed.getvalue())
    return Demo(
        return_before=float(
            _log_poor_controller(range(JUDGING_EPISODES))["rewards"].sum() / JUDGING_EPISODES
        ),
        return_after=evaluate(run.policy, ENV, episodes=JUDGING_EPISODES).mean_return,
        logs=logs_path,
        policy=run.trials[0].policy_path,
        onnx=export(run.policy, run.folder / "policy.onnx", force=True),
    )


def _log_poor_controller(seeds: range) -> dict[str, np.ndarray]:
    """It pushes towards upright, too weakly to get there and with an unsteady hand."""
    rows = []
    with closing(make_env(ENV)) as env:
        for seed in seeds:
            rng = np.random.default_rng([seed, 1])
            (observation, _), timeout = env.reset(seed=seed), False
            while not timeout:
                _, sine, speed = observation
                action = np.clip(rng.normal(-0.5 * sine - 0.02 * speed, 1.5, 1), -2, 2).astype(np.float32)
                next_observation, reward, terminal, timeout, _ = env.step(action)
                rows.append((observation, action, reward, next_observation, terminal, timeout))
                observation = next_observation
    names = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return {name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}
