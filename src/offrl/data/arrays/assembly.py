"""From logs to one `Dataset`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from offrl.data import quality
from offrl.data.arrays import cutting, spaces
from offrl.data.arrays.checks import checked, with_blanks
from offrl.data.arrays.cutting import Cut
from offrl.data.arrays.log import Log
from offrl.data.dataset import Dataset
from offrl.data.episodes import NoTransitionsError
from offrl.data.history import takes_history, with_history
from offrl.data.wording import once_each
from offrl.errors import InputError
from offrl.options.schema import REMEMBERED, Schema
from offrl.spec import MASK, Continuous, Discrete, Spec


def cut_logs(logs: Iterable[Log], schema: Schema) -> list[Cut]:
    logs = [checked(_scaled(with_blanks(log, schema.na), schema.action_scale)) for log in logs]
    spaces.require_alike(logs)
    if schema.action_offset is None and len(layouts := {log.offsets.action: log for log in logs}) > 1:
        raise InputError(
            f"In {layouts[1].origin} a row seems to hold the action that led to it, and in "
            f"{layouts[0].origin} the action taken there. Load them apart, or say which holds for all: "
            "--action-offset 1 --reward-offset 1, or 0 for both."
        )
    cut = cutting.cut_as_d4rl if schema.as_d4rl else cutting.cut
    return [cut(log, schema) for log in logs]


def _scaled(log: Log, scale: float | None) -> Log:
    """A stated action space is that of the logged numbers, so it is scaled with them."""
    if scale is None:
        return log
    space = log.action_space
    if isinstance(space, Continuous):
        low, high = np.sort(scale * np.array([space.low, space.high]), axis=0).tolist()
        space = replace(space, low=tuple(low), high=tuple(high))
    with np.errstate(over="ignore"):  # `checked` reports these, with their place.
        return replace(log, actions=log.actions.astype(np.float32) * np.float32(scale), action_space=space)


def assemble(cuts: Sequence[Cut], schema: Schema) -> Dataset:
    dataset = _transitions(cuts, schema)
    if schema.history and not takes_history(dataset.spec):
        raise InputError(
            f"--history is for a plain vector, and these logs observe {dataset.spec.describe_observation()}. "
            "Leave it out."
        )
    return with_history(dataset, schema.history)


def _transitions(cuts: Sequence[Cut], schema: Schema) -> Dataset:
    logs = [cut.log for cut in cuts]
    dropped: Counter[str] = Counter()
    for cut in cuts:
        dropped += Counter(cut.log.dropped) + Counter(cut.pairs.dropped)
    transitions = sum(len(cut.pairs.ends) for cut in cuts)
    if not transitions:
        cure = "Check the end flags and --segment, or store 'next_observations'."
        raise NoTransitionsError(logs[0].origin, dropped, cure)
    if len(rewarded := {log.rewarded: log.origin for log in logs}) > 1:
        raise InputError(f"{rewarded[True]} has rewards and {rewarded[False]} has none. Load them apart.")

    parts = spaces.observation_parts(logs, schema.obs)
    actions = _join(cut.acted(cut.log.actions) for cut in cuts)
    space, warnings = spaces.action_space(cuts, actions, schema.action, schema.discrete)
    if isinstance(space, Discrete):
        actions = actions[:, 0].astype(np.int64) - space.start
    else:
        actions = actions.astype(np.float32, copy=False)
    warnings += once_each((c.log.origin, [*c.log.warnings, *c.warnings, *_wild_cells(c.log)]) for c in cuts)

    successors = [cut.next_observations() for cut in cuts]
    dataset = Dataset(
        spec=Spec(parts, space),
        observations={p.name: _join(c.observed(c.log.observations[p.route]) for c in cuts) for p in parts},
        actions=actions,
        rewards=_join(cut.rewards() for cut in cuts),
        next_observations={p.name: _join(arrays[p.route] for arrays in successors) for p in parts},
        terminals=_join(cut.pairs.terminals for cut in cuts),
        ends=_join(cut.pairs.ends for cut in cuts),
        returns=_join(cut.pairs.returns for cut in cuts),
        rows=transitions + dropped.total(),
        rewarded=logs[0].rewarded,
        dropped=dict(dropped),
        warnings=tuple(warnings),
        schema=schema.only(*REMEMBERED).to_json(),
    )
    if not isinstance(space, Discrete):
        return dataset
    dataset = _with_masks(dataset, cuts)
    stated = [cut.acted(cut.log.propensities) for cut in cuts if cut.log.propensities is not None]
    if len(stated) == len(cuts):
        return quality.with_propensities(dataset, _join(stated), "The recorded probability")
    if stated:
        doubt = "Only some of the logs record their actions' probabilities, so none is used."
        return replace(dataset, warnings=(*dataset.warnings, doubt))
    return dataset


def _with_masks(dataset: Dataset, cuts: Sequence[Cut]) -> Dataset:
    masks = [cut.observed(cut.log.masks) for cut in cuts if cut.log.masks is not None]
    if not masks:
        return dataset
    if bare := [cut.log.origin for cut in cuts if cut.log.masks is None]:
        doubt = f"{bare[0]} has no action masks, so those of the other logs are not used."
        return replace(dataset, warnings=(*dataset.warnings, doubt))
    now, then = _join(masks).swapaxes(0, 1)
    return replace(
        dataset,
        spec=dataset.spec.with_masks(),
        observations=dataset.observations | {MASK: now},
        next_observations=dataset.next_observations | {MASK: then},
    )


def _wild_cells(log: Log) -> Iterator[str]:
    for name, array in log.numbers():
        if array.dtype != np.uint8 and (marked := quality.wild(array)).any():
            yield quality.wild_warning(*log.locate_cell(name, array, marked), marked)


def _join(arrays: Iterable[np.ndarray]) -> np.ndarray:
    first, *rest = arrays
    return np.ascontiguousarray(np.concatenate([first, *rest]) if rest else first)
