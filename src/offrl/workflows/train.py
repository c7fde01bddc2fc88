"""`offrl.train`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from offrl.algorithms import Agent
from offrl.algorithms.mico import MICo
from offrl.algorithms.registry import agents_from
from offrl.data import Dataset
from offrl.data.vetting import Logs
from offrl.envs import EnvSource
from offrl.errors import check_counts
from offrl.experiments.planning import plan_training
from offrl.experiments.results import Run
from offrl.experiments.suites import tasks_of
from offrl.experiments.trials import run_trials
from offrl.experiments.variants import Changes, Sweep
from offrl.options.runs import Placement, RunOptions
from offrl.storage import PathLike
from offrl.training.trainer import Callback


def train(
    agent: Agent | str | Sequence[Agent | str],
    data: Dataset | Logs | None = None,
    *,
    steps: int | None = None,
    out: PathLike,
    env: EnvSource | None = None,
    env_preset: str | None = None,
    seed: int = 0,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    aux: MICo | str | None = None,
    precision: str | None = None,
    seeds: int = 1,
    sweep: Sweep | None = None,
    suite: PathLike | None = None,
    executor: str = "local",
    workers: int | None = None,
    vectorise: bool | None = None,
    trial_cpus: int = 1,
    trial_gpus: float = 0.0,
    track: str | Sequence[str] = (),
    envs: int = 1,
    eval_every: int | None = None,
    eval_episodes: int = 10,
    eval_sample: bool = False,
    patience: int | None = None,
    checkpoint_every: int | None = None,
    keep_checkpoints: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
    force: bool = False,
    progress: bool = True,
) -> Run:
    """Train one agent or several, on logs or else online. The same call with the same `out` resumes.

    Args:
        agent: An agent such as `offrl.IQL(beta=5)`, a name, or several of either.
        data: A dataset, or anything that `offrl.load` reads. Without it, agents learn by acting in `env`.
        steps: Updates in all, or decisions if online. More than last time extends the run.
            By default, those of the suite's task or of the preset, or as many as suit the logs.
        out: The run folder.
        env: A Gymnasium id, or a function that makes an environment or a vector environment.
            With `data`, it only evaluates.
        env_preset: How to play an id from pixels: "atari", "minatar" or "dmc-pixels". The policy keeps it.
        seed: Fixes the starting weights and every random draw.
        preset: "published", a benchmark's recipe or "fast", applied to each agent.
        settings: Changes on top of the preset, keyed by `KEY` or `AGENT.KEY`. Offline, the logs
            decide those that are left.
        aux: "mico", or `offrl.MICo(...)`, adds that loss to each agent that can take it.
        precision: "tensorfloat32" or "bfloat16" multiplies in that type, which pays on an accelerator.
        seeds: How many trials of each agent, with seeds that count up from `seed`.
        sweep: Values to try in every combination, keyed as `settings` are.
        suite: A TOML file of tasks, in place of `data` and `env`.
        executor: "local", or "ray" for the cluster at `RAY_ADDRESS`, or else one started here.
        workers: The most trials to train at once. On a CPU it is one for each core, and 1 uses this process.
        vectorise: Train trials as one program. By default, only on an accelerator.
        trial_cpus: The cores that each trial asks Ray for.
        trial_gpus: The share of a GPU that it asks for.
        track: Also log to "tensorboard", "wandb" or both.
        envs: Online, how many copies of the environment step together.
        eval_every: Steps between evaluations. By default a twentieth of the run, and at least 1,000.
        eval_episodes: Episodes in each evaluation, with seeds from the trial's own times this number.
        eval_sample: Evaluate with actions drawn from the policy's distribution.
        patience: Stop after this many evaluations in a row with no new best.
        checkpoint_every: Steps between checkpoints. By default there is one every 30 seconds.
        keep_checkpoints: Keep each of those, with its policy, in the trial's `checkpoints/step-N`.
        callbacks: Each is called as `callback(session, row)` whenever metrics are logged, and ends its
            trial by returning True. Trials then run in this process, unless you ask for workers or Ray.
        force: Discard the trials that `out` holds, and start again.
        progress: Show progress on standard error.
    """
    arguments = dict(locals())
    check_counts(0, seed=seed)
    check_counts(1, seeds=seeds)
    placement, changes = Placement.among(arguments), Changes(preset, aux, precision, settings, sweep)
    agents = agents_from(agent)
    tasks = [
        (task, RunOptions.among(arguments | {"env": task.env}))
        for task in tasks_of(suite, data, env, env_preset)
    ]
    plans = plan_training(agents, changes, tasks, range(seed, seed + seeds), Path(out))
    return run_trials(list(plans), placement, force, progress)
