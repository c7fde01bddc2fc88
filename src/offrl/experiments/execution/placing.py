"""Chooses how to run the trials that have work left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import jax

from offrl.algorithms.registry import as_online
from offrl.experiments.execution import cluster, processes
from offrl.experiments.execution.attempts import Outcome, attempt
from offrl.experiments.plan import TrialPlan
from offrl.machine import usable_cores
from offrl.options.runs import Placement
from offrl.training.buffer import buffer_rows
from offrl.training.frame_store import ring_size
from offrl.training.loop import on_accelerator
from offrl.training.online_checks import bytes_of_a_step

BUFFERS = 10**9  # The bytes that those of one cohort may take. Regrouping holds them three times.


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


def cohorts(work: Sequence[TrialPlan], largest: int | None) -> Iterator[list[TrialPlan]]:
    """Groups that one program can train. One with windows of its own goes alone."""
    groups: dict[Hashable, list[TrialPlan]] = defaultdict(list)
    for each in work:
        groups[each if each.logs and each.logs.whole else _likeness(each)].append(each)
    for group in groups.values():
        size = min(largest or len(group), _most_lanes(group[0]) or len(group))
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _likeness(plan: TrialPlan) -> Hashable:
    agent, needs = plan.agent, plan.agent.needs()
    table = (
        plan.logs,
        needs,
        agent if needs.columns else None,
    )  # Any setting may enter an agent's own columns.
    alike = jax.tree.structure(agent), plan.spec, plan.recipe.task, max(plan.steps, plan.resumed_from), table
    if not plan.recipe.online:
        return alike, plan.steps, plan.resumed_from
    online = as_online(agent, plan.spec)  # Each lane keeps its own step.
    return alike, online.updates_per_step, online.replay_capacity, online.replay_seed


def _most_lanes(plan: TrialPlan) -> int | None:
    """Offline trials share their table. Online each has its own."""
    if not plan.recipe.online:
        return None
    logged, room = len(plan.data or ()), buffer_rows(as_online(plan.agent, plan.spec), plan.data, plan.steps)
    row, frame = bytes_of_a_step(plan.spec)
    frames = frame and logged + ring_size(plan.spec, room, plan.recipe.envs)
    return max(1, BUFFERS // ((logged + room) * row + frames * frame))
