"""The errors that users see. Each message names the cause and the cure."""

import numbers

LARGEST_COUNT = 2**31 - 2**20  # The device counts in 32 bits.


class OffrlError(Exception):
    """Base of every error that offrl raises on purpose."""


class InputError(OffrlError, ValueError):
    """A file, setting or environment cannot be used as given. The command line exits with 2."""


class RunError(OffrlError, RuntimeError):
    """A run started and could not go on. The command line exits with 1."""


def check_counts(least: int, **counts: object) -> None:
    for name, count in counts.items():
        if not (isinstance(count, numbers.Integral) and least <= int(count) <= LARGEST_COUNT):
            raise InputError(
                f"--{name.replace('_', '-')} cannot be {count!r}. "
                f"Give a whole number from {least} to {LARGEST_COUNT:,}."
            )
