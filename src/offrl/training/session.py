"""An agent's state on the device, and the ways to look at it. Subclasses say where batches come from."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from offrl.algorithms import Agent
from offrl.algorithms.registry import as_online
from offrl.batch import DRAW_WEIGHT, Batch, Metrics
from offrl.data import Dataset
from offrl.data.conditions import charged_rewards
from offrl.data.digests import sketch
from offrl.errors import InputError, RunError
from offrl.nn.arrays import fill, name_arrays
from offrl.policy import Policy
from offrl.replay import Replay
from offrl.runs import TrialFolder, add_trials, open_run, trial_name
from offrl.spec import Spec
from offrl.storage import Arrays, make_folder, spare_inputs
from offrl.training import health
from offrl.training.buffer import Buffer
from offrl.training.checkpoint import Checkpoint
from offrl.training.loop import Carry, calls, draw, offline_program, shape_for, update_on
from offrl.training.randomness import Streams, key_at
from offrl.training.trained import Trained

BLOCK_SECONDS = 0.25  # How long training runs between looks at the progress bar and Ctrl-C.
_DESCRIBING = (  # What a policy keeps of its recipe.
    "agent seed settings choices fingerprint schema env_preset env evaluation label parent task "
    "reference_returns"
)

_draw, _update_on = jax.jit(draw), jax.jit(update_on, static_argnames=("actor_turn", "online"))


class DivergedError(RunError):
    pass


def initial_state(agent: Agent, spec: Spec, seed: int, online: bool) -> Any:
    state = agent.init(np.random.default_rng(seed), spec)
    return as_online(agent, spec).go_online(state) if online else state


def annotations_of(agent: Agent, state: Any, data: Dataset | None, online: bool) -> Arrays:
    """New rows have none of an agent's own columns, so online the logs keep their weights alone."""
    columns = agent.needs().columns
    if not data or not columns or (online and DRAW_WEIGHT not in columns):
        return {}
    annotations = agent.annotate(state, data)
    return {DRAW_WEIGHT: annotations[DRAW_WEIGHT]} if online else annotations


class Session(ABC):
    """One trial in training. `offrl.start` gives one, and so does each call of a callback."""

    step: int  # What `--steps` counts.
    updates: int

    def __init__(
        self,
        agent: Agent,
        start: Checkpoint,
        buffer: Buffer,
        data: Dataset | None,
        replay: Replay | None = None,
    ) -> None:
        recipe, preparation = start.recipe, start.preparation
        self.agent, self.start, self.buffer, self.step = agent, start, buffer, start.step
        self.streams = Streams.of(recipe.seed)
        state = fill(initial_state(agent, preparation.spec, recipe.seed, recipe.online), start.state)
        if replay is None:
            replay = buffer.build(start, data, annotations_of(agent, state, data, recipe.online))
        self.replay, priorities = replay, buffer.priorities(start)
        self.shape = shape_for(agent, state, priorities, self.replay, self.streams, recipe.online)
        self.carry = Carry(state, self._totals(start.totals), priorities)
        self.largest_reward = 1.0
        self.data, self.logged_return = data, recipe.logged_return(data)
        if data is not None:
            self.largest_reward = np.abs(preparation.rewards(charged_rewards(data), data.terminals)).max(
                initial=1
            )

    @abstractmethod
    def advance(self, stop: int) -> None:
        """Train until step `stop`. Online it may return sooner, once `BLOCK_SECONDS` have passed."""

    @property
    def state(self) -> Any:
        """A copy of the agent's networks and optimisers. Assign one of the same shapes to go on from that."""
        return jax.tree.map(jnp.array, self.learnt().state)

    @state.setter
    def state(self, state: Any) -> None:
        if self.carry.state is None:
            raise InputError("A vectorised trial's state cannot be replaced. Train with vectorise=False.")
        self.carry = self.carry._replace(state=fill(self.carry.state, name_arrays(state)))

    def batch(self, step: int | None = None) -> Batch:
        """A batch as `update` gets it. On logs it is the one of update number `step`, by default the next."""
        step = self.step if step is None else step
        key = key_at(self.streams.batch, jnp.int32(step))
        return _draw(self.agent, self.learnt().priorities, self._replay_at(step), key)[1]

    def update(self, state: Any, batch: Batch, step: int) -> tuple[Any, Metrics]:
        """What update number `step` makes of a state and a batch. The session itself does not change."""
        turn, online = (step + 1) % self.shape.period == 0, self.shape.online
        return _update_on(self.agent, state, batch, self.streams, np.int32(step), turn, online)

    def trained(self) -> Trained:
        """The agent as it is now, to ask for Q-values."""
        return Trained(self.agent, self.state, self.policy(), self.start.preparation.rewards)

    def save(self, out: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a run folder, as `train` does. `force` discards the trials that it holds."""
        recipe, checkpoint, policy = self.start.recipe, self.checkpoint(), self.policy()
        name = trial_name(recipe.task, recipe.label or recipe.agent, recipe.seed)
        for file in TrialFolder(Path(out, name)).files:
            spare_inputs(file, map(Path, (recipe.source or {}).get("data", ())))
        with open_run(Path(out), [name], force) as (folder,):
            if folder.checkpoint.exists():
                raise InputError(
                    f"{folder.path} exists. Choose another folder, or overwrite it with force=True."
                )
            add_trials(Path(out), [name])
            make_folder(folder.path)
            checkpoint.save(folder.checkpoint)
            policy.save(folder.policy, force=True)

    def learnt(self) -> Carry:
        return self.carry

    def metrics(self) -> dict[str, float]:
        """The mean of each metric since `reset_metrics`."""
        sums, counts = np.array(self.carry.totals).tolist()
        rows = zip(self.shape.metrics, sums, counts, strict=True)
        return {name: total / count for name, total, count in rows if count}

    def reset_metrics(self) -> None:
        self.carry = self.carry._replace(totals=self._totals({}))

    def checkpoint(self) -> Checkpoint:
        self.check_health()
        state, _, priorities = self.learnt()
        arrays = name_arrays(state)
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise self.diverged(f"{name} is no longer finite")
        buffer = self.buffer.arrays(self.replay, priorities)
        totals = dict(zip(self.shape.metrics, np.array(self.carry.totals).T, strict=True))
        return replace(self.start, step=self.step, state=arrays, buffer=buffer, totals=totals)

    def policy(self) -> Policy:
        """The policy as it is now."""
        about = {name: getattr(self.start.recipe, name) for name in _DESCRIBING.split()}
        about |= {
            "steps": self.step,
            "is_clone": self.agent.is_clone,
            "sketch": self.data and sketch(self.data),
            "logged_return": self.logged_return,
        }
        return Policy(self.start.preparation.observations, self.agent.policy(self.learnt().state), about)

    def check_health(self) -> None:
        metrics = self.metrics()
        for name, value in metrics.items():
            if not np.isfinite(value):
                raise self.diverged(f"{name} is {value}")
        if self.agent.discount < 1:
            possible = self.largest_reward / (1 - self.agent.discount)
            q = health.mean_q(metrics)
            if abs(q) > 1000 * possible:
                raise self.diverged(f"Q is {q:.3g}, and the rewards allow about {possible:.3g}")

    def check_result(self, metrics: dict[str, Any]) -> None:
        """At the end, since a run may recover on its way. Online, acting shows what a policy is worth."""
        if self.data is None or self.start.recipe.online:
            return
        agent, logs = self.agent, (self.start.preparation, self.data)
        symptom = health.impossible_values(agent, *logs, health.mean_q(metrics))
        if symptom := symptom or health.stuck_actor(agent, self.learnt().state, self.policy(), *logs):
            raise self.diverged(symptom)

    def diverged(self, symptom: str) -> DivergedError:
        return DivergedError(
            f"{self.start.recipe.agent} diverged by step {self.step:,}: {symptom}. Lower the learning rates, "
            "stay nearer to cloning, or look for wild values with `offrl inspect`."
        )

    def _advance_among(self, sessions: Sequence[Self], stop: int) -> dict[Session, RunError]:
        """All the `sessions` that share its program. It gives the failures that concern just one."""
        self.advance(stop)
        return {}

    def _replay_at(self, step: int) -> Replay:
        return self.replay

    def _totals(self, saved: Arrays) -> jax.Array:
        pairs = np.array([saved.get(name, (0, 0)) for name in self.shape.metrics], np.float32)
        return jax.device_put(pairs.reshape(-1, 2).T.copy())


class OfflineSession(Session):
    """Every batch comes from the logs, and a step is an update."""

    def __init__(self, agent: Agent, start: Checkpoint, data: Dataset, replay: Replay | None = None) -> None:
        super().__init__(agent, start, Buffer(agent, start, None if replay else data), data, replay)
        self._traced_agent = jax.device_put(agent)
        self.advance(self.step)  # Compiles now, so that later calls time only the updates.

    def advance(self, stop: int) -> None:
        if not isinstance(stop, Integral) or not self.step <= stop < 2**31:
            raise InputError(
                f"The session is at step {self.step:,}. Give a later one to stop at, not {stop!r}."
            )
        self._update_until(int(stop))

    def _update_until(self, stop: int) -> None:
        run = offline_program(self.shape)
        for span in calls(self.shape, self.step, stop):
            self.carry = run(self._traced_agent, self.carry, self.replay, self.streams, *span)
        jax.block_until_ready(self.carry.totals)
        self.step = self.updates = stop
