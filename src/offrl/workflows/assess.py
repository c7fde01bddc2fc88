"""`offrl.assess`."""

from __future__ import annotations

import logging
from typing import Any

from offrl.assessment import Assessment, PolicyFunction, fit_models, judge
from offrl.assessment.controllers import Controller
from offrl.assessment.episodes import Episodes
from offrl.assessment.models import too_small
from offrl.data import Dataset, load
from offrl.data.digests import episodes_seen
from offrl.data.schema import SchemaSource, settle
from offrl.data.selection import select_episodes
from offrl.data.sources import are_tables, find
from offrl.errors import InputError
from offrl.policy import Policy
from offrl.runs import load_policy
from offrl.workflows.arguments import Logs, PathLike, check_counts

logger = logging.getLogger(__name__)


def assess(
    policy: Policy | PathLike | PolicyFunction,
    data: Dataset | Logs,
    *,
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
        seed: Fixes every random draw.
        fqe: Add bounded fitted Q evaluation as a second opinion.
        schema: With `options`, as for `offrl.load`. They override the table flags that a policy remembers.
    """
    check_counts(0, seed=seed)
    policy = policy if isinstance(policy, Policy) or callable(policy) else load_policy(policy)
    about = policy.about if isinstance(policy, Policy) else {}
    logs, set_aside = _read(data, about.get("schema"), schema, options), 0
    Controller(policy, Episodes(logs)).try_out()

    seen = episodes_seen(about, logs)
    if seen is not None and seen.any() and not seen.all():
        fresh = select_episodes(logs, ~seen)
        if not too_small(Episodes(fresh)):
            logs, set_aside = fresh, int(seen.sum())
    return judge(policy, fit_models(logs, seed=seed), fqe=fqe, set_aside=set_aside)


def _read(
    data: Dataset | Logs,
    remembered: SchemaSource | None,
    schema: SchemaSource | None,
    options: dict[str, Any],
) -> Dataset:
    if isinstance(data, Dataset):
        if schema or options:
            raise InputError("These logs are already loaded. Give the table options to `offrl.load` instead.")
        return data
    remembered = remembered if are_tables(find(data)) else None
    logs = load(data, schema=settle(remembered, schema, options).to_json())
    for warning in logs.warnings:
        logger.warning(warning)
    return logs
