"""From an entrant to its policy, within the time that is left. Several may be made at once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from offrl.assessment.models import FirstLook, Stream
from offrl.assessment.simulator import Simulator
from offrl.experiments.planning import plan_training
from offrl.experiments.search.budget import Budget
from offrl.experiments.search.candidates import TILT, Entrant
from offrl.experiments.search.optimising import optimise, save_beside
from offrl.experiments.suites import Task
from offrl.experiments.trials import run_trials
from offrl.experiments.variants import Changes
from offrl.options.runs import Placement, RunOptions
from offrl.policy import Policy
from offrl.runs import load_policy
from offrl.training.checkpoint import Checkpoint

CANDIDATES = "candidates"
PROBE = 300  # Updates that tell how fast an agent trains.


@dataclass
class Maker:
    look: FirstLook  # At the logs to learn from.
    folder: Path
    clock: Budget
    spare: Callable[[], float]  # The seconds that it may still take.
    rivals: bool  # What it makes can be done without, and shows no progress of its own.
    suffix: str = ""  # Of the folders that it writes.
    simulator: Simulator | None = None  # In which candidates are improved. It neither chooses nor judges.
    _fitting: threading.Lock = field(default_factory=threading.Lock)

    def make(self, entrant: Entrant) -> Policy:
        return self._from_tilt(entrant) if entrant.start else self._train(entrant)

    def _folder_of(self, name: str) -> Path:
        return self.folder / CANDIDATES / (name + self.suffix)

    def _from_tilt(self, entrant: Entrant) -> Policy:
        assert entrant.start is not None
        self.clock.say(f"Making {entrant.name} from tilt")
        policy = entrant.start(load_policy(self._folder_of(TILT)), self.look.episodes)
        if not self.look.episodes.discrete:
            with self._fitting:
                self.simulator = self.simulator or self.look.simulator(Stream.OPTIMISER)
            rng = np.random.default_rng([self.look.seed, Stream.OPTIMISER])
            policy = optimise(policy, self.simulator, rng, self.spare() / 2)
        return save_beside(policy, entrant.name, self._folder_of(TILT), self._folder_of(entrant.name))

    def _train(self, entrant: Entrant) -> Policy:
        """In slices, each sized by the speed of the last. Stopping early changes no update before it."""
        self.clock.say(f"Training {entrant.name}")
        agent, out = entrant.agent.replace(schedule_steps=entrant.steps), self._folder_of(entrant.name)
        steps, seeds = 0, range(self.look.seed, self.look.seed + 1)
        for saved in map(Checkpoint.load, out.glob("*/checkpoint.safetensors")):
            agent, steps = type(agent)(**saved.recipe.settings), saved.step  # It goes on as it began.

        def train_to(steps: int, progress: bool) -> float:
            tasks = [(Task(data=self.look.data), RunOptions(steps))]
            plans = list(plan_training([agent], Changes(), tasks, seeds, out))
            run = run_trials(plans, Placement(), force=False, progress=progress)
            return run.trials[0].updates_per_second or 0

        with self.clock.timing("starting"):
            steps = max(steps, min(PROBE if self.rivals else entrant.steps // 5, entrant.steps), 1)
            speed = train_to(steps, progress=False)
        while steps < entrant.steps and (left := self.spare()) > 1:
            steps = min(entrant.steps, steps + max(1, int(0.7 * left * speed)))
            speed = train_to(steps, self.clock.progress and not self.rivals)
        return load_policy(out)
