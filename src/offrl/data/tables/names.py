"""Match the names that the user gave with a header, whatever their case and spacing."""

from __future__ import annotations

import difflib
import fnmatch
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from offrl.errors import InputError

LISTED = 30
MAX_AXES = 8
TIME = r"time ?stamp|date ?time|time( step)?|timestep|date|t|step|iteration|transition number"


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def resembles(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\W_]+", " ", name).strip(), re.IGNORECASE))


@lru_cache(2**15)
def fold(name: str) -> str:
    return re.sub(r"[\s_]", "", _caseless(name))


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


class Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = [tidy(name) for name in names]
        self._folded, self._members = defaultdict(list), defaultdict(list)
        for position, name in enumerate(self.names):
            self._folded[key := fold(name)].append(position)
            for bracket in islice(re.finditer(r"\[", key), MAX_AXES):
                self._members[key[: bracket.start()]].append(name)

    def has(self, name: str) -> bool:
        return fold(name) in self._folded

    def expand(self, pattern: str) -> list[str]:
        """A name as the user spelt it, or else the members of a list column, or else a glob's matches."""
        if self.has(pattern):
            return [pattern]
        members = self._members.get(fold(pattern), [])
        if members or not any(symbol in pattern for symbol in "*?["):
            return members
        return [
            name for name in self.names if name and fnmatch.fnmatchcase(_caseless(name), _caseless(pattern))
        ]

    def position(self, origin: str, name: str) -> int:
        positions = self._folded.get(fold(name))
        if not positions:
            raise self.unknown(origin, name)
        positions = [each for each in positions if self.names[each] == tidy(name)] or positions
        if len(positions) > 1:
            raise InputError(
                f"{origin}: columns {positions[0] + 1} and {positions[1] + 1} are both called '{name}'. "
                "Rename one."
            )
        return positions[0]

    def unknown(self, origin: str, name: str) -> InputError:
        nearest = [
            self.names[self._folded[key][0]] for key in difflib.get_close_matches(fold(name), self._folded)
        ]
        listed = ", ".join(repr(each[:60]) for each in nearest or list(filter(None, self.names))[:LISTED])
        hint = f"The nearest names are {listed}" if nearest else f"It has {listed or 'none'}"
        return InputError(f"{origin} has no column '{name}'. {hint}.")


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """A score, and the first row that holds the most wanted names. Failing that, the most distinct words."""
    best = (0, 0), 0
    for index, row in enumerate(rows):
        header = Header(row)
        held = sum(bool(header.expand(name)) for name in wanted)
        words = {
            name for name in header.names if re.search(r"[^\W\d]", name) and not re.match(r"[-+.,]*\d", name)
        }
        if wanted and held == len(wanted):
            return (held, len(words)), index
        if (held, len(words)) > best[0]:
            best = (held, len(words)), index
    return best
