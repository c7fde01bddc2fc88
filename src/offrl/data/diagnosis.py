"""Warnings that take a fitted model or a second look, and so come from `inspect` and not from every load."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from offrl.data.columns import blocks
from offrl.data.dataset import Dataset
from offrl.data.episodes import lengths
from offrl.spec import Discrete

HORIZON = 100  # Steps: 1 / (1 - gamma), at the default of 0.99.
FEWEST_ROWS, SAMPLED_ROWS = 200, 8000
WIDEST = 256  # Observed numbers. Wider observations, and images, are not modelled.
RANDOM_FEATURES = 128
BARELY = 0.02  # Of an action's variance.


def diagnose(dataset: Dataset) -> Iterator[str]:
    if (typical := np.median(lengths(dataset.ends))) > 10 * HORIZON:
        yield (
            f"A typical episode has {typical:,.0f} steps, and the default gamma of 0.99 looks about "
            f"{HORIZON} ahead. If actions matter for longer, train with --set gamma={1 - 2 / typical:.6g} "
            "or log less often."
        )
    *observed, acted, _ = blocks(dataset)
    names = [name for block in observed for name in block.names]
    if (
        len(dataset) < FEWEST_ROWS
        or len(names) > WIDEST
        or any(len(b.values) != len(dataset) for b in observed)
    ):
        return

    rng = np.random.default_rng(0)
    rows = rng.choice(len(dataset), min(len(dataset), SAMPLED_ROWS), replace=False)
    discrete = isinstance(dataset.spec.action, Discrete)
    commonest = np.argsort(-np.bincount(dataset.actions))[:32] if discrete else None

    def states(at: np.ndarray) -> np.ndarray:
        return _standard(np.hstack([block.values[at] for block in observed]))

    def actions(at: np.ndarray) -> np.ndarray:
        return dataset.actions[at, None] == commonest if discrete else acted.values[at]

    features = _with_random_features(states(rows), rng)
    if discrete:
        chosen = actions(rows)
        errors = (_held_out(features, chosen.astype(float)).argmax(axis=1) != chosen.argmax(axis=1)).mean()
        fixed = np.array([errors < 0.1 * (1 - chosen.mean(axis=0).max())])
    else:
        amounts = _standard(actions(rows))
        fixed = np.square(_held_out(features, amounts) - amounts).mean(axis=0) < BARELY * amounts.var(axis=0)

    agree = (states(rows).T @ _standard(acted.values[rows])) / len(rows)
    inner = rows[(rows > 0) & ~dataset.ends[rows] & ~dataset.ends[rows - 1]]
    shown = None
    if len(inner) >= FEWEST_ROWS:
        before, now, after = (_standard(actions(inner + step)) for step in (-1, 0, 1))
        earlier, present, later = (states(inner + step) for step in (-1, 0, 1))
        # A row's action should tell about the next observation. A shifted one tells only about its own.
        own = _explained(present, now, np.hstack([earlier, before]))
        following = _explained(later, now, np.hstack([present, earlier, before, after]))
        copies = (np.abs(agree).max(axis=1) > 0.99999) & (own > 0.99)
        if copies.any() or (not fixed.all() and own.max() > max(0.1, 5 * following.max())):
            shown = names[int((copies if copies.any() else own).argmax())]
    if shown:
        yield (
            f"'{shown}' seems to show its own row's action already, so a policy would learn from what it "
            "cannot know in time. If each row was logged after its action, give --action-offset 1 (and "
            "--reward-offset 1); if the column is a copy of the action, leave it out."
        )
    if fixed.any():
        listed = ", ".join(name for name, is_fixed in zip(acted.names, fixed, strict=True) if is_fixed)
        yield (
            f"These actions barely vary given the observation: {listed}. The logs do not show what other "
            "choices would do, so a policy can do little but copy them. Log some deliberate variation."
        )


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / np.where(values.max(axis=0) > values.min(axis=0), centred.std(axis=0), np.inf)


def _with_random_features(states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    width = min(RANDOM_FEATURES, len(states) // 10)
    mixed = states @ rng.normal(size=(states.shape[1], width)) / np.sqrt(states.shape[1])
    return np.hstack([np.ones((len(states), 1)), states, np.tanh(2 * mixed + rng.normal(size=width))])


def _ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.linalg.solve(
        inputs.T @ inputs + 1e-7 * len(inputs) * np.eye(inputs.shape[1]), inputs.T @ targets
    )


def _held_out(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each half of the rows, predicted from the other."""
    half = len(inputs) // 2
    first, second = slice(half), slice(half, None)
    pairs = (first, second), (second, first)
    return np.vstack([inputs[test] @ _ridge(inputs[fit], targets[fit]) for test, fit in pairs])


def _explained(targets: np.ndarray, by: np.ndarray, given: np.ndarray) -> np.ndarray:
    """For each target, the share of what `given` leaves open that `by` explains, beyond chance."""

    def variance_left(inputs: np.ndarray) -> np.ndarray:
        squares = np.square(targets - inputs @ _ridge(inputs, targets)).sum(axis=0)
        return squares / max(len(inputs) - inputs.shape[1], 1) + 1e-9

    return 1 - variance_left(np.hstack([given, by])) / variance_left(given)
