"""`--derive`: pandas' expression syntax, cut down to arithmetic and logic. Nothing is run as Python."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from offrl.errors import InputError

MAX_LENGTH = 2000
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.Invert: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_UNARY = "abs sqrt exp expm1 log log1p log10 sin cos tan tanh arcsin arccos arctan floor ceil sign"
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    "arctan2": (np.arctan2, 2),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}

Numbers = Mapping[str, np.ndarray]
Equals = Callable[[str, str], np.ndarray]
"""Where a column holds a label."""


class Formula:
    def __init__(self, name: str, text: str) -> None:
        self._what = f"--derive {name}={text[:80]}"
        self._quoted: dict[str, str] = {}
        self.numeric: set[str] = set()  # The columns that it computes with.
        self.textual: set[str] = set()  # Those that it compares with a text.
        if len(text) > MAX_LENGTH:
            raise InputError(f"{self._what} has over {MAX_LENGTH:,} characters. Derive it in several steps.")
        try:
            source = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'|[&|]""", self._as_python, text)
            with warnings.catch_warnings(action="ignore"):  # About Python's style.
                self._compute = self._compile(ast.parse(source.strip(), mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise InputError(
                f"{self._what} cannot be read: {getattr(error, 'msg', error)}. Put `backticks` around a name "
                "with spaces or signs."
            ) from error

    def __call__(self, numbers: Numbers, equals: Equals) -> np.ndarray:
        with np.errstate(all="ignore"):  # The caller reports what is not finite, with its line.
            return self._compute(numbers, equals)

    def _as_python(self, token: re.Match[str]) -> str:
        if token[0][0] == "`":
            self._quoted[stand_in := f"_quoted_{len(self._quoted)}"] = token[0][1:-1]
            return f" {stand_in} "
        return {"&": " and ", "|": " or "}.get(token[0], token[0])  # As in pandas, they bind loosely.

    def _compile(self, node: ast.expr) -> Callable[[Numbers, Equals], np.ndarray]:
        match node:
            case ast.Constant(value=int() | float() as value):
                constant = np.asarray(float(value))
                return lambda *_: constant
            case ast.Name(id=name):
                self.numeric.add(column := self._quoted.get(name, name))
                return lambda numbers, _: numbers[column]
            case ast.Compare(ast.Name(id=name), [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(label))]):
                self.textual.add(column := self._quoted.get(name, name))
                return lambda _, equals: (equals(column, label) == isinstance(op, ast.Eq)).astype(float)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self._apply(OPERATORS[type(op)], left, right)
            case ast.Compare(left, ops, rest) if all(type(op) in OPERATORS for op in ops):
                return self._apply(partial(_chain, ops), left, *rest)
            case ast.UnaryOp(op, operand):
                return self._apply(OPERATORS[type(op)], operand)
            case ast.BoolOp(op, values):
                return self._apply(lambda *each: reduce(OPERATORS[type(op)], each), *values)
            case ast.Call(ast.Name(id=name), given, []) if (
                name in FUNCTIONS and len(given) == FUNCTIONS[name][1]
            ):
                return self._apply(FUNCTIONS[name][0], *given)
        raise InputError(
            f"{self._what} cannot use {ast.unparse(node):.60}. Use columns, numbers, arithmetic, "
            f"comparisons, and, or, not, and {', '.join(FUNCTIONS)}."
        )

    def _apply(
        self, function: Callable[..., Any], *nodes: ast.expr
    ) -> Callable[[Numbers, Equals], np.ndarray]:
        operands = [self._compile(node) for node in nodes]
        return lambda *table: np.asarray(function(*(operand(*table) for operand in operands)), float)


def _chain(ops: list[ast.cmpop], *values: np.ndarray) -> np.ndarray:
    return reduce(np.logical_and, (OPERATORS[type(op)](*values[i : i + 2]) for i, op in enumerate(ops)))
