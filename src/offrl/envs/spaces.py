"""Gymnasium's spaces as a `Spec`, and whether an environment fits one."""

from __future__ import annotations

import logging

import numpy as np
from gymnasium import spaces

from offrl.errors import InputError
from offrl.spec import Category, Continuous, Discrete, Part, Route, Spec

logger = logging.getLogger(__name__)


def observation_parts(space: spaces.Space, route: Route = ()) -> tuple[Part, ...]:
    match space:
        case spaces.Dict():
            return tuple(
                part for key in sorted(space) for part in observation_parts(space[key], (*route, key))
            )
        case spaces.Tuple():
            return tuple(
                part for i, each in enumerate(space) for part in observation_parts(each, (*route, i))
            )
        case spaces.Box():
            return (Part(route, space.shape),)
        case spaces.Discrete():
            starts, sizes = np.asarray(space.start), np.asarray(space.n)
        case spaces.MultiDiscrete():
            starts, sizes = space.start, space.nvec
        case spaces.MultiBinary():
            starts, sizes = np.zeros(space.shape, int), np.full(space.shape, 2)
        case _:
            raise InputError(f"The environment observes {space}. Wrap it so that it gives numbers.")
    labels = enumerate(zip(starts.ravel().tolist(), sizes.ravel().tolist(), strict=True))
    return (Part(route, sizes.shape, categories=tuple(Category(column, *span) for column, span in labels)),)


def action_spec(space: spaces.Space) -> Continuous | Discrete:
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n), int(space.start))
    if isinstance(space, spaces.Box):
        return Continuous(tuple(space.low.ravel().tolist()), tuple(space.high.ravel().tolist()))
    raise InputError(f"The environment's actions are {space}. Wrap it so that they are a Box or Discrete.")


def check_fit(spec: Spec, observation_space: spaces.Space, action_space: spaces.Space) -> None:
    """Refuse an environment other than the kind that the policy, or the logs, came from."""
    offered = Spec(observation_parts(observation_space), action_spec(action_space))
    cure = "Choose the environment that the logs came from."
    if {p.route: p.size for p in offered.parts} != {p.route: p.size for p in spec.parts}:
        raise InputError(
            f"The environment observes {offered.describe_observation()}, "
            f"but the logs and policy have {spec.describe_observation()}. {cure}"
        )
    if not _actions_fit(spec.action, offered.action):
        raise InputError(
            f"The environment takes {_describe(offered.action)}, "
            f"but the logs and policy have {_describe(spec.action)}. {cure}"
        )


def _actions_fit(ours: Continuous | Discrete, theirs: Continuous | Discrete) -> bool:
    if isinstance(ours, Discrete) and isinstance(theirs, Discrete):
        return theirs.start <= ours.start and ours.start + ours.size <= theirs.start + theirs.size
    if isinstance(ours, Discrete) or isinstance(theirs, Discrete) or ours.size != theirs.size:
        return False
    # Logs often hold actions from before the environment clipped them, so some overhang is normal.
    width = np.subtract(ours.high, ours.low)
    overlap = np.minimum(ours.high, theirs.high) - np.maximum(ours.low, theirs.low)
    if (overlap < 0.1 * width).any():
        return False
    if (overlap < 0.99 * width).any():
        logger.warning(
            f"The environment takes only {_describe(theirs)}, so the policy's actions are clipped."
        )
    return True


def _describe(action: Continuous | Discrete) -> str:
    if isinstance(action, Discrete):
        return f"a discrete action from {action.start} to {action.start + action.size - 1}"
    plural = "s" if action.size > 1 else ""
    return f"{action.size} continuous action{plural} from {min(action.low):g} to {max(action.high):g}"


def fit_to_space(actions: np.ndarray, space: spaces.Space) -> np.ndarray:
    """A batch of actions in the shape, type and bounds that the environment takes."""
    if isinstance(space, spaces.Box):
        return actions.reshape(-1, *space.shape).clip(space.low, space.high).astype(space.dtype)
    return actions
