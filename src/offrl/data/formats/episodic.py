"""Lay episodes end to end, for the formats that store them apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offrl.data.arrays.checks import as_column, require_rows
from offrl.data.arrays.log import Arrays, Log, label
from offrl.data.wording import count
from offrl.errors import InputError


class Episode(NamedTuple):
    observations: Arrays
    actions: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray


def join(origin: str, episodes: Sequence[Episode], *, final_observations: bool) -> Log:
    """With `final_observations`, each episode has one observation more than it has steps."""
    if not episodes:
        raise InputError(f"{origin} has no episodes. Log at least one.")
    for number, episode in enumerate(episodes):
        _check(f"{origin}, episode {number}", episode, episodes[0], int(final_observations))

    def observations(rows: slice) -> Arrays:
        return {
            route: np.concatenate([episode.observations[route][rows] for episode in episodes])
            for route in episodes[0].observations
        }

    steps = np.array([len(episode.rewards) for episode in episodes])
    last_rows = steps.cumsum() - 1
    terminals = np.concatenate([episode.terminals for episode in episodes])
    timeouts = np.concatenate([episode.timeouts for episode in episodes])

    flagged = terminals | timeouts
    warnings = []
    if unflagged := (~flagged[last_rows]).sum():
        warnings.append(f"{origin} has {count(unflagged, 'episode')} with no end flag. Each is a time-out.")
    if early := flagged.sum() - flagged[last_rows].sum():
        warnings.append(
            f"{origin} has {count(early, 'end flag')} before an episode's last row. Each ends an episode."
        )
    timeouts[last_rows] |= ~terminals[last_rows]
    return Log(
        origin,
        observations=observations(slice(-1) if final_observations else slice(None)),
        actions=np.concatenate([episode.actions for episode in episodes]),
        rewards=np.concatenate([episode.rewards.reshape(-1) for episode in episodes]),
        terminals=terminals,
        timeouts=timeouts,
        next_observations=observations(slice(1, None)) if final_observations else None,
        first_rows=last_rows + 1 - steps,
        warnings=tuple(warnings),
    )


def _check(where: str, episode: Episode, first: Episode, extra_observations: int) -> None:
    steps = len(as_column(f"{where}: 'rewards'", episode.rewards))
    if not steps:
        raise InputError(f"{where} has no steps. Remove it.")
    for route, array in episode.observations.items():
        require_rows(where, label("observations", route), array, steps, extra_observations)
    require_rows(where, "actions", episode.actions, steps)
    require_rows(where, "terminations", episode.terminals, steps)
    require_rows(where, "truncations", episode.timeouts, steps)
    if _shapes(episode) != _shapes(first):
        raise InputError(
            f"{where} has the shapes {_shapes(episode)}, but episode 0 has {_shapes(first)}. "
            "Store every episode alike."
        )


def _shapes(episode: Episode) -> dict[str, tuple[int, ...]]:
    shapes = {label("observations", route): array.shape[1:] for route, array in episode.observations.items()}
    return shapes | {"actions": episode.actions.shape[1:]}
