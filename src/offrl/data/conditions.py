"""`--keep`: conditions on the observed columns, where they are breached, and by how much."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from offrl.data.dataset import Dataset
from offrl.data.tables.formulas import Compute, Formula
from offrl.data.tables.names import Header, fold
from offrl.errors import InputError
from offrl.spec import Observations, Spec

BREACH_CHARGE = 5.0  # What agents lose for a step in breach, in deviations of the reward.
_ORDERS = {ast.Lt: 1, ast.LtE: 1, ast.Gt: -1, ast.GtE: -1}


class Condition:
    """It reads frames: [..., columns], which begin with the observed columns of one moment."""

    def __init__(self, text: str, spec: Spec) -> None:
        self.text, self._formula = text, Formula("", text, "--keep")
        if not spec.names_each_number:
            raise InputError("--keep is for measurements, and these logs observe images. Leave it out.")
        header, named = Header(spec.columns), sorted(self._formula.numeric | self._formula.textual)
        for name in named:
            if not header.has(name):
                raise InputError(
                    f"--keep '{text}' names '{name}', which is not observed. Add it to --obs, or choose from "
                    f"{', '.join(spec.columns[:30])}."
                )
        if not named or not _is_condition(self._formula.tree):
            raise InputError(f"--keep '{text}' is no condition on a column. Write one such as 'temp < 90'.")
        self.columns = {name: header.position("--obs", name) for name in named}
        first = spec.parts[0]
        self._labels = {
            each.column: labels for each, labels in zip(first.categories, first.vocabularies, strict=False)
        }
        for name in self._formula.numeric:
            if self.columns[name] in self._labels:
                raise InputError(
                    f"--keep '{text}' computes with the category '{name}'. Write {name} == \"LABEL\"."
                )
        self._whole = self._formula.compile(self._formula.tree)
        self.breached(np.zeros(len(spec.columns)))  # Any unknown label shows now.

    def breached(self, frames: np.ndarray) -> np.ndarray:
        return self._run(self._whole, frames, np) == 0

    def excess(self, frames: np.ndarray, following: np.ndarray) -> Callable[[Any, Any], Any]:
        """From frames and their library to how far they are past the limit, which is negative inside it.

        It counts in the usual changes from these `frames` to those `following`.
        """

        def of(node: ast.expr) -> Callable[[Any, Any], Any]:
            match node:
                case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                    inner = of(operand)
                    return lambda *given: -inner(*given)
                case ast.BoolOp(op, values):
                    members, pick = list(map(of, values)), "maximum" if isinstance(op, ast.And) else "minimum"
                    return lambda x, library: reduce(
                        getattr(library, pick), (each(x, library) for each in members)
                    )
                case ast.Compare(left, [first, *later], [middle, *rest]) if later:
                    head, tail = ast.Compare(left, [first], [middle]), ast.Compare(middle, later, rest)
                    return of(ast.BoolOp(ast.And(), [head, tail]))
                case ast.Compare(left, [op], [right]) if type(op) in _ORDERS:
                    gap = self._formula.compile(ast.BinOp(left, ast.Sub(), right))
                    before, after = (self._run(gap, each, np) for each in (frames, following))
                    unit = float(np.nanstd(after - before) or np.nanstd(before) or 1) * _ORDERS[type(op)]
                    return lambda x, library: self._run(gap, x, library) / unit
            holds = self._formula.compile(node)
            return lambda x, library: library.where(self._run(holds, x, library) == 0, 10.0, -10.0)

        return of(self._formula.tree)

    def _run(self, compute: Compute, frames: Any, library: Any) -> Any:
        def equals(name: str, label: str) -> Any:
            labels = list(map(fold, self._labels.get(self.columns[name], ())))
            if fold(label) not in labels:
                raise InputError(
                    f"--keep '{self.text}' compares '{name}' with a label that it never has. Correct it."
                )
            return frames[..., self.columns[name]] == labels.index(fold(label))

        numbers = {name: frames[..., column] for name, column in self.columns.items()}
        with np.errstate(all="ignore"):
            return compute(numbers, equals, library)


def _is_condition(node: ast.expr) -> bool:
    """A lone column counts, as one that must be true."""
    negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert)
    return negated or isinstance(node, ast.Compare | ast.BoolOp | ast.Name)


def conditions_of(spec: Spec) -> list[Condition]:
    return [Condition(text, spec) for text in spec.rules.keep]


def newest(spec: Spec, observations: Observations) -> np.ndarray:
    """[batch, columns]: the last moment of each observation."""
    arrays = (
        observations[part.name][:, -1] if spec.history else observations[part.name] for part in spec.parts
    )
    return np.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1, dtype=np.float32)


def breaches(data: Dataset) -> np.ndarray:
    """bool [transitions, conditions]: the step led to a breach."""
    following = newest(data.spec, data.next_observations)
    return np.column_stack([each.breached(following) for each in conditions_of(data.spec)])


def charged_rewards(data: Dataset) -> np.ndarray:
    """What agents learn from: the logged rewards, less a charge for each breach."""
    if not data.spec.rules.keep:
        return data.rewards
    deviation = data.whole.census.blocks[-1].std.item() if data.whole else data.rewards.std()
    return data.rewards - np.float32(BREACH_CHARGE * (deviation or 1)) * breaches(data).any(axis=1)
