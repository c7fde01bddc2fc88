"""What is refused, or warned of, before an online run starts."""

from __future__ import annotations

import logging

from offrl.algorithms import OnlineAgent
from offrl.data import Dataset
from offrl.errors import InputError
from offrl.machine import machine_memory
from offrl.replay import Layout
from offrl.replay.frames import frame_shape
from offrl.spec import Spec
from offrl.training.buffer import buffer_rows, seeded_rows
from offrl.training.checkpoint import Recipe

logger = logging.getLogger(__name__)


def bytes_of_a_step(spec: Spec) -> tuple[int, int]:
    """Of its row, and of its frame."""
    row, frame = 4 * (Layout.of(spec).width + 2), 0
    if spec.images:
        depth, frame = frame_shape(spec)
        row += 8 * depth + 8
    return row, frame


def rows_that_fit(spec: Spec, logged: int) -> int:
    """While a checkpoint is written it holds three more copies of the rows, and the frames compressed."""
    row, frame = bytes_of_a_step(spec)
    return max(machine_memory() - logged * (row + frame), 0) // (4 * row + 2 * frame)


def check_online_run(
    recipe: Recipe, agent: OnlineAgent, spec: Spec, data: Dataset | None, steps: int
) -> None:
    """Refuse a buffer that cannot fit, and say whenever logged transitions would go unused."""
    name = recipe.agent
    if agent.replay_capacity < recipe.envs:
        raise InputError(f"replay_capacity cannot hold one step of {recipe.envs} environments. Raise it.")
    if steps <= (agent.warmup_steps or 0):
        logger.warning(
            f"{name} learns nothing in its first {agent.warmup_steps:,} steps. Lower warmup_steps."
        )
    logged, seeded, capacity = len(data or ()), seeded_rows(agent, data), agent.replay_capacity
    fitting = rows_that_fit(spec, logged)
    if buffer_rows(agent, data, steps) > fitting:
        raise InputError(
            f"{name}'s replay buffer would not fit in memory. Use --set replay_capacity={fitting}."
        )
    if agent.offline_fraction != 0:
        if capacity < logged:
            logger.warning(
                f"All {logged:,} logged transitions stay in use, beside the buffer's {capacity:,}."
            )
    elif seeded < logged or (logged and seeded + steps > capacity):
        overwritten = ", until new ones overwrite them" if seeded + steps > capacity else ""
        logger.warning(
            f"{name} replays only its buffer, which holds {seeded:,} of the {logged:,} logged transitions"
            f"{overwritten}. To keep them all, use --set offline_fraction=0.5."
        )
