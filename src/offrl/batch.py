"""What the trainer hands to an agent at each update."""

from typing import NamedTuple

from jax import Array

Metrics = dict[str, Array]
"""Scalars that an update reports."""

ERRORS = "errors"
"""The one metric that is no scalar: each sample's unweighted loss, from which priorities are set."""


class Batch(NamedTuple):
    """Transitions with scaled observations and rewards, and actions in [-1, 1] or 0..n-1."""

    observation: Array  # [B, features]
    action: Array  # [B, d], or [B] if discrete
    reward: Array  # [B]: the discounted sum over a window of n steps, where n is usually 1
    next_observation: Array  # At the window's end.
    discount: Array  # [B]: gamma^n
    continues: Array  # [B]: 0 after a true terminal, and 1 otherwise, after a time-out too
    next_action: Array  # What the logs did in the next state.
    has_next_action: Array  # [B]: 0 where that is not known
    mask: Array | None = None  # bool [B, actions]: those allowed, where some are not
    next_mask: Array | None = None
    weight: Array | None = None  # [B]: importance weights, where replay is prioritised


class Clock(NamedTuple):
    """Where an update falls in its run. The two switches are Python values, fixed at compilation."""

    progress: Array  # From 0 at the first update to 1 after `schedule_steps`, where it stays.
    actor_turn: bool  # This update closes a period, so an actor that is delayed steps now.
    online: bool
