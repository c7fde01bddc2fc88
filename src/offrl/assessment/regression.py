"""Ensembles that predict numbers or probabilities. They are fitted with JAX and run with NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from offrl.assessment.networks import BATCH, Loss, Weights, activation_for, train

DECAYS = (0.1, 1.0)  # Noisy targets need the stronger. The first member tries both.
TRUSTS = np.linspace(0, 1, 11, dtype=np.float32)
RIDGE, CURVED_RIDGE = 1e-6, 1e-3
MOST_PRODUCTS = 300
MOST_PASSES, FEWEST_UPDATES = 100, 750
ROWS_AT_ONCE, SCORED_ROWS, SOLVED_ROWS = 2048, 8000, 30_000


class Terms(NamedTuple):
    """What least squares is given: the inputs, and the products of some pairs of them."""

    left: np.ndarray
    right: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([x, x[..., self.left] * x[..., self.right]], axis=-1) if len(self.left) else x

    @staticmethod
    def quadratic(inputs: int, rows: int) -> Terms:
        """Of the first `inputs`. Where all pairs would be too many, just the squares."""
        left, right = np.triu_indices(inputs)
        affordable = len(left) <= min(MOST_PRODUCTS, rows / 10)
        return Terms(left, right) if affordable else Terms(np.arange(inputs), np.arange(inputs))


@dataclass(frozen=True, eq=False)
class Ensemble:
    mean: np.ndarray
    gain: np.ndarray
    terms: Terms
    slopes: np.ndarray  # [members, terms, outputs]
    weights: Weights
    loss: Loss
    error: float  # The logarithm of the first member's, on the rows that it left out.

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """[members, batch, outputs], from [members, batch, inputs] or from one batch for all members."""
        if inputs.shape[-2] > ROWS_AT_ONCE:
            chunks = np.array_split(inputs, -(-inputs.shape[-2] // ROWS_AT_ONCE), axis=-2)
            return np.concatenate(list(map(self, chunks)), axis=-2)
        x = (inputs - self.mean) * self.gain
        outputs = self.terms(x) @ self.slopes + self.weights.outputs(x, activation_for(self.loss, np))
        return 1 / (1 + np.exp(-outputs.clip(-30, 30))) if self.loss == "logistic" else outputs


class _Member(NamedTuple):
    slopes: np.ndarray
    weights: Weights
    error: float


def fit_ensemble(
    inputs: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
    loss: Loss,
    updates: int,
    rng: np.random.Generator,
    *,
    curved: int = 0,
    decays: tuple[float, ...] = DECAYS,
) -> Ensemble:
    """One member for each row of `counts`, which says how often it sees each row of the data.

    A member starts from least squares, which is quadratic in the first `curved` inputs, and a network learns
    what that leaves. The network is then trusted only as far as it helps on the rows left out, so a linear
    plant stays linear. Probabilities start from the base rate instead.
    """
    mean, deviation = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float)
    gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-6)
    mean, gain = mean.astype(np.float32), gain.astype(np.float32)
    standard, terms = (inputs - mean) * gain, Terms.quadratic(curved, len(inputs))
    updates = min(updates, max(FEWEST_UPDATES, MOST_PASSES * len(inputs) // BATCH))

    @cache
    def member(index: int, decay: float) -> _Member:
        return _fit_member(
            standard, targets.astype(np.float32), terms, counts[index], loss, updates, decay, rng
        )

    decay = min(decays, key=lambda decay: member(0, decay).error)
    slopes, weights, errors = zip(*(member(index, decay) for index in range(len(counts))), strict=True)
    stacked = Weights(*(np.stack(arrays, dtype=np.float32) for arrays in zip(*weights, strict=True)))
    return Ensemble(mean, gain, terms, np.stack(slopes, dtype=np.float32), stacked, loss, errors[0])


def least_squares(
    inputs: np.ndarray, targets: np.ndarray, ridge: float = RIDGE
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the intercept, for inputs of about unit size."""
    centre, level = inputs.mean(axis=0, dtype=float), targets.mean(axis=0, dtype=float)
    centred = inputs - centre
    gram = centred.T @ centred + ridge * len(inputs) * np.eye(inputs.shape[1])
    slopes = np.linalg.solve(gram, centred.T @ (targets - level))
    return slopes, level - centre @ slopes


def unexplained(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What least squares leaves."""
    slopes, intercept = least_squares(inputs, targets)
    return targets - inputs @ slopes - intercept


def _fit_member(
    inputs: np.ndarray,
    targets: np.ndarray,
    terms: Terms,
    count: np.ndarray,
    loss: Loss,
    updates: int,
    decay: float,
    rng: np.random.Generator,
) -> _Member:
    rows, left_out = np.repeat(np.arange(len(count)), count), np.flatnonzero(count == 0)
    rows, left_out = (rng.permutation(each if len(each) else len(count)) for each in (rows, left_out))
    left_out, expanded = left_out[:SCORED_ROWS], terms(inputs)
    if loss == "logistic":
        rate = (targets[rows].sum(axis=0, dtype=float) + 0.01) / (len(rows) + 0.02)
        slopes, intercept = np.zeros((inputs.shape[1], len(rate))), np.log(rate / (1 - rate))
        network, scale = train(inputs, targets, rows, loss, updates, decay, rng), np.ones(len(rate))
        network = network._replace(last_bias=network.last_bias - intercept)
    else:
        solved, ridge = rows[:SOLVED_ROWS], CURVED_RIDGE if len(terms.left) else RIDGE
        slopes, intercept = least_squares(expanded[solved], targets[solved], ridge)
        remainder = targets - expanded @ slopes.astype(np.float32) - intercept
        scale = remainder[rows].std(axis=0) + 1e-20
        network = train(inputs, (remainder / scale).clip(-1e3, 1e3), rows, loss, updates, decay, rng)

    learnt, wanted = scale * network.outputs(inputs[left_out], activation_for(loss, np)), targets[left_out]
    trials = expanded[left_out] @ slopes + intercept + TRUSTS[:, None, None] * learnt
    losses = np.logaddexp(0, trials) - wanted * trials if loss == "logistic" else np.square(trials - wanted)
    errors = losses.mean(axis=1)
    share = TRUSTS[errors.argmin(axis=0)] * scale
    weights = network._replace(
        last=network.last * share,
        last_bias=network.last_bias * share + intercept,
        linear=network.linear * share,
    )
    return _Member(slopes, weights, np.log(errors.min(axis=0) + 1e-5 * wanted.var(axis=0) + 1e-30).mean())
