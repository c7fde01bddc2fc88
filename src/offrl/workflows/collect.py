"""`offrl.collect`."""

from __future__ import annotations

import json
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from gymnasium.vector import VectorEnv

from offrl.data import Dataset, load, write_minari
from offrl.data.formats.minari_writer import prepare_folder
from offrl.envs import EnvError, EnvSource, closing_quietly
from offrl.envs.collector import Collector, Step
from offrl.envs.make import make_vector_env, prepared
from offrl.envs.rollout import random_actions
from offrl.envs.spaces import ENV_MASK, check_fit, gives_masks, minari_space, spec_of
from offrl.errors import InputError, check_counts
from offrl.experiments.results import Run, as_policy
from offrl.policy import Policy
from offrl.progress import show_progress
from offrl.spec import MASK, Discrete, Observations, Spec
from offrl.storage import PathLike, writing

logger = logging.getLogger(__name__)


def collect(
    env: EnvSource,
    policy: Policy | Run | PathLike = "random",
    *,
    steps: int,
    out: PathLike,
    env_preset: str | None = None,
    seed: int = 0,
    sample: bool = False,
    force: bool = False,
    progress: bool = True,
) -> Dataset:
    """Act in an environment, and write what happened as a Minari dataset.

    If the environment fails or Ctrl-C is pressed, the steps so far are written before the error is raised.

    Args:
        env: A Gymnasium id, or a function that makes an environment or a vector environment.
        policy: A policy, its file or run, or "random" for uniformly random actions.
        steps: Decisions in all. Episodes that are unfinished then end in a time-out.
        out: The dataset's folder.
        env_preset: How to play an id from pixels. By default, as the policy was trained.
        seed: Fixes the episodes and the actions.
        sample: Draw actions from the policy's distribution. By default it acts greedily.
        force: Replace a Minari dataset that is in `out`.
        progress: Show progress on standard error.
    """
    check_counts(1, steps=steps)
    check_counts(0, seed=seed)
    folder = Path(out).resolve()
    prepare_folder(folder, force)
    actor = None if policy == "random" else as_policy(policy)
    if actor:
        env = prepared(env, env_preset or actor.about.get("env_preset"), actor.spec.history)
    else:
        env = prepared(env, env_preset)
    with closing_quietly(make_vector_env(env, 1)) as vector:
        spaces = vector.single_observation_space, vector.single_action_space
        if actor:
            check_fit(actor.spec, *spaces)
        spec, rng = spec_of(*spaces, bounded=actor is None), np.random.default_rng(seed)
        collector = Collector(vector, spec.with_masks() if gives_masks(vector) else spec, int(seed))

        def choose(observations: Observations) -> np.ndarray:
            if actor is None:
                return random_actions(collector, rng)
            known = _known_masks(observations, collector.spec, actor.spec)
            return actor.decide(observations | known, rng if sample else None, collector.actuators)

        taken: list[Step] = []
        try:
            _act(collector, choose, steps, taken, progress)
        except (EnvError, KeyboardInterrupt):
            if taken:
                if (folder / "data").exists():  # A fragment must not replace a whole dataset.
                    with writing(folder.parent):
                        folder = Path(tempfile.mkdtemp(prefix=f"{folder.name}-partial-", dir=folder.parent))
                _write(_as_dataset(collector.spec, taken, steps), vector, folder, force)
                logger.warning(f"The steps so far are kept in {folder}.")
            raise
        _write(_as_dataset(collector.spec, taken, steps), vector, folder, force)
    return load(folder)


def _known_masks(observations: Observations, offered: Spec, known: Spec) -> Observations:
    """A policy knows only the actions that its logs had."""
    if MASK not in observations:
        if known.masked:
            raise InputError(f"The policy needs masks. Make each reset and step return info['{ENV_MASK}'].")
        return {}
    assert isinstance(offered.action, Discrete)
    assert isinstance(known.action, Discrete)
    return {MASK: observations[MASK][:, offered.action.indices(known.action.values)]}


def _act(
    collector: Collector,
    choose: Callable[[Observations], np.ndarray],
    steps: int,
    taken: list[Step],
    visible: bool,
) -> None:
    collector.begin({})
    done, started = 0, time.perf_counter()
    with show_progress("collect", steps, "steps", visible) as report:
        while done < steps:
            taken.append(collector.step(choose(collector.observations)))
            done += int(taken[-1].real.sum())
            if len(taken) % 1000 == 0 or done >= steps:
                report(min(done, steps), done / (time.perf_counter() - started), None)


def _as_dataset(spec: Spec, taken: list[Step], steps: int) -> Dataset:
    real = np.array([step.real for step in taken])
    real &= real.cumsum().reshape(real.shape) <= steps

    def by_environment(columns: list[np.ndarray]) -> np.ndarray:
        return np.stack(columns, axis=1)[real.T]

    ends = by_environment([step.ends for step in taken])
    ends[real.sum(axis=0).cumsum() - 1] = True  # Each environment's last episode stops where the run did.
    actions = by_environment([step.actions for step in taken])
    rewards = by_environment([step.rewards for step in taken]).astype(np.float32)
    action, names = spec.action, taken[0].observations
    return Dataset(
        spec=spec,
        observations={name: by_environment([s.observations[name] for s in taken]) for name in names},
        actions=actions - action.start if isinstance(action, Discrete) else actions.reshape(len(ends), -1),
        rewards=rewards,
        next_observations={
            name: by_environment([s.next_observations[name] for s in taken]) for name in names
        },
        terminals=by_environment([step.terminals for step in taken]),
        ends=ends,
        returns=np.bincount(ends.cumsum() - ends, rewards),
        rows=len(ends),
    )


def _write(dataset: Dataset, env: VectorEnv, folder: Path, force: bool) -> None:
    spaces = (
        json.dumps(minari_space(env.single_observation_space)),
        json.dumps(minari_space(env.single_action_space)),
    )
    env_spec = None
    with suppress(AttributeError, TypeError, ValueError):  # Not every environment can describe itself.
        env_spec = env.get_attr("spec")[0].to_json()  # type: ignore[attr-defined]
    write_minari(dataset, folder, spaces=spaces, env_spec=env_spec, force=force)
