"""CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

# Where the comma is the decimal mark, a spreadsheet splits cells at semicolons.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")


def as_csv(frame: pd.DataFrame) -> bytes:
    """Text that could start a formula gets an apostrophe before it, wherever a spreadsheet might split it."""
    safe = pd.concat([_defused(cells) for _, cells in frame.items()], axis=1)
    return safe.to_csv(header=list(map(_as_text, frame.columns)), index=False, lineterminator="\n").encode()


def _defused(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "biufM":
        return cells
    codes, distinct = cells.factorize()
    return pd.Series(pd.array([*map(_as_text, distinct), None], object)[codes])


def _as_text(cell: Any) -> str:
    text = str(cell)
    return text if _NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)
