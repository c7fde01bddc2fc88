"""`offrl.auto`."""

from __future__ import annotations

import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from offrl.assessment import Assessment, fit_models, judge
from offrl.assessment.eras import with_eras
from offrl.assessment.likeness import likeness
from offrl.assessment.models import FirstLook
from offrl.data import Dataset
from offrl.data.history import with_history
from offrl.data.vetting import Logs
from offrl.errors import InputError, check_counts
from offrl.experiments.search.budget import Budget
from offrl.experiments.search.candidates import NAMES, ON_ALL, Candidate, reason_for
from offrl.experiments.search.cross_fitting import FEW_EPISODES, judge_cross_fitted
from offrl.experiments.search.history import choose_history
from offrl.experiments.search.making import CANDIDATES
from offrl.experiments.search.record import SearchState
from offrl.experiments.search.searching import Search
from offrl.experiments.search.split import split
from offrl.experiments.search.standing import Outlook, deployment
from offrl.options.schema import SchemaSource, settle, states
from offrl.policy import Policy
from offrl.reporting.verdict import Selection, write_report
from offrl.runs import (
    SEARCH,
    TrialFolder,
    discard_run,
    holding,
    load_policy,
    remove,
    remove_if_empty,
    trials_in,
)
from offrl.storage import PathLike, spare_inputs
from offrl.training.checkpoint import Checkpoint
from offrl.workflows.arguments import files_of, read_logs
from offrl.workflows.export import export

logger = logging.getLogger(__name__)

ONNX, REPORT = "policy.onnx", "report.html"


@dataclass(frozen=True)
class Auto:
    """The policy that was chosen, the verdict on it from the held-out episodes, and the files left behind."""

    assessment: Assessment
    chosen: str
    choice: str  # Why, in words.
    candidates: tuple[Candidate, ...]
    policy: Policy = field(repr=False, compare=False)
    policy_path: Path
    onnx: Path | None  # None where nothing is fit to deploy.
    report: Path
    advice: str  # What to do with the policy, in words.

    @property
    def history(self) -> int:
        """How many observations the policy takes, or 0 for just the present one."""
        return self.policy.spec.history

    @property
    def verdict(self) -> str:
        return self.assessment.verdict

    def to_json(self) -> dict[str, Any]:
        choice = {
            "chosen": self.chosen,
            "choice": self.choice,
            "advice": self.advice,
            "history": self.history,
            "candidates": list(map(asdict, self.candidates)),
        }
        paths = {"policy": self.policy_path, "onnx": self.onnx, "report": self.report}
        return self.assessment.to_json() | choice | {name: path and str(path) for name, path in paths.items()}


def auto(
    data: Dataset | Logs,
    *,
    out: PathLike,
    budget: str | float = "10m",
    holdout: float | None = None,
    history: int | None = None,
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
        holdout: The share of the episodes that is kept for the verdict. By default half, and where they are
            few the pick then learns from those too.
        history: How many observations the policy sees. By default the logs decide, and 0 is just the present.
        seed: Fixes every random draw.
        force: Discard what `out` holds of an earlier search.
        progress: Show progress on standard error.
        schema: With `options`, as for `offrl.load`.
    """
    check_counts(0, seed=seed)
    clock, folder, seed = Budget(budget, progress), Path(out), int(seed)
    logs, stated = _read(data, history, schema, options)
    for output in folder / ONNX, folder / REPORT:
        spare_inputs(output, files_of(logs, schema))
    uses_all, holdout = holdout is None and logs.episodes < FEW_EPISODES, 0.5 if holdout is None else holdout
    parts = split(logs := with_eras(logs), holdout, seed)
    with holding(folder, SEARCH, force):
        if force:
            _discard(folder)
        asked = {
            "logs": logs.fingerprint,
            "columns": logs.spec.to_json(),
            "holdout": holdout,
            "use of the held-out episodes": uses_all,
            "seed": seed,
            "held-out episodes": parts.held_out.fingerprint,  # Naming a time column changes them.
            "history": stated,
        }
        state = SearchState.open(folder, asked)
        clock.say("Studying the logs")
        if state.history is None:
            state.history = 0 if stated else choose_history(parts.training, seed)
        logs, parts = with_history(logs, state.history), parts.with_history(state.history)
        whole = replace(logs, warnings=())  # They have been said.
        outlook, everything = Outlook(parts.training, seed), FirstLook(whole, seed)
        if state.holds_out is None:
            state.holds_out = outlook.needs_holdout(parts.held_out, whole, clock.seconds)
        state.save(folder)

        learnt = outlook if state.holds_out else everything
        if state.holds_out:
            clock.say(f"Modelling the {parts.held_out.episodes:,} held-out episodes")
            with clock.timing("models"):  # First, since it cannot be skipped. It sees no policy.
                models = fit_models(parts.held_out, seed=seed)
        else:
            models = everything.unfitted()
        search, training = Search(learnt, folder, state, clock), learnt.data
        field = outlook.field(training, state.holds_out)
        chosen = search.run(field, everything if uses_all and models.fit else None)

        clock.say(f"Judging {chosen}")
        policy, candidates = _promote(search.folder_of(chosen), folder, logs), tuple(state.candidates)
        if chosen.endswith(ON_ALL):
            assessment, like = judge_cross_fitted(policy, search, models, everything.fitted()), None
        else:
            assessment = judge(policy, models)
            like = (
                likeness(policy, models) if state.holds_out and assessment.verdict == "inconclusive" else None
            )
        allowed, advice = deployment(assessment, like, outlook.supports(training) or not state.holds_out)
        choice = reason_for(chosen, candidates) + _history_words(state.history)
        if outlook.is_large and not state.holds_out:
            choice += (
                " These logs need larger models for a verdict, which take a larger --budget, and --force."
            )
        method = parts.method if state.holds_out else None
        selection = Selection(candidates, chosen, choice, advice, training.episodes, method)
        onnx = export(policy, folder / ONNX, force=True) if allowed else None
        report = write_report(folder / REPORT, assessment, logs, policy, selection)
    if not allowed and (folder / ONNX).exists():
        logger.warning(f"{folder / ONNX} is from an earlier call, and is not fit to deploy.")
    if clock.spent > 1.2 * clock.seconds:
        logger.warning(
            f"This took {clock.spent:.0f} s, over the budget. One policy and a verdict are never skipped."
        )
    path = TrialFolder(folder).policy
    return Auto(assessment, chosen, choice, candidates, policy, path, onnx, report, advice)


def _read(
    data: Dataset | Logs, history: int | None, schema: SchemaSource | None, options: dict[str, Any]
) -> tuple[Dataset, bool]:
    """The logs, and whether the user has stated their history, even as 0."""
    if isinstance(data, Dataset):
        logs = with_history(read_logs(data, None, schema, options), settle({"history": history}).history)
    else:
        logs = read_logs(data, None, schema, options | {"history": history})
    if history not in (None, logs.spec.history):
        raise InputError(
            f"These logs cannot be given a history of {history}: they have one already, or their observation "
            "is not one vector. Leave out --history."
        )
    return logs, history is not None or states(schema, "history") or logs.spec.history > 0


def _history_words(length: int) -> str:
    if not length:
        return ""
    return (
        f" It sees the last {length} observations, since the logged actions depend on more than the present "
        f"one: its input is [batch, {length}, features], oldest first."
    )


def _promote(candidate: Path, folder: Path, logs: Dataset) -> Policy:
    """Make `folder` a trial that holds the very policy that was trained. Fine-tuning replays all the logs."""
    (trial,), final = trials_in(candidate), TrialFolder(folder)
    saved = Checkpoint.load(trial.checkpoint)
    recipe = replace(saved.recipe, fingerprint=logs.fingerprint, source=dict(logs.source or {}) or None)
    replace(saved, recipe=recipe).save(final.checkpoint)
    load_policy(trial.policy).save(final.policy, force=True)
    return load_policy(final.policy)


def _discard(folder: Path) -> None:
    """Just what an earlier search wrote."""
    if not (folder / SEARCH).exists():
        return
    names = set(NAMES)
    with suppress(InputError):  # An earlier release had other candidates.
        names.update(each.name for each in SearchState.open(folder, {}).candidates)
    remove(folder / REPORT, folder / ONNX)  # First, so that no verdict outlives its policy.
    remove(TrialFolder(folder).policy, TrialFolder(folder).checkpoint)
    for run in (folder / CANDIDATES).glob("*/"):
        if run.name.removesuffix(ON_ALL) in names:
            remove(TrialFolder(run).policy, TrialFolder(run).checkpoint)  # Some are bare trials.
            discard_run(run)
    remove_if_empty(folder / CANDIDATES)
    remove(folder / SEARCH)
