"""An agent's state on the device, advancing on logs alone."""

from __future__ import annotations

from dataclasses import replace

import jax
import numpy as np

from offrl.algorithms import ActorCritic, Agent
from offrl.data import Dataset
from offrl.errors import RunError
from offrl.policy import Policy
from offrl.replay import Replay
from offrl.training.checkpoint import Checkpoint, fill, name_arrays
from offrl.training.loop import Carry, compiled, plan_for, run_updates
from offrl.training.randomness import Streams


class DivergedError(RunError):
    pass


class Session:
    def __init__(self, agent: Agent, start: Checkpoint, data: Dataset) -> None:
        self.agent, self.start, self.step = agent, start, start.step
        table = start.preparation.table(data)
        self.replay = Replay.of(data.spec, table)
        self._largest_reward = float(np.abs(start.preparation.rewards(data.rewards, data.terminals)).max())
        self.streams = Streams.of(start.recipe.seed)
        state = fill(agent.init(np.random.default_rng(0), data.spec), start.state)
        self.plan = plan_for(agent, state, self.replay, self.streams, online=False)
        self.carry = Carry(state, self._no_totals())
        self._device_agent = jax.device_put(agent)
        self.advance(self.step)  # Compiles now, so that later calls time only the updates.

    @property
    def updates(self) -> int:
        return self.step

    def advance(self, stop: int) -> None:
        span = self.streams, np.int32(self.step), np.int32(stop)
        self.carry = compiled(run_updates, "carry")(
            self.plan, self._device_agent, self.carry, self.replay, *span
        )
        self.step = stop
        self._check_health()

    def metrics(self) -> dict[str, float]:
        """The mean of each metric since `reset_metrics`."""
        sums, counts = np.array(self.carry.totals).tolist()
        rows = zip(self.plan.metrics, sums, counts, strict=True)
        return {name: total / count for name, total, count in rows if count}

    def reset_metrics(self) -> None:
        self.carry = self.carry._replace(totals=self._no_totals())

    def checkpoint(self) -> Checkpoint:
        arrays = name_arrays(self.carry.state)
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise self._diverged(f"{name} is no longer finite")
        return replace(self.start, step=self.step, state=arrays)

    def policy(self) -> Policy:
        recipe = self.start.recipe
        about = {
            "agent": recipe.agent,
            "seed": recipe.seed,
            "steps": self.step,
            "settings": recipe.settings,
            "fingerprint": recipe.fingerprint,
        }
        return Policy(self.start.preparation.observations, self.agent.policy(self.carry.state), about)

    def _no_totals(self) -> jax.Array:
        return jax.device_put(np.zeros((2, len(self.plan.metrics)), np.float32))

    def _check_health(self) -> None:
        metrics = self.metrics()
        for name, value in metrics.items():
            if not np.isfinite(value):
                raise self._diverged(f"{name} is {value}")
        if isinstance(self.agent, ActorCritic) and self.agent.gamma < 1:
            possible = max(self._largest_reward, 1) / (1 - self.agent.gamma)
            if abs(metrics.get("q1", 0)) > 1000 * possible:
                raise self._diverged(f"Q is {metrics['q1']:.3g}, and the rewards allow about {possible:.3g}")

    def _diverged(self, symptom: str) -> DivergedError:
        return DivergedError(
            f"{self.start.recipe.agent} diverged by step {self.step:,}: {symptom}. Lower the learning rates, "
            "stay nearer to cloning, or look for wild values with `offrl inspect`."
        )
