"""Chooses how to run the trials that have work left."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence

import jax

from offrl.experiments.execution import cluster, processes
from offrl.experiments.execution.attempts import Outcome, attempt
from offrl.experiments.plan import TrialPlan
from offrl.machine import machine_cores
from offrl.options.runs import Placement
from offrl.training.loop import on_accelerator


def execute(
    work: Sequence[TrialPlan], placement: Placement, alone: bool, visible: bool
) -> dict[TrialPlan, Outcome]:
    """`alone` says that the run has one trial in all. What is left of a larger one keeps to one thread each,
    as before it stopped, because the number of threads can change the bits.
    """
    if not work:
        return {}
    if placement.executor == "ray":
        return cluster.execute(work, placement, visible)
    on_cpu = not on_accelerator()
    # In another process, whatever a callback keeps would be lost.
    workers = placement.workers or (1 if work[0].options.callbacks else usable_cores())
    vectorise = not (on_cpu or alone) if placement.vectorise is None else placement.vectorise
    if on_cpu and not (vectorise or alone) and workers > 1:
        return processes.execute(work, workers, visible)
    outcomes: dict[TrialPlan, Outcome] = {}
    for together in cohorts(work, placement.workers) if vectorise else [[each] for each in work]:
        outcomes.update(zip(together, attempt(together, visible, vectorise), strict=True))
    return outcomes


def usable_cores() -> int:
    """No more than the threads that XLA is allowed."""
    cores = machine_cores()
    return min(cores, int(os.environ.get("PJRT_NPROC") or cores))


def cohorts(work: Sequence[TrialPlan], largest: int | None) -> list[list[TrialPlan]]:
    """Groups that one program can train. One with environments or windows of its own goes alone."""
    groups: dict[Hashable, list[TrialPlan]] = defaultdict(list)
    for each in work:
        alike = jax.tree.structure(each.agent), each.logs, each.recipe.task, each.steps, each.resumed_from
        needs = each.agent.needs()
        table = needs, each.agent if needs.columns else None  # Any setting may enter an agent's own columns.
        groups[each if each.recipe.online or (each.logs and each.logs.whole) else (alike, table)].append(each)
    size = largest or len(work)
    return [group[start : start + size] for group in groups.values() for start in range(0, len(group), size)]
