"""`offrl.assess`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from offrl.assessment import Assessment, PolicyFunction, fit_models, judge
from offrl.assessment.controllers import Controller
from offrl.assessment.episodes import Episodes
from offrl.assessment.models import too_small
from offrl.data import Dataset
from offrl.data.digests import episodes_seen
from offrl.data.schema import SchemaSource
from offrl.data.selection import select_episodes
from offrl.errors import check_counts
from offrl.policy import Policy
from offrl.runs import load_policy
from offrl.storage import prepare_output
from offrl.workflows.arguments import Logs, PathLike, read_logs


def assess(
    policy: Policy | PathLike | PolicyFunction,
    data: Dataset | Logs,
    *,
    report: PathLike | None = None,
    force: bool = False,
    seed: int = 0,
    fqe: bool = False,
    schema: SchemaSource | None = None,
    **options: Any,
) -> Assessment:
    """Judge from logs alone whether a policy is better than the controller that made them.

    Args:
        policy: One of ours, or any function from a batch of observations to actions, both in the logs' units.
            For discrete actions it may give probabilities, and it is given `mask` if it has that parameter.
        data: Episodes that the policy was not trained on. Any that it was are left out, if enough remain.
        report: Also write an HTML report here.
        force: Overwrite that file.
        seed: Fixes every random draw.
        fqe: Add bounded fitted Q evaluation as a second opinion.
        schema: With `options`, as for `offrl.load`. They override the table flags that a policy remembers.
    """
    check_counts(0, seed=seed)
    if report is not None:
        prepare_output(Path(report), force)
    policy = policy if isinstance(policy, Policy) or callable(policy) else load_policy(policy)
    about = policy.about if isinstance(policy, Policy) else {}
    read = read_logs(data, about.get("schema"), schema, options)
    logs, set_aside = read, 0
    Controller(policy, Episodes(logs)).try_out()

    seen = episodes_seen(about, logs)
    if seen is not None and seen.any() and not seen.all():
        fresh = select_episodes(logs, ~seen)
        if not too_small(Episodes(fresh)):
            logs, set_aside = fresh, int(seen.sum())
    found = judge(policy, fit_models(logs, seed=seed), fqe=fqe, set_aside=set_aside)
    if report is not None:
        from offrl.reporting.verdict import write_report  # Matplotlib is slow to import.

        write_report(Path(report), found, read, about)
    return found
