"""The part of `offrl.auto` that compares candidates, within the time that is left."""

from __future__ import annotations

import logging
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from offrl import interrupts, progress
from offrl.algorithms import pace
from offrl.assessment import Models
from offrl.assessment.judging import judge_given
from offrl.assessment.models import FirstLook
from offrl.errors import InputError
from offrl.experiments.search.budget import Budget
from offrl.experiments.search.candidates import (
    CLONE,
    DIVERGED,
    NO_TIME,
    ON_ALL,
    TILT,
    Candidate,
    Entrant,
    choose,
)
from offrl.experiments.search.making import CANDIDATES, Maker
from offrl.experiments.search.record import SearchState
from offrl.machine import side_by_side
from offrl.runs import SEARCH
from offrl.training.session import DivergedError

logger = logging.getLogger(__name__)

REPORT_SECONDS = 3
LONGER_ON_ALL = 3  # Training and modelling twice the episodes is given this many times as long.
LEAST_EFFORT = 0.25  # Of the models that compare candidates.
COPIES, COMPILING_BYTES = 3, 200 * 10**6  # The memory that a candidate takes: of its logs, and besides.


class Search:
    def __init__(self, look: FirstLook, folder: Path, record: SearchState, clock: Budget) -> None:
        self.look, self.folder, self.record, self.clock = look, folder, record, clock
        self.models: Models | None = None  # Of the logs to learn from.
        self._turn = threading.Lock()

    def folder_of(self, name: str) -> Path:
        return self.folder / CANDIDATES / name

    def run(self, field: Sequence[Entrant], whole: FirstLook | None = None) -> str:
        """The chosen candidate's name. One that has no rival is not scored.

        If there is time, the pick is trained again on the `whole` logs.
        """
        tried = self.record.candidates
        if self.record.chosen is None:
            self._try_all(field)
            pick = choose(tried)
            self.record.chosen = self._again(pick, field, whole) if whole else pick.name
            self.record.save(self.folder)
        chosen = self.record.chosen
        if not re.fullmatch(r"\w[\w.-]*", chosen) or chosen not in (each.name for each in tried):
            raise InputError(f"{self.folder / SEARCH} names no candidate. Start again with --force.")
        planned = {entrant.name: entrant.steps for entrant in field}
        if any(each.steps < planned.get(each.name, 0) and each.doubt != DIVERGED for each in tried):
            logger.warning("The budget cut training short. To search for longer, raise it and add --force.")
        return chosen

    def _try_all(self, field: Sequence[Entrant]) -> None:
        """One to fall back on is made first. Its rivals then share the cores, and start in their order."""
        tried, places = self.record.candidates, {entrant.name: place for place, entrant in enumerate(field)}
        waiting = [entrant for entrant in field if entrant.name not in (each.name for each in tried)]

        def try_and_note(entrant: Entrant, maker: Maker) -> None:
            candidate = self._try(entrant, maker, compared=len(field) > 1)
            with self._turn:
                tried[:] = sorted([*tried, candidate], key=lambda each: places.get(each.name, len(field)))
                self.record.save(self.folder)
            progress.done(1)

        while waiting and not any(each.steps for each in tried):
            try_and_note(waiting.pop(0), self._maker(rivals=False))
        maker = self._maker(rivals=True)
        # NumPy's own threads would spin on the cores that the other candidates need.
        with progress.phase("candidates", len(waiting)), threadpool_limits(1), interrupts.never_lost():
            jobs = [partial(try_and_note, entrant, maker) for entrant in waiting]
            side_by_side(jobs, COPIES * self.look.data._bytes + COMPILING_BYTES)

    def _try(self, entrant: Entrant, maker: Maker, compared: bool) -> Candidate:
        candidate, needed = Candidate(entrant.name, entrant.words), not maker.rivals
        # A rival is worth starting only if it can be trained for as long again, and scored.
        least = self.clock.costs.get("models" if entrant.start and not maker.simulator else "starting", 0)
        if not needed and self._spare(scoring=True) < 2 * least:
            return replace(candidate, doubt=NO_TIME)
        if entrant.start and not self.record.candidates[0].steps:
            return replace(candidate, doubt=DIVERGED)
        try:
            with self.clock.timing(entrant.name):
                policy = maker.make(entrant)
        except DivergedError:
            if needed and (entrant.name == CLONE or not compared):
                raise
            return replace(candidate, doubt=DIVERGED)
        candidate = replace(candidate, steps=policy.about["steps"])
        if not compared or (needed and self._spare(scoring=True) < 0):
            return candidate
        models = self._fitted_models()
        with self.clock.timing("judging"):
            return candidate.scored(judge_given([], policy, models, brief=True))

    def _fitted_models(self) -> Models:
        with self._turn:
            if self.models is None:
                self.clock.say(f"Modelling the {self.look.data.episodes:,} training episodes")
                # Half of what is left is kept for the candidates that they are to compare.
                effort = self._spare(scoring=False) / 2 / max(self.clock.costs.get("models", 0), 1e-3)
                self.models = self.look.fitted(min(1, max(effort, LEAST_EFFORT)))
            return self.models

    def _again(self, pick: Candidate, field: Sequence[Entrant], whole: FirstLook) -> str:
        """The pick is trained again if it promises a gain, and there is time for that and for more models."""
        entrant, costs = next((each for each in field if each.name == pick.name), None), self.clock.costs
        needed = LONGER_ON_ALL * (costs.get(pick.name, costs["models"]) + costs["models"])
        if not entrant or pick.doubt or not pick.promises or self._spare(scoring=False) < needed:
            return pick.name
        maker = replace(self._maker(rivals=False), look=whole, suffix=ON_ALL)
        longer = entrant._replace(steps=max(entrant.steps, pace.steps_for(whole.data)))
        try:
            if entrant.start:
                maker.make(longer._replace(name=TILT, start=None))
            policy = maker.make(longer)
        except DivergedError:
            return pick.name
        if policy.about["steps"] < pick.steps:
            return pick.name
        words = f"{pick.name}, trained again on all the episodes"
        self.record.candidates.append(Candidate(pick.name + ON_ALL, words, policy.about["steps"]))
        return pick.name + ON_ALL

    def _maker(self, rivals: bool) -> Maker:
        return Maker(self.look, self.folder, self.clock, partial(self._spare, scoring=rivals), rivals)

    def _spare(self, scoring: bool) -> float:
        """The seconds that are left after the verdict and the report, and if asked after scoring one more."""
        models = self.clock.costs.get("models", 0)
        judging = self.clock.costs.get("judging", models / 20)
        spare = self.clock.left - REPORT_SECONDS - 2 * judging
        return spare - judging - (0 if self.models else LEAST_EFFORT * models) if scoring else spare
