"""Costs of effort and wear that a network of the reward overlooks.

In logs with set points, the gaps after their changes are nearly all of the reward's variance. A cost that is
small beside them can still be large for a policy that moves far more than the logged controller did.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from offrl.assessment.readings import GAP, MOVE
from offrl.models.arrays import joined
from offrl.models.regression import RIDGE, least_squares, standardisation


@dataclass(frozen=True, eq=False)
class SmallCosts:
    """For each member, least squares on what its network leaves. No effort or move is ever a gain."""

    gaps: np.ndarray  # Places among the reward's inputs.
    moves: np.ndarray
    slopes: np.ndarray  # [members, terms, 1]

    @staticmethod
    def fit(
        inputs: np.ndarray, actions: np.ndarray, sources: np.ndarray, errors: np.ndarray, counts: np.ndarray
    ) -> SmallCosts:
        """The gaps are fitted too, since the network has charged part of those costs to them."""
        gaps, moves = np.flatnonzero(sources == GAP), np.flatnonzero(sources == MOVE)
        free, costs = _terms(inputs[:, gaps], actions, inputs[:, moves])
        scale, slopes = standardisation(free)[1], []
        for error, count in zip(errors, counts, strict=True):
            rows = np.repeat(np.arange(len(count)), count)
            known, others = free[rows] * scale, np.column_stack([costs[rows], error[rows]])
            links, levels = least_squares(known, others)
            left = others - known @ links - levels
            ridge = np.sqrt(RIDGE * len(rows)) * np.eye(costs.shape[1], others.shape[1])
            left = np.vstack([left, ridge])
            prices = nnls(-left[:, :-1], left[:, -1])[0]
            charged = np.append(prices, 1)
            slopes.append([*(links @ charged) * scale, *-prices, levels @ charged])
        return SmallCosts(gaps, moves, np.array(slopes, np.float32)[..., None])

    def __call__(self, inputs: Any, action: Any) -> Any:
        terms = joined(*_terms(inputs[..., self.gaps], action, inputs[..., self.moves]))
        return (terms @ self.slopes[:, :-1] + self.slopes[:, -1:])[..., 0]


def _terms(gaps: Any, action: Any, move: Any) -> tuple[Any, Any]:
    """Those that may have either sign, and those that can only cost."""
    return joined(gaps, abs(gaps), gaps**2, action), joined(action**2, abs(move), move**2)
