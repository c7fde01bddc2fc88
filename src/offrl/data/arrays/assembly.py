"""From logs to one `Dataset`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from offrl.data import quality
from offrl.data.arrays import cutting, spaces
from offrl.data.arrays.checks import checked
from offrl.data.arrays.cutting import Cut
from offrl.data.arrays.log import Log
from offrl.data.dataset import Dataset
from offrl.data.schema import Schema
from offrl.data.wording import count
from offrl.errors import InputError
from offrl.spec import MASK, Continuous, Discrete, Spec


def cut_logs(logs: Iterable[Log], schema: Schema) -> list[Cut]:
    logs = [checked(_scaled(log, schema.action_scale)) for log in logs]
    spaces.require_alike(logs)
    cut = cutting.cut_as_d4rl if schema.as_d4rl else cutting.cut
    return [cut(log, schema.segment) for log in logs]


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
    logs = [cut.log for cut in cuts]
    rows = sum(map(len, logs))
    if not any(cut.kept.any() for cut in cuts):
        raise InputError(
            f"{logs[0].origin}: none of the {count(rows, 'row')} gives a transition, as each ends an episode "
            "and has no next observation. Check the end flags and --segment, or store 'next_observations'."
        )

    parts = spaces.observation_parts(logs, schema.obs)
    actions = _join(cut.take(cut.log.actions) for cut in cuts)
    space, warnings = spaces.action_space(cuts, actions, schema.action, schema.discrete)
    if isinstance(space, Discrete):
        actions = actions[:, 0].astype(np.int64) - space.start
    else:
        actions = actions.astype(np.float32, copy=False)

    dropped: Counter[str] = Counter()
    for cut in cuts:
        dropped += Counter(cut.dropped)
        warnings += [*cut.log.warnings, *cut.warnings, *_wild_cells(cut.log)]

    successors = [cut.next_observations() for cut in cuts]
    dataset = Dataset(
        spec=Spec(parts, space),
        observations={p.name: _join(cut.take(cut.log.observations[p.route]) for cut in cuts) for p in parts},
        actions=actions,
        rewards=_join(cut.take(cut.log.rewards) for cut in cuts),
        next_observations={p.name: _join(arrays[p.route] for arrays in successors) for p in parts},
        terminals=_join(cut.take(cut.log.terminals) for cut in cuts),
        ends=_join(cut.last_transitions() for cut in cuts),
        returns=_join(cut.returns() for cut in cuts),
        rows=rows,
        dropped=dict(dropped),
        warnings=tuple(warnings),
    )
    if not isinstance(space, Discrete):
        return dataset
    dataset = _with_masks(dataset, cuts)
    stated = [cut.take(cut.log.propensities) for cut in cuts if cut.log.propensities is not None]
    if len(stated) == len(cuts):
        return quality.with_propensities(dataset, _join(stated), "The recorded probability")
    if stated:
        doubt = "Only some of the logs record their actions' probabilities, so none is used."
        return replace(dataset, warnings=(*dataset.warnings, doubt))
    return dataset


def _with_masks(dataset: Dataset, cuts: Sequence[Cut]) -> Dataset:
    masks = [cut.take(cut.log.masks) for cut in cuts if cut.log.masks is not None]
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
