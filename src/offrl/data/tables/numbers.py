"""Numbers as people write them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_GROUPING = {".": ", '’", ",": ". '’"}  # noqa: RUF001 (the Swiss apostrophe)
_OTHER_MARK = {".": ",", ",": "."}
_PATTERNS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, grouping in _GROUPING.items()
}
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0", "on": "1", "off": "0"}
_NOT_FINITE = r"^[-+]?(nan|inf|infinity)$"


def is_text(cells: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type)


def where(condition: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(condition.fill_null(False))


def raw_bytes(text: pa.Array) -> bytes:
    """All the cells run together, and perhaps more. Searching this is far faster than searching each."""
    return bytes(text.buffers()[2] or b"")


def without_marks(cells: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Text trimmed, with null for blank cells and for those that hold a mark for a missing value."""
    if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.string())
    if not is_text(cells):
        return cells
    if np.frombuffer(raw_bytes(cells), np.int8).min(initial=127) <= ord(" "):  # Signed, so not ASCII too.
        cells = pc.utf8_trim_whitespace(cells)
    missing = pc.equal(pc.binary_length(cells), pa.scalar(0, pa.int32()))
    if marks:
        spellings = {each for mark in marks for each in (mark, mark.lower(), mark.upper(), mark.title())}
        missing = pc.or_(missing, pc.is_in(cells, pa.array(spellings, pa.string())))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


def could_be_number(text: pa.Array) -> np.ndarray:
    plain = _plain(text)
    return _fits(plain, ".") | _fits(plain, ",")


def evident_mark(columns: Iterable[pa.Array]) -> str | None:
    """The decimal mark that most cells demand, if any does."""
    lead = 0
    for cells in filter(is_text, columns):
        plain = _plain(cells.filter(pc.match_substring_regex(cells, "[.,]")))
        lead += int(_fits(plain, ".").sum()) - int(_fits(plain, ",").sum())
        if abs(lead) > 1000:
            break
    return None if not lead else "." if lead > 0 else ","


def ambiguous(text: pa.Array, marks: str) -> np.ndarray:
    """Cells such as 1.234, where one of `marks` may set off either decimals or thousands."""
    return where(pc.match_substring_regex(text, rf"^[-+\x{{2212}}]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$"))


def parse(cells: pa.Array, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """float64 values with NaN for blanks, and which cells are no numbers."""
    kind, fine = cells.type, np.zeros(len(cells), bool)
    if not is_text(cells):
        numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
        if any(test(kind) for test in numeric):
            return _floats(cells), fine
        return np.full(len(cells), np.nan), where(cells.is_valid())
    with suppress(pa.ArrowInvalid):
        pointed = cells if mark == "." else _with_marks_swapped(cells)
        _floats(pointed[:64])  # Failing on a whole column is slow.
        return _floats(pointed), fine

    encoded = cells.dictionary_encode()  # Flags and codes have few spellings.
    plain = _plain(encoded.dictionary)
    known = pc.index_in(plain, pa.array(list(_TRUTH)))
    plain = pc.coalesce(pa.array(list(_TRUTH.values())).take(known), plain)
    valid = pa.array(_fits(plain, mark) | where(pc.match_substring_regex(plain, _NOT_FINITE)))
    digits = pc.replace_substring_regex(pc.if_else(valid, plain, None), f"[{_GROUPING[mark]}]", "")
    values = pc.replace_substring(digits, mark, ".").cast(pa.float64())
    return _floats(values.take(encoded.indices)), where(pc.invert(valid).take(encoded.indices))


def codes(missing: Sequence[str], mark: str) -> np.ndarray:
    """The numbers among the marks for a missing value, which may be typed with the other decimal mark."""
    text = pa.array([each for each in missing if each.lower() not in _TRUTH], pa.string())
    values, wrong = parse(text, mark)
    return np.where(wrong, parse(text, _OTHER_MARK[mark])[0], values)


def ungrouped(cells: pa.Array, mark: str) -> pa.Array:
    """The numbers among the cells without the points or commas that set off their thousands."""
    if not is_text(cells) or _OTHER_MARK[mark].encode() not in raw_bytes(cells):
        return cells
    return pc.if_else(_fits(cells, mark), pc.replace_substring(cells, _OTHER_MARK[mark], ""), cells)


def _with_marks_swapped(text: pa.Array) -> pa.Array:
    swapped = pa.py_buffer(raw_bytes(text).translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(text.type, len(text), [*text.buffers()[:2], swapped], offset=text.offset)


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _plain(text: pa.Array) -> pa.Array:
    """Without full-width digits, no-break spaces, typographic minus signs and capitals."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.ascii_lower(text)


def _fits(plain: pa.Array, mark: str) -> np.ndarray:
    return where(pc.match_substring_regex(plain, _PATTERNS[mark]))
