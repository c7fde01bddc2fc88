"""Cut a log into episodes and pair each row with its successor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from offrl.data.arrays.log import Arrays, Log
from offrl.data.episodes import first_rows, lengths
from offrl.data.wording import count


@dataclass(frozen=True)
class Cut:
    """How the rows of a log become transitions. Each mask has an entry for every row."""

    log: Log
    ends: np.ndarray  # The last row of an episode.
    kept: np.ndarray  # Gives a transition.
    successors: np.ndarray | None  # Each transition's next row; None to use the stored next observations.
    dropped: dict[str, int]
    warnings: tuple[str, ...] = ()

    def take(self, array: np.ndarray) -> np.ndarray:
        return array if self.kept.all() else array[self.kept]

    def next_observations(self) -> Arrays:
        if self.successors is None:
            assert self.log.next_observations is not None
            return self.log.next_observations
        return {route: array[self.successors] for route, array in self.log.observations.items()}

    def last_transitions(self) -> np.ndarray:
        """Where an episode's last row is dropped, the row before it closes the episode."""
        return self.take(self.ends | np.append(~self.kept[1:], True))

    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.log.rewards.astype(np.float64), first_rows(self.ends))


def cut(log: Log, segment: int | None) -> Cut:
    """Use stored next observations. Without them, a row needs a successor in its episode, or a terminal."""
    flagged = log.terminals if log.timeouts is None else log.terminals | log.timeouts
    jumps = _jumps(log)
    ends = flagged | jumps
    ends[-1] = True
    if segment is not None:
        ends |= _steps_so_far(ends) % segment == 0

    warnings = _doubts_about_ends(log, flagged, jumps, ends, segment)
    if log.next_observations is not None:
        return Cut(log, ends, np.ones(len(log), bool), None, {}, warnings)
    kept = ~ends | log.terminals
    successors = np.flatnonzero(kept) + ~ends[kept]
    return Cut(log, ends, kept, successors, {"no next observation": int((~kept).sum())}, warnings)


def cut_as_d4rl(log: Log, segment: int | None) -> Cut:
    """Give the very transitions of D4RL's `qlearning_dataset`, with `segment` as its step limit."""
    timeouts = _counted_timeouts(log.terminals, segment) if log.timeouts is None else log.timeouts
    ends = log.terminals | timeouts
    ends[-1] = True
    kept = ~timeouts
    kept[-1] = False
    dropped = {"time-out": int(timeouts[:-1].sum()), "last row of the file": 1}
    warnings: tuple[str, ...] = ()
    if log.timeouts is None and segment is None:
        warnings = (_no_timeouts(log),)
    if log.timeouts is not None and segment is not None:
        warnings = (f"{log.origin} marks its time-outs, so with --as-d4rl, --segment has no effect on it.",)
    return Cut(log, ends, kept, np.flatnonzero(kept) + 1, dropped, warnings)


def _steps_so_far(ends: np.ndarray) -> np.ndarray:
    """Each row's position in its episode, from 1."""
    return np.arange(1, len(ends) + 1) - np.repeat(first_rows(ends), lengths(ends))


def _jumps(log: Log) -> np.ndarray:
    """The rows whose stored next observation is not the following row's observation."""
    jumps = np.zeros(len(log), bool)
    for route, following in (log.next_observations or {}).items():
        differs = following[:-1] != log.observations[route][1:]
        jumps[:-1] |= differs.any(axis=tuple(range(1, differs.ndim)))
    return jumps


def _counted_timeouts(terminals: np.ndarray, limit: int | None) -> np.ndarray:
    """D4RL's step count, which runs one ahead after each terminal row that it keeps."""
    timeouts = np.zeros(len(terminals), bool)
    if limit is not None:
        steps = 0
        for row, terminal in enumerate(terminals.tolist()):
            if steps == limit - 1:
                timeouts[row], steps = True, 0
            else:
                steps = 1 if terminal else steps + 1
    return timeouts


def _no_timeouts(log: Log) -> str:
    return (
        f"{log.origin} has no 'timeouts', so an episode that ran out of time is joined to the next. "
        "If episodes have a step limit, give it with --segment."
    )


def _doubts_about_ends(
    log: Log, flagged: np.ndarray, jumps: np.ndarray, ends: np.ndarray, segment: int | None
) -> tuple[str, ...]:
    doubts = []
    if log.timeouts is None and log.next_observations is None and segment is None:
        doubts.append(_no_timeouts(log))

    unflagged = jumps & ~flagged
    if unflagged.any():
        doubts.append(
            f"{log.origin}: at {count(unflagged.sum(), 'row')} with no end flag, the next observation is not "
            f"the following row's (first at {log.locate(int(unflagged.argmax()))}). Each is a time-out."
        )
    if not flagged[-1] and segment is None:
        doubts.append(f"{log.origin}: the last row has no end flag. It is read as a time-out.")

    timed_out = (flagged & ~log.terminals)[:-1]
    stores_rows = log.next_observations is not None and log.first_rows is None
    if stores_rows and timed_out.any() and not jumps[:-1][timed_out].any():
        doubts.append(
            f"{log.origin}: after every time-out, the next observation is the following episode's first. If "
            "it was logged after a reset, store the final observation instead or remove 'next_observations'."
        )

    sizes = lengths(ends)
    if (sizes == 1).any():
        doubts.append(f"{log.origin} has {count((sizes == 1).sum(), 'episode')} of only one row.")
    if log.step_limit is not None and sizes.max() > log.step_limit:
        doubts.append(
            f"{log.origin} has {count((sizes > log.step_limit).sum(), 'episode')} longer than its stated "
            f"limit of {log.step_limit:,} steps (the longest has {sizes.max():,}). They are kept whole."
        )
    return tuple(doubts)
