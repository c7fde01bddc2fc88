"""`offrl.monitor`."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from offrl.assessment.episodes import Episodes
from offrl.assessment.eras import with_eras
from offrl.assessment.policies import as_seen_by, require_fit
from offrl.data import Dataset
from offrl.data.episodes import first_rows
from offrl.data.rules import under_rules_of
from offrl.data.selection import select_episodes
from offrl.data.vetting import Logs, require_whole, vet
from offrl.data.wording import count
from offrl.errors import InputError
from offrl.experiments.parents import training_logs
from offrl.experiments.results import Run, as_policy
from offrl.monitoring.results import Monitoring
from offrl.monitoring.review import review
from offrl.options.schema import SchemaSource
from offrl.policy import Policy
from offrl.runs import TrialFolder, policy_files
from offrl.storage import PathLike, prepare_output
from offrl.workflows.arguments import files_of, load_as_remembered

logger = logging.getLogger(__name__)

MARKED = 20  # The steps by which an episode is known again.


def monitor(
    policy: Policy | Run | PathLike,
    data: Dataset | Logs,
    *,
    before: Dataset | Logs | None = None,
    report: PathLike | None = None,
    force: bool = False,
    schema: SchemaSource | None = None,
    **options: Any,
) -> Monitoring:
    """Say from the logs of a deployed policy whether it was applied, what it gained, and what has changed.

    Args:
        policy: The policy, its file or its run.
        data: The logs from after it was deployed: a dataset, or anything that `offrl.load` reads.
        before: The logs to compare with. By default, those that its run learnt from.
        report: Also write an HTML report here.
        force: Overwrite that file.
        schema: With `options`, as for `offrl.load`. They override the table flags that the policy remembers.
    """
    loaded = as_policy(policy)
    after = load_as_remembered(data, loaded.about.get("schema"), schema, options)
    require_whole(after, "monitor")
    if before is None:
        before = _earlier_logs(policy)
    elif not isinstance(before, Dataset):
        before = load_as_remembered(before, loaded.about.get("schema"), schema, options)
    if report is not None:
        prepare_output(Path(report), force, files_of(policy, before, after, schema))
    # What would stop learning, such as a rule that is mostly broken, is just what there is to report.
    vet(replace(after, faults=()), needs_rewards="Measuring a gain")
    vet(replace(before, faults=(), warnings=()), needs_rewards="Measuring a gain", task="--before")

    after, before = _for(loaded, after), _for(loaded, before)
    before = replace(before, spec=replace(before.spec, rules=after.spec.rules))
    found = review(loaded, before, _without(before, after))
    if report is not None:
        from offrl.reporting.monitor import write_report  # Matplotlib is slow to import.

        write_report(Path(report), found, after)
    return found


def _for(policy: Policy, logs: Dataset) -> Dataset:
    logs = as_seen_by(policy, under_rules_of(policy.spec, logs))
    require_fit(policy.spec, logs.spec)
    return logs


def _earlier_logs(policy: Policy | Run | PathLike) -> Dataset:
    cure = "Give the logs from before it was deployed, with --before."
    if isinstance(policy, Policy):
        raise InputError(f"A policy in memory does not know where its logs are. {cure}")
    (path,) = policy_files(policy.folder if isinstance(policy, Run) else policy)
    try:
        logs = training_logs(TrialFolder(path.parent))
    except InputError as error:
        raise InputError(f"{error} {cure}") from error
    if not (eras := Episodes(with_eras(logs)).eras).any():
        return logs
    latest = eras == eras.max()
    logger.warning(
        "Several controllers ran the earlier logs, so the comparison is with the latest, in "
        f"{latest.sum():,} episodes. Give --before to compare with others."
    )
    return replace(select_episodes(logs, latest), source=logs.source)


def _without(before: Dataset, after: Dataset) -> Dataset:
    """An export of the whole history holds the earlier episodes too."""

    def marks(logs: Dataset) -> list[bytes]:
        columns = logs.actions, logs.rewards, logs.observations[logs.spec.parts[0].name]
        episodes = zip(*(np.split(each, first_rows(logs.ends)[1:]) for each in columns), strict=True)
        return [b"".join(each[:MARKED].tobytes() for each in episode) for episode in episodes]

    known = set(marks(before))
    old = np.array([each in known for each in marks(after)])
    if after.ends.all():  # Single decisions recur by chance, but not all in their order.
        old &= (np.arange(len(old)) < len(before)) & old[: len(before)].all()
    if old.all():
        logger.warning("The new logs are among the earlier ones. Give those from after the deployment.")
    if old.all() or not old.any():
        return after
    logger.warning(
        f"{count(old.sum(), 'episode')} of the new logs are in the earlier ones, and are left out."
    )
    return select_episodes(after, ~old)
