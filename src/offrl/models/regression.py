"""Ensembles that predict numbers or probabilities. They are fitted with JAX and run with NumPy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from offrl import progress
from offrl.machine import side_by_side
from offrl.models.arrays import library_of
from offrl.models.networks import BATCH, Loss, Weights, activation_for, log_deviation, train

LIGHT, HEAVY = 2e-4, 2e-3  # Weights of the L1 penalty. The first member tries both.
WORTH_HEAVY = 0.005  # The share of the error that the heavier must remove, since it extrapolates worse.
TRUSTS = np.linspace(0, 1, 11, dtype=np.float32)
WORTH_TRUST = 0.001  # Errors within this share of the least count as equal.
WORTH_A_SPREAD = 0.01  # The same, in log-likelihood per row.
NOTHING_LEFT = 1e-4  # No network is trained on less than this share of an output's deviation.
RIDGE = 1e-6
RARE = 0.05
MOST_PASSES, FEWEST_UPDATES = 150, 750
ROWS_AT_ONCE, SCORED_ROWS = 2048, 8000


@dataclass(frozen=True, eq=False)
class Ensemble:
    mean: np.ndarray
    inverse_deviation: np.ndarray  # 0 for a constant, or for what a member is not told.
    weights: Any  # `Weights`, or others with their method `outputs`.
    loss: Loss
    error: float  # The logarithm of the first member's, on the rows that it left out.

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """[members, batch, outputs], from [members, batch, inputs] or from one batch for all members."""
        outputs = self._outputs(inputs)
        if self.loss == "logistic":
            return 1 / (1 + library_of(outputs).exp(-outputs.clip(-30, 30)))
        return outputs[..., : outputs.shape[-1] // 2] if self.loss == "gaussian" else outputs

    def with_spread(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A Gaussian ensemble's means, and its deviations up to a constant factor."""
        library = library_of(inputs)
        mean, spread = library.split(self._outputs(inputs), 2, axis=-1)
        return mean, library.exp(log_deviation(spread, library))

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        if inputs.shape[-2] > ROWS_AT_ONCE:
            chunks = np.array_split(inputs, -(-inputs.shape[-2] // ROWS_AT_ONCE), axis=-2)
            return np.concatenate(list(map(self._outputs, chunks)), axis=-2)
        standard = (inputs - self.mean) * self.inverse_deviation
        return self.weights.outputs(standard, activation_for(self.loss, library_of(inputs)))


class _Problem(NamedTuple):
    targets: np.ndarray
    linear_inputs: np.ndarray
    linear_only: np.ndarray
    loss: Loss
    updates: int


class _Member(NamedTuple):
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
    linear_inputs: np.ndarray | bool = False,
    linear_only: np.ndarray | bool = False,
    told: np.ndarray | None = None,
    tune: bool = True,
) -> Ensemble:
    """One member for each row of `counts`, which says how often it sees each row of the data.

    `linear_inputs` [inputs, outputs] marks the slopes that least squares finds before the network starts, so
    that a linear plant stays linear. The outputs marked `linear_only` get nothing from the network.
    `told` [members, inputs] marks what each member reads, if not everything.
    """
    mean, inverse = standardisation(inputs)
    if told is not None:
        inverse = inverse * told[:, None]
    standard = np.broadcast_to((inputs - mean) * inverse, (len(counts), *inputs.shape))
    updates = min(updates, max(FEWEST_UPDATES, MOST_PASSES * len(inputs) // BATCH))

    marks = np.broadcast_to(linear_inputs, (inputs.shape[1], targets.shape[1]))
    problem = _Problem(
        targets.astype(np.float32), marks, np.broadcast_to(linear_only, targets.shape[1]), loss, updates
    )

    def members(*wanted: tuple[int, float]) -> list[_Member]:
        own = rng.spawn(len(wanted))
        return side_by_side(
            [partial(_fit_member, problem, standard[i], counts[i], pull, own.pop()) for i, pull in wanted]
        )

    first, sparsity = list[_Member](), LIGHT
    with progress.phase("modelling", len(counts) + tune):
        if tune:
            light, heavy = members((0, LIGHT), (0, HEAVY))
            first, sparsity = (
                ([heavy], HEAVY) if heavy.error < light.error - WORTH_HEAVY else ([light], LIGHT)
            )
        rest = members(*((i, sparsity) for i in range(len(first), len(counts))))
    weights, errors = zip(*first, *rest, strict=True)
    stacked = Weights(*(np.stack(arrays, dtype=np.float32) for arrays in zip(*weights, strict=True)))
    return Ensemble(mean, inverse, stacked, loss, errors[0])


def standardisation(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means, and the inverses of the deviations. That of a constant is 0."""
    mean, deviation = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float)
    inverse = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-6)
    return mean.astype(np.float32), inverse.astype(np.float32)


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


class GrowingFit:
    """Least squares, to which inputs can be added."""

    def __init__(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        self.basis = np.full((len(inputs), 1), len(inputs) ** -0.5)
        self.left = targets - targets.mean(axis=0, dtype=float)
        self.add(inputs)

    @property
    def width(self) -> int:
        return self.basis.shape[1]

    def _new(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of the inputs that is new, and the matrix that makes its columns orthonormal in order."""
        fresh = inputs - self.basis @ (self.basis.T @ inputs)
        gram = fresh.T @ fresh + RIDGE * len(fresh) * np.eye(fresh.shape[1])
        return fresh, np.linalg.inv(np.linalg.cholesky(gram))

    def variances_with(self, inputs: np.ndarray) -> np.ndarray:
        """[1 + inputs, targets]: what is left with none of them, the first, the first two, and so on."""
        fresh, turn = self._new(inputs)
        explained = np.square(turn @ (fresh.T @ self.left)).cumsum(axis=0) / len(fresh)
        return (self.left.var(axis=0) - np.pad(explained, [(1, 0), (0, 0)])).clip(0)

    def add(self, inputs: np.ndarray) -> None:
        if inputs.size:
            fresh, turn = self._new(inputs)
            added = fresh @ turn.T
            self.basis, self.left = np.hstack([self.basis, added]), self.left - added @ (added.T @ self.left)


def _fit_member(
    problem: _Problem, inputs: np.ndarray, count: np.ndarray, sparsity: float, rng: np.random.Generator
) -> _Member:
    """A network learns what least squares leaves, and is trusted as far as that helps on left-out rows."""
    targets, linear_inputs, linear_only, loss, updates = problem
    rows, left_out = np.repeat(np.arange(len(count)), count), np.flatnonzero(count == 0)
    rows, left_out = (each if len(each) else np.arange(len(count)) for each in (rows, left_out))
    left_out, outputs = rng.permutation(left_out)[:SCORED_ROWS], targets.shape[1]
    slopes, intercept = np.zeros((inputs.shape[1], outputs)), targets[rows].mean(axis=0, dtype=float)
    for used in np.unique(linear_inputs[:, linear_inputs.any(axis=0)], axis=1).T:
        alike = (used == linear_inputs.T).all(axis=1)
        slopes[np.ix_(used, alike)], intercept[alike] = least_squares(
            inputs[rows][:, used], targets[rows][:, alike]
        )
    if loss == "logistic":
        intercept, scale = np.log((intercept + 1e-6) / (1 + 1e-6 - intercept)), np.ones(outputs)
        # A rare event is drawn more often, which multiplies its odds by a known factor.
        events = rows[targets[rows, 0] > 0]
        repeats = int(RARE * len(rows) / len(events)) if outputs == 1 and len(events) else 0
        network = train(
            inputs, targets, np.append(rows, events.repeat(repeats)), loss, updates, sparsity, rng
        )
        network = network._replace(bias=network.bias - intercept - np.log(1 + repeats))
    else:
        remainder = targets - inputs @ slopes - intercept
        scale = remainder[rows].std(axis=0) + 1e-20
        if (linear_only | (scale <= NOTHING_LEFT * targets.std(axis=0) + 1e-20)).all():
            updates = 0
        network = train(inputs, (remainder / scale).clip(-1e3, 1e3), rows, loss, updates, sparsity, rng)

    x, wanted = inputs[left_out], targets[left_out]
    answers = network.outputs(x, activation_for(loss, np))
    learnt = ~linear_only * scale * answers[:, :outputs]
    trials = x @ slopes + intercept + TRUSTS[:, None, None] * learnt
    losses = np.logaddexp(0, trials) - wanted * trials if loss == "logistic" else np.square(trials - wanted)
    errors = losses.mean(axis=1)

    trust = TRUSTS[(errors <= (1 + WORTH_TRUST) * errors.min(axis=0)).argmax(axis=0)]
    shares = [trust * scale]
    if loss == "gaussian":
        shares.append(
            _trust_in_spread(answers[:, outputs:], x @ slopes + intercept + trust * learnt - wanted)
        )
    weights = network.map_outputs(lambda weight: weight * (np.array(shares) * ~linear_only).ravel())
    weights.bias[:, :outputs] += intercept
    weights.linear[:, :outputs] += slopes
    progress.done(1)
    return _Member(weights, np.log(errors.min(axis=0) + 1e-5 * wanted.var(axis=0) + 1e-30).mean())


def _trust_in_spread(spread: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """An overfitted spread would make the luck of quiet steps seem large, and stretch it."""
    logarithms = log_deviation(TRUSTS[:, None, None] * spread, np)
    surprise = np.square(errors / np.exp(logarithms)).mean(axis=1)
    misfits = logarithms.mean(axis=1) + np.log(surprise + 1e-30) / 2
    return TRUSTS[(misfits <= misfits.min(axis=0) + WORTH_A_SPREAD).argmax(axis=0)]
