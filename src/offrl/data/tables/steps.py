"""Find where the episodes of an ordered table begin and end."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from offrl.data import episodes, resets
from offrl.data.episodes import Boundaries, Offsets, Pairs, previous, upcoming
from offrl.data.tables import successors
from offrl.data.tables.series import Series, blank_error
from offrl.data.tables.table import Table
from offrl.data.wording import count, overlong


@dataclass(frozen=True)
class Steps:
    """A table, and how its rows become transitions."""

    table: Table
    starts: np.ndarray  # For each row of the series.
    pairs: Pairs
    rewards: np.ndarray  # For each row of the table. A cost is negated.
    start_times: np.ndarray | None


def cut(series: Series) -> Steps:
    table, schema = series.table, series.table.schema
    no_action = series.blank(schema.action or ())
    terminal, timeout = series.flag(schema.terminal) | schema.one_step, series.flag(schema.timeout)
    final = _final_rows(series, terminal | timeout, no_action)
    terminal, timeout = _after_final(terminal, final), _after_final(timeout, final)
    late = np.zeros(len(final), bool)
    if schema.episode and not schema.one_step:
        late = episodes.so_far(terminal, series.groups) - terminal > 0

    rewards = np.zeros(len(table), np.float32)
    if name := schema.reward or schema.cost:
        rewards = table.numbers[name].astype(np.float32) * np.float32(1 if schema.reward else -1)

    whole = series.groups | previous(terminal | timeout) | (series.gaps & (not schema.episode))
    stored = successors.stored(series, whole | series.gaps)
    runs_on = upcoming(~series.gaps) & (not (schema.one_step or final.any()))
    moves = partial(successors.moves, series, stored.differs is not None)
    reset = resets.find(moves, rewards[series.rows], terminal | timeout, runs_on, stored.differs)
    table.warnings += reset.doubts(table.origin)
    unused = late | reset.as_row
    if limit := schema.time_limit:
        steps, last = episodes.so_far(~no_action & ~unused, whole), ~upcoming(~whole)
        table.warnings += overlong(table.origin, steps[last], limit)
        terminal = terminal | last & (steps < limit) & ~timeout
        terminal = episodes.terminals_by_limit(terminal, timeout, steps, limit) | schema.one_step
    starts = whole | series.gaps | stored.jumps | previous(reset.as_row)
    starts = episodes.segmented(starts, schema.segment, final)

    missing = _missing(series, starts, final, unused)
    left_out = {"after a terminal": late & ~reset.as_row, "reset": reset.as_row, "missing value": missing}
    boundaries = Boundaries(starts, terminal, final, stored.present & ~reset.as_successor, left_out)
    pairs = episodes.pair(series.rows, boundaries, rewards, Offsets().unless_stated(schema), schema.history)
    _doubt_ends(table, pairs.sizes)
    start_times = None
    if series.times is not None:
        by_row = np.zeros(len(table))
        by_row[series.rows] = series.times
        start_times = by_row[pairs.openings]
    return Steps(table, starts, pairs, rewards, start_times)


def episode_starts(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """For rows that need no action and no reward: without the cuts of `segment`, and with them."""
    schema = series.table.schema
    flagged = series.flag(schema.terminal) | series.flag(schema.timeout) | schema.one_step
    final = _final_rows(series, flagged, series.blank(schema.action or ()))
    starts = series.groups | series.gaps | previous(_after_final(flagged, final))
    return starts, episodes.segmented(starts, schema.segment, final)


def _after_final(flag: np.ndarray, final: np.ndarray) -> np.ndarray:
    """An end flag on the row before a final observation closes the episode after that observation."""
    return flag & ~upcoming(final) | previous(flag) & final


def _final_rows(series: Series, flagged: np.ndarray, no_action: np.ndarray) -> np.ndarray:
    """The rows with no action that close an episode. They hold its final observation."""
    table, schema = series.table, series.table.schema
    if Offsets().unless_stated(schema).action > 0 or not no_action.any():
        return np.zeros(len(flagged), bool)
    for name in schema.action or ():
        no_action = no_action & table.blank(name)[series.rows]
    if schema.one_step:  # With a reward, it is a decision of its own whose action is missing.
        no_action &= series.blank([schema.reward, schema.cost])
    breaks = series.groups | series.gaps
    closes = ~upcoming(~breaks) | flagged | previous(flagged)
    return no_action & closes & ~breaks & ~previous(no_action)


def _missing(series: Series, starts: np.ndarray, final: np.ndarray, unused: np.ndarray) -> np.ndarray:
    """The rows that lack a value which some transition would use."""
    table, schema = series.table, series.table.schema
    acted, rewarded = episodes.rows_used(starts, final, Offsets().unless_stated(schema))
    uses = [
        (schema.obs or [], ~unused),
        (schema.mask or [], ~unused & ~final),
        ([*(schema.action or ()), *filter(None, [schema.propensity])], ~unused & acted),
        (list(filter(None, [schema.reward, schema.cost])), ~unused & rewarded),
    ]
    missing = np.zeros(len(starts), bool)
    for names, needed in uses:
        blank = series.blank(names) & needed
        if blank.any() and not schema.na:
            row = series.rows[blank].min()
            raise blank_error(table, row, next(name for name in names if table.blank(name)[row]))
        missing |= blank
    return missing


def _doubt_ends(table: Table, sizes: np.ndarray) -> None:
    schema = table.schema
    if (sizes == 1).any() and not schema.one_step:
        hint = " If a flag stays set after an end, give --episode." * bool(
            schema.terminal and not schema.episode
        )
        table.warnings.append(
            f"{table.origin} has {count((sizes == 1).sum(), 'episode')} of only one row.{hint}"
        )
