"""What only a fitted model or a look across episodes can say about some logs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offrl.data.columns import blocks
from offrl.data.dataset import Dataset
from offrl.data.episodes import AT_EVERY_END, first_rows, lengths
from offrl.data.rules import mostly_broken
from offrl.data.timing import FEWEST_ROWS, SAMPLED_ROWS, shows_own_action
from offrl.options.schema import Schema
from offrl.spec import Discrete

HORIZON = 100  # Steps: 1 / (1 - gamma), at a gamma of 0.99.
WIDEST, MOST_ACTIONS = 256, 32  # Wider observations, and images, are not modelled.
RANDOM_FEATURES = 128
BARELY = 0.02  # Of an action's variance.


def diagnosed(dataset: Dataset, schema: Schema) -> Dataset:
    """The dataset with more warnings. Those that would make any result wrong are its faults too."""
    doubts, faults = list(_long_episodes(dataset)), list(mostly_broken(dataset))
    if lost := _lost_outcomes(dataset):
        (doubts if np.ptp(dataset.rewards) else faults).append(lost)
    if (logs := _Columns(dataset)).can_be_modelled:
        if schema.action_offset is None:
            equal, proportional = _copies(logs)
            late = shows_own_action(dataset.ends, logs.states, logs.actions)
            faults += [_too_early(logs.names[column]) for column in (equal, late) if column is not None][:1]
            # A proportional controller with no noise looks just the same.
            doubts += (
                [_too_early(logs.names[proportional])] if proportional is not None and not faults else []
            )
        doubts += _fixed_actions(logs)
    return replace(dataset, warnings=(*dataset.warnings, *faults, *doubts), faults=tuple(faults))


class _Columns:
    """The observed numbers and the actions, standardised. A choice is one-hot."""

    def __init__(self, dataset: Dataset) -> None:
        *self.observed, self.acted, _ = blocks(dataset)
        self.dataset, self.names = dataset, [name for block in self.observed for name in block.names]
        self.discrete = isinstance(dataset.spec.action, Discrete)
        self.commonest = np.argsort(-np.bincount(dataset.actions))[:MOST_ACTIONS] if self.discrete else None

    @property
    def can_be_modelled(self) -> bool:
        vectors = all(len(block.values) == len(self.dataset) for block in self.observed)
        return vectors and len(self.dataset) >= FEWEST_ROWS and len(self.names) <= WIDEST

    def states(self, rows: np.ndarray) -> np.ndarray:
        return _standard(np.hstack([block.values[rows] for block in self.observed]))

    def chosen(self, rows: np.ndarray) -> np.ndarray:
        return self.dataset.actions[rows, None] == self.commonest

    def actions(self, rows: np.ndarray) -> np.ndarray:
        return _standard(self.chosen(rows) if self.discrete else self.acted.values[rows, :MOST_ACTIONS])


def _too_early(name: str) -> str:
    return (
        f"'{name}' seems to show its own row's action already, so a policy would learn from what it cannot "
        "know in time. If each row was logged after its action, give --action-offset 1 --reward-offset 1. If "
        "the column is a copy of the action, leave it out. If each row does show what its action was chosen "
        "from, give --action-offset 0."
    )


def _copies(logs: _Columns) -> tuple[int | None, int | None]:
    """An observed column that equals an action, and one that is in proportion to one."""
    rows = np.arange(len(logs.dataset))[:: 1 + len(logs.dataset) // SAMPLED_ROWS]
    acted = logs.acted.values[rows]
    observed = np.hstack([block.values[rows] for block in logs.observed])
    alike = np.argwhere(np.abs(_standard(observed).T @ _standard(acted)) > 0.99999 * len(rows))
    equal = [
        column for column, action in alike if np.allclose(observed[:, column], acted[:, action], 1e-6, 0)
    ]
    return (int(equal[0]) if equal else None), (int(alike[0, 0]) if len(alike) else None)


def _long_episodes(dataset: Dataset) -> Iterator[str]:
    if (typical := np.median(lengths(dataset.ends))) > 10 * HORIZON:
        yield (
            f"A typical episode has {typical:,.0f} steps, and agents look about {HORIZON} ahead. If actions "
            f"matter for longer, train with --set gamma={1 - 2 / typical:.6g} or log less often."
        )


def _lost_outcomes(dataset: Dataset) -> str | None:
    """An outcome may stand on an episode's last row, which is dropped unless it terminates."""
    learnt = np.add.reduceat(dataset.rewards.astype(float), first_rows(dataset.ends))
    lost = (
        dataset.returns - learnt
        if len(learnt) == dataset.episodes
        else [dataset.returns.sum() - learnt.sum()]
    )
    rows = sum(dataset.dropped.get(reason, 0) for reason in AT_EVERY_END)
    if not rows or np.abs(lost).sum() <= 3 * rows * float(np.abs(dataset.rewards).max()):
        return None
    which = "The largest rewards are" if np.ptp(dataset.rewards) else "All the reward that varies is"
    return (
        f"{which} on the last rows of episodes, which are dropped for want of a successor. If the task ends "
        "there, say so with --terminal, or with a --time-limit above the longest episode. If such a row "
        "holds the result of the action before it, give --reward-offset 1."
    )


def _fixed_actions(logs: _Columns) -> Iterator[str]:
    rng = np.random.default_rng(0)
    rows = rng.choice(len(logs.dataset), min(len(logs.dataset), SAMPLED_ROWS), replace=False)
    features = _with_random_features(logs.states(rows), rng)
    if logs.discrete:
        chosen = logs.chosen(rows)
        errors = (_held_out(features, chosen.astype(float)).argmax(axis=1) != chosen.argmax(axis=1)).mean()
        fixed = np.array([errors < 0.1 * (1 - chosen.mean(axis=0).max())])
    else:
        amounts = _standard(logs.acted.values[rows])
        fixed = np.square(_held_out(features, amounts) - amounts).mean(axis=0) < BARELY * amounts.var(axis=0)
    if fixed.any():
        listed = ", ".join(name for name, is_fixed in zip(logs.acted.names, fixed, strict=True) if is_fixed)
        yield (
            f"These actions barely vary given the observation: {listed}. Unless set points were changed, the "
            "logs do not show what other choices would do, and a policy can do little but copy them. "
            "Log some deliberate variation."
        )


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / np.where(values.max(axis=0) > values.min(axis=0), centred.std(axis=0), np.inf)


def _with_random_features(states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    width = min(RANDOM_FEATURES, len(states) // 10)
    mixed = states @ rng.normal(size=(states.shape[1], width)) / np.sqrt(states.shape[1])
    return np.hstack([np.ones((len(states), 1)), states, np.tanh(2 * mixed + rng.normal(size=width))])


def _held_out(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each half of the rows, predicted from the other."""

    def ridge(rows: slice) -> np.ndarray:
        x = inputs[rows]
        return np.linalg.solve(x.T @ x + 1e-7 * len(x) * np.eye(x.shape[1]), x.T @ targets[rows])

    first, second = slice(len(inputs) // 2), slice(len(inputs) // 2, None)
    return np.vstack([inputs[first] @ ridge(second), inputs[second] @ ridge(first)])
