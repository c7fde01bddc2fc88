"""Read NumPy arrays out of a pickle without running it.

The opcodes are parsed into inert records. No name that a pickle holds is ever imported or called.
"""

from __future__ import annotations

import pickletools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from offrl.data.memory import check_depth
from offrl.errors import InputError

NAMES = {"numpy.ndarray", "numpy.dtype", "collections.OrderedDict"} | {
    f"numpy.{core}.{name}"
    for core in ("core", "_core")
    for name in ("multiarray._reconstruct", "multiarray.scalar", "numeric._frombuffer")
}
LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "SHORT_BINUNICODE", "BINUNICODE"),
    *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
OPERANDS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}  # Others reach to the mark.
NUMBER_TYPE = re.compile(r"[<>|=]?[biuf][1248]")
MAX_REPEATS = 16  # A pickle can name one value many times, and so describe far more than it holds.


@dataclass(repr=False, eq=False)
class _Call:
    """What the pickle would have called."""

    name: str
    arguments: Any = ()
    state: Any = None


def read(what: str, content: bytes) -> Any:
    """Arrays and numbers, in any dictionaries, tuples and lists."""
    allowance = MAX_REPEATS * len(content)

    def built(item: Any, depth: int) -> Any:
        nonlocal allowance
        check_depth(what, depth)
        item = _array(what, item) if isinstance(item, _Call) else item
        allowance -= 1 + getattr(item, "nbytes", 0)
        if allowance < 0:
            raise InputError(f"{what} unpacks to over {MAX_REPEATS} times its size. Store plain arrays.")
        if isinstance(item, dict):
            return {key: built(member, depth + 1) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return type(item)(built(member, depth + 1) for member in item)
        return item

    return built(_parse(what, content), 0)


def number_type(what: str, code: Any) -> np.dtype:
    if not isinstance(code, str) or not NUMBER_TYPE.fullmatch(code):
        raise InputError(f"{what} holds Python objects or text, not numbers. Store it as a numeric array.")
    return np.dtype(code)


def _parse(what: str, content: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def operands(name: str) -> list[Any]:
        start = len(stack) - OPERANDS[name] if name in OPERANDS else marks.pop()
        taken, stack[start:] = stack[start:], []
        return taken

    for opcode, argument, _ in pickletools.genops(content):
        match name := opcode.name:
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case _ if name in LITERALS:
                stack.append(argument)
            case _ if name in CONSTANTS:
                stack.append(CONSTANTS[name])
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(operands(name)))
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if name == "EMPTY_LIST" else {})
            case "APPEND" | "APPENDS":
                members = operands(name)
                stack[-1].extend(members)
            case "SETITEM" | "SETITEMS":
                members = operands(name)
                if not all(isinstance(key, str) for key in members[::2]):
                    raise InputError(f"{what} has keys that are not text. Use text keys, or a tuple.")
                stack[-1].update(zip(members[::2], members[1::2], strict=True))
            case "GLOBAL":
                stack.append(_named(what, str(argument).replace(" ", ".")))
            case "STACK_GLOBAL":
                stack[-2:] = [_named(what, ".".join(stack[-2:]))]
            case "REDUCE":
                call = _Call(stack[-2].name, stack[-1])
                stack[-2:] = [{} if (call.name, call.arguments) == ("OrderedDict", ()) else call]
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise _refusal(what, f"the instruction {name}")
    (result,) = stack
    return result


def _named(what: str, name: str) -> _Call:
    if name not in NAMES:
        raise _refusal(what, f"{name!r:.80}")
    return _Call(name.rpartition(".")[2])


def _refusal(what: str, cause: str) -> InputError:
    return InputError(
        f"{what} is a pickle that needs {cause}, and pickles are never run. If the file is not damaged, "
        "write it again with plain numeric arrays."
    )


def _array(what: str, call: _Call) -> np.ndarray:
    match call.name, call.arguments, call.state:
        case "_frombuffer", (data, _Call() as kind, shape, "C" | "F" as order), None:
            pass
        case "_reconstruct", _, (1, shape, _Call() as kind, bool(fortran), data):
            order = "F" if fortran else "C"
        case "scalar", (_Call() as kind, data), None:
            shape, order = (), "C"
        case _:
            raise _refusal(what, f"an unknown use of {call.name}")
    dtype = number_type(what, kind.arguments[0]).newbyteorder(kind.state[1])
    return np.frombuffer(data, dtype).reshape(shape, order=order)
