"""`offrl.auto`."""

from __future__ import annotations

import logging
import shutil
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from offrl.assessment import Assessment, Models, fit_models, judge
from offrl.assessment.episodes import Episodes
from offrl.assessment.models import FEWEST_EPISODES, too_small, too_wide
from offrl.data import Dataset
from offrl.data.schema import SchemaSource
from offrl.errors import InputError, RunError
from offrl.policy import Policy
from offrl.reporting.verdict import Selection, write_report
from offrl.runs import TrialFolder, holding, load_policy, trials_in
from offrl.search import record
from offrl.search.budget import Budget
from offrl.search.candidates import CLONE, Candidate, Entrant, choose, entrants
from offrl.search.split import Split, split
from offrl.training.checkpoint import Checkpoint
from offrl.workflows.arguments import Logs, PathLike, check_counts, read_logs
from offrl.workflows.export import export
from offrl.workflows.train import train

logger = logging.getLogger(__name__)

PROBE = 500  # Updates that tell how fast an agent trains.
REPORT_SECONDS = 3


@dataclass(frozen=True)
class Auto:
    """The policy that was chosen, the verdict on it from the held-out episodes, and the files left behind."""

    assessment: Assessment
    chosen: str
    choice: str  # Why, in words.
    candidates: tuple[Candidate, ...]
    policy_path: Path
    onnx: Path
    report: Path

    @property
    def verdict(self) -> str:
        return self.assessment.verdict

    @property
    def policy(self) -> Policy:
        return load_policy(self.policy_path)

    def to_json(self) -> dict[str, Any]:
        choice = {
            "chosen": self.chosen,
            "choice": self.choice,
            "candidates": list(map(asdict, self.candidates)),
        }
        paths = {"policy": self.policy_path, "onnx": self.onnx, "report": self.report}
        return self.assessment.to_json() | choice | {name: str(path) for name, path in paths.items()}


def auto(
    data: Dataset | Logs,
    *,
    out: PathLike,
    budget: str | float = "10m",
    holdout: float = 0.5,
    seed: int = 0,
    force: bool = False,
    progress: bool = True,
    schema: SchemaSource | None = None,
    **options: Any,
) -> Auto:
    """Train several policies on one part of the logs, choose one, and judge it once on the other part.

    Args:
        data: A dataset, or anything that `offrl.load` reads.
        out: The folder for the policy, its ONNX file and the report. The same call resumes it.
        budget: The most time to take: seconds, or text such as "90s" or "1h".
        holdout: The share of the episodes that is kept for the verdict.
        seed: Fixes every random draw.
        force: Discard what `out` holds of an earlier search.
        progress: Show progress on standard error.
        schema: With `options`, as for `offrl.load`.
    """
    check_counts(0, seed=seed)
    clock, folder = Budget(budget), Path(out)
    logs = read_logs(data, None, schema, options)
    parts = split(logs, holdout, seed)
    with holding(folder, record.NAME, force):
        if force:
            _discard(folder)
        asked = {
            "logs": logs.fingerprint,
            "columns": logs.spec.to_json(),
            "holdout": holdout,
            "seed": int(seed),
        }
        search = _Search(parts, folder, record.Record.open(folder, asked), clock, int(seed), progress)
        search.say(f"Modelling the {parts.held_out.episodes:,} held-out episodes")
        with clock.timing("models"):  # First, since it cannot be skipped. It sees no policy.
            models = fit_models(parts.held_out, seed=seed)
        chosen, choice = search.run()

        search.say(f"Judging {chosen} on the held-out episodes")
        policy = _promote(search.folder_of(chosen), folder, logs)
        assessment, candidates = judge(policy, models), tuple(search.record.candidates)
        selection = Selection(candidates, chosen, choice, parts.training.episodes, parts.method)
        onnx = export(policy, folder / "policy.onnx", force=True)
        report = write_report(folder / "report.html", assessment, logs, policy.about, selection)
    if clock.spent > 1.2 * clock.seconds:
        logger.warning(
            f"This took {clock.spent:.0f} s, over the budget. A clone and a verdict are never skipped."
        )
    return Auto(assessment, chosen, choice, candidates, TrialFolder(folder).policy, onnx, report)


@dataclass
class _Search:
    parts: Split
    folder: Path
    record: record.Record
    clock: Budget
    seed: int
    progress: bool
    models: Models | None = None  # Of the training episodes.

    def say(self, words: str) -> None:
        if self.progress:
            print(f"[{self.clock.spent:3.0f} s] {words}", file=sys.stderr, flush=True)

    def folder_of(self, name: str) -> Path:
        return self.folder / "candidates" / name

    def run(self) -> tuple[str, str]:
        """The chosen candidate's name, and why."""
        field, tried = entrants(self.parts.training), self.record.candidates
        self.record.save(self.folder)
        episodes = Episodes(self.parts.training)
        comparable = not too_small(episodes) and not too_wide(episodes)
        if self.record.chosen is None:
            waiting = field[len(tried) :] if comparable else field[len(tried) : 1]
            for position, entrant in enumerate(waiting):
                tried.append(self._try(entrant, len(waiting) - position, comparable))
                self.record.save(self.folder)
            self.record.chosen = choose(tried).name
            self.record.save(self.folder)
        if self.record.chosen not in (entrant.name for entrant in field):
            raise InputError(f"{self.folder / record.NAME} names no candidate. Start again with --force.")
        return self.record.chosen, self._reason(comparable)

    def _try(self, entrant: Entrant, waiting: int, comparable: bool) -> Candidate:
        candidate, costs = Candidate(entrant.name, entrant.words), self.clock.costs
        # Until something has been timed, the cost of the models is the best guide to this machine's speed.
        judging = costs.get("judging", costs["models"] / 5)
        overhead = judging + costs.get("starting", 0) + (0 if self.models else costs["models"])
        spare = self.clock.left - REPORT_SECONDS - judging - overhead
        if spare < judging and entrant.name != CLONE:
            return replace(candidate, doubt="There was no time to train it.")
        try:
            # Two candidates that are well trained are worth more than four that are not.
            policy = self._train(entrant, max(spare, 0) / min(waiting, 2))
        except RunError:
            if entrant.name == CLONE:
                raise
            return replace(candidate, doubt="Its training diverged.")
        candidate = replace(candidate, steps=policy.about["steps"])
        if not comparable or (self.models is None and spare < 2 * judging):
            return candidate
        if self.models is None:
            self.say(f"Modelling the {self.parts.training.episodes:,} training episodes")
            self.models = fit_models(self.parts.training, seed=self.seed)
        with self.clock.timing("judging"):
            return candidate.scored(judge(policy, self.models))

    def _train(self, entrant: Entrant, seconds: float) -> Policy:
        """In slices, each sized by the speed of the last. Stopping early changes no update before it."""
        self.say(f"Training {entrant.name}")
        agent, out = entrant.agent.replace(schedule_steps=entrant.steps), self.folder_of(entrant.name)
        steps = max((Checkpoint.load(each).step for each in out.glob("*/checkpoint.safetensors")), default=0)

        def train_to(steps: int, progress: bool) -> float:
            run = train(agent, self.parts.training, steps=steps, out=out, seed=self.seed, progress=progress)
            return run.trials[0].updates_per_second or 0

        least = entrant.steps // 5 if entrant.name == CLONE else 0
        with self.clock.timing("starting"):
            steps = max(steps, least, min(PROBE, entrant.steps))
            speed = train_to(steps, progress=False)
        deadline = self.clock.spent + seconds
        while steps < entrant.steps and (left := deadline - self.clock.spent) > 1:
            steps = min(entrant.steps, steps + max(1, int(0.7 * left * speed)))
            speed = train_to(steps, self.progress)
        return load_policy(out)

    def _reason(self, comparable: bool) -> str:
        chosen, (_, *others) = self.record.chosen, self.record.candidates
        if chosen != CLONE:
            return f"{chosen} was chosen: it beat the clone, with the best worst case of all that were tried."
        if not comparable:
            why = (
                f"Policies cannot be compared on these logs (that takes {FEWEST_EPISODES} training episodes, "
                "and no images)"
            )
        elif not any(each.steps for each in others):
            why = "The budget left no time for other policies"
        else:
            why = "No policy could be shown to beat cloning"
        return f"{why}, so this is the clone: a copy of the logged controller, without its noise."


def _promote(candidate: Path, folder: Path, logs: Dataset) -> Policy:
    """Make `folder` a trial that holds the very policy that was trained. Fine-tuning replays all the logs."""
    (trial,), final = trials_in(candidate), TrialFolder(folder)
    saved = Checkpoint.load(trial.checkpoint)
    recipe = replace(saved.recipe, fingerprint=logs.fingerprint, source=dict(logs.source or {}) or None)
    replace(saved, recipe=recipe).save(final.checkpoint)
    load_policy(trial.policy).save(final.policy, force=True)
    return load_policy(final.policy)


def _discard(folder: Path) -> None:
    if (folder / record.NAME).exists():
        shutil.rmtree(folder / "candidates", ignore_errors=True)
        for name in (
            "policy.safetensors",
            "checkpoint.safetensors",
            "policy.onnx",
            "report.html",
            record.NAME,
        ):
            (folder / name).unlink(missing_ok=True)
