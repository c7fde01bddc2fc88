"""d3rlpy's HDF5 files: flat arrays in version 1, and a set of arrays for each episode in version 2."""

from __future__ import annotations

from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from offrl.data.arrays.checks import as_flags, require_rows
from offrl.data.arrays.log import Arrays, Log
from offrl.data.episodes import upcoming
from offrl.data.formats import episodic, flat
from offrl.data.formats.hdf5 import Hdf5
from offrl.errors import InputError
from offrl.options.schema import MAX_CHOICES

OWN_NAMES = ("episode_terminals", "discrete_action", "version", "create_mask", "mask_size")


def read_flat(file: Hdf5) -> Log:
    names = file.names()
    log = flat.read(file.origin, [name for name in names if name not in OWN_NAMES], file.nested)
    if "discrete_action" in names:
        log = replace(log, discrete=_flag(file, "discrete_action"))
    if "version" not in names:
        doubt = (
            f"{file.origin} has no 'version', so it may predate d3rlpy 1.0. Check that each reward is on the "
            "row of the action that earned it."
        )
        log = replace(log, warnings=(*log.warnings, doubt))
    if "episode_terminals" not in names:
        return log

    ends = as_flags(f"{file.origin}: 'episode_terminals'", file.array("episode_terminals"))
    require_rows(file.origin, "episode_terminals", ends, len(log))
    # d3rlpy's own datasets flag the last two rows of a terminated episode. The last is the real one.
    flagged = np.zeros(len(log), bool) if log.terminals is None else log.terminals
    terminals = flagged & (ends | ~upcoming(flagged & ends))
    timeouts = ends & ~terminals
    return replace(
        log, terminals=terminals, timeouts=timeouts if log.timeouts is None else timeouts | log.timeouts
    )


def count_episodes(file: Hdf5) -> int:
    stated = int(file.scalar("num_episodes"))
    stored = sum(name.startswith("rewards_") for name in file.names())
    if stated != stored:
        raise InputError(f"{file.origin} states {stated:,} episodes but holds {stored:,}. Write it again.")
    return stated


def read_episodes(file: Hdf5, span: slice) -> Log:
    episodes = [_episode(file, number) for number in range(span.start, span.stop or count_episodes(file))]
    log = episodic.join(file.origin, episodes, final_observations=False)
    # d3rlpy stores choices as floats too, and takes whole numbers for them.
    whole = (np.abs(log.actions) <= MAX_CHOICES).all() and (log.actions == np.round(log.actions)).all()
    return replace(log, actions=log.actions.astype(np.int64)) if whole else log


def _episode(file: Hdf5, number: int) -> episodic.Episode:
    plain = f"observations_{number}"
    members = takewhile(file.has, (f"{plain}_{position}" for position in count()))
    observations: Arrays = {(position,): file.array(name) for position, name in enumerate(members)}
    rewards = file.array(f"rewards_{number}")
    last = np.arange(len(rewards)) == len(rewards) - 1
    terminated = _flag(file, f"terminated_{number}")
    return episodic.Episode(
        observations=observations or {(): file.array(plain)},
        actions=file.array(f"actions_{number}"),
        rewards=rewards,
        terminals=last & terminated,
        timeouts=last & (not terminated),
    )


def _flag(file: Hdf5, name: str) -> bool:
    value = file.scalar(name)
    if value not in (0, 1):
        raise InputError(f"{file.origin}: '{name}' is {value}. A flag must be 0 or 1.")
    return bool(value)
