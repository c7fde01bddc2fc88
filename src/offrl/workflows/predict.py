"""`offrl.predict`."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from offrl.data import policy_inputs
from offrl.data.reading import are_tables
from offrl.data.sources import find
from offrl.data.tables.files import own_schema
from offrl.data.tables.writing import as_csv
from offrl.data.vetting import Logs, applying_to
from offrl.data.wording import count
from offrl.experiments.results import Run, as_policy
from offrl.options.schema import SchemaSource, settle
from offrl.policy import Policy
from offrl.policy.rules import Actuators
from offrl.spec import IN_SUPPORT, Continuous, Discrete, labels_of, values_of
from offrl.storage import PathLike, prepare_output, write_atomically
from offrl.workflows.arguments import files_of

logger = logging.getLogger(__name__)

ROWS_AT_ONCE = 4096


def predict(
    policy: Policy | Run | PathLike,
    data: Logs,
    *,
    out: PathLike | None = None,
    force: bool = False,
    schema: SchemaSource | None = None,
    **options: Any,
) -> pd.DataFrame:
    """What a policy would have done at each row of some logs, beside what was done.

    A policy remembers how its tables were read; `schema` and the options of `offrl.load` override that.
    The result has a row for each logged row, and goes to the CSV file `out` if that is given.
    """
    given, policy, sources = policy, as_policy(policy), find(data)
    if out is not None:
        prepare_output(Path(out), force, files_of(given, sources, schema))
    remembered = policy.about.get("schema") or {}
    if ((asked := settle(schema, options)).max_move or asked.min_dwell) and not policy.spec.rules.on_actions:
        logger.warning("The policy was not trained with these rules, so its proposals do not keep them.")
    if are_tables(sources):
        layout = own_schema(sources[0]) or remembered  # A converted file is laid out anew.
        known = {"obs": policy.spec.parts[0].names or None}
        logs = policy_inputs.of_tables(sources, settle(layout, known, schema, options), policy.spec)
    else:
        logs = policy_inputs.of_arrays(
            sources, settle(applying_to(sources, remembered), schema, options), policy.spec
        )
    rows = pd.concat([_with_proposals(policy, log) for log in logs], ignore_index=True)
    if out is not None:
        write_atomically(Path(out), as_csv(rows))
    return rows


def _with_proposals(policy: Policy, log: policy_inputs.Shadow) -> pd.DataFrame:
    for warning in log.warnings:
        logger.warning(warning)
    if lacking := int((~log.complete).sum()):
        logger.warning(
            f"Nothing is proposed for {count(lacking, 'row')} with a missing value or a new label."
        )

    spec = policy.spec
    proposed = np.full((len(log.logged), len(spec.action_names)), np.nan, np.float32)
    actuators, in_support = _actuators(log) if spec.rules.on_actions else None, np.zeros(len(proposed), bool)
    complete = np.flatnonzero(log.complete)
    for start in range(0, len(complete), ROWS_AT_ONCE):
        observations = log.observe(rows := complete[start : start + ROWS_AT_ONCE])
        actions = policy.decide(observations, actuators=actuators and actuators.at(rows))
        actions = spec.action.indices(actions) if isinstance(spec.action, Discrete) else actions
        proposed[rows], in_support[rows] = actions.reshape(len(rows), -1), policy.support(observations)

    added = pd.DataFrame(_as_logged(spec.action, proposed)).set_axis(
        [f"{name}_proposed" for name in spec.action_names], axis=1
    )
    added[IN_SUPPORT] = pd.Series(in_support if policy.support.ranges else None, added.index, "boolean")
    return pd.concat([log.logged, added], axis=1)


def _actuators(log: policy_inputs.Shadow) -> Actuators:
    """As the logged actions left them, in the file's order."""
    if np.isnan(log.applied).all():
        logger.warning("The logs hold no actions, so each proposal is a first one, which no rule limits.")
    found = Actuators.unset(*log.applied.shape)
    found.previous[log.order], found.held[log.order] = Actuators.before(log.applied[log.order], log.starts)
    return found


def _as_logged(space: Continuous | Discrete, proposed: np.ndarray) -> dict[int, Any]:
    """Each column, with any choice as its label. A discrete action comes as its place."""
    columns: dict[int, Any] = dict(enumerate(proposed.T))
    if isinstance(space, Discrete):
        places = pd.array(columns[0]).astype("Int64")
        return {
            0: pd.Categorical.from_codes(places.fillna(-1), space.labels)
            if space.labels
            else places + space.start
        }
    for column, labels in enumerate(labels_of(space)):
        if labels:
            matches = columns[column][:, None] == values_of(labels)
            columns[column] = pd.Categorical.from_codes(
                np.where(matches.any(axis=1), matches.argmax(axis=1), -1), labels
            )
    return columns
