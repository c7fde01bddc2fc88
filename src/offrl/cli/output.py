"""Results go to standard output, everything else to standard error, and errors become exit statuses."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import typer

from offrl.errors import InputError, OffrlError

Result = dict[str, Any]
Render = Callable[[Result], str]

_owns_process = False


@contextmanager
def owning_the_process() -> Iterator[None]:
    """Let a command rewire standard output for good, which a program that embeds it would not want."""
    global _owns_process
    _owns_process = True
    try:
        yield
    except SystemExit as stop:
        if (
            stop.code == 2 and "--json" in sys.argv and _owns_process
        ):  # The parser refused, so no command ran.
            print(json.dumps({"error": "The command line is not valid. Standard error says why."}))
        raise


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"Warning: {record.getMessage()}", file=sys.stderr)  # Looked up now: a progress bar swaps it.


@contextmanager
def reporting(as_json: bool, render: Render) -> Iterator[Result]:
    """Give a command a result to fill in, and print it or the error that came instead."""
    stdout, handler, result = _reserve_stdout(), _Warnings(), Result()
    logging.getLogger("offrl").addHandler(handler)
    try:
        yield result
    except (OffrlError, KeyboardInterrupt) as error:
        message = str(error) or "Interrupted."
        if isinstance(error, OffrlError):
            print(f"Error: {message}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": message}), file=stdout, flush=True)
        status = 2 if isinstance(error, InputError) else 1 if isinstance(error, OffrlError) else 130
        raise typer.Exit(status) from None
    finally:
        logging.getLogger("offrl").removeHandler(handler)
    print(json.dumps(result, default=os.fspath) if as_json else render(result), file=stdout, flush=True)


def _reserve_stdout() -> TextIO:
    """Simulators print from C, which would spoil a JSON result. Send all that to standard error."""
    global _owns_process
    if not _owns_process:
        return sys.stdout
    _owns_process = False
    reserved = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    return reserved
