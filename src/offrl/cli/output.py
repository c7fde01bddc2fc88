"""Results go to standard output, everything else to standard error, and errors become exit statuses."""

from __future__ import annotations

import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import typer

from offrl import interrupts, progress
from offrl.errors import InputError, OffrlError

Result = dict[str, Any]
Render = Callable[[Result], str]

_owns_process = False


@contextmanager
def owning_the_process() -> Iterator[None]:
    """Let a command rewire standard output for good, which a program that embeds it would not want."""
    global _owns_process
    _owns_process = True
    if sys.stderr and not sys.stderr.isatty():
        log = _Log(2, "w", closefd=False)
        sys.stderr = io.TextIOWrapper(log, sys.stderr.encoding, "backslashreplace", write_through=True)
    try:
        yield
    except SystemExit as stop:
        if (
            stop.code == 2 and "--json" in sys.argv and _owns_process
        ):  # The parser refused, so no command ran.
            print(json.dumps({"error": "The command line is not valid. Standard error says why."}))
        raise
    except OSError as error:  # Standard output is full, above all.
        print(f"Error: {error}. Mend that and run this again.", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try to flush it again as it exits.
        raise SystemExit(1) from None
    finally:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # While Python exits, it would print a traceback.


class _Log(io.FileIO):
    """A log file that fills up loses its lines, and the run goes on."""

    def write(self, text: Any) -> int:
        with suppress(OSError):
            return super().write(text)
        return len(text)


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.said: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.said.append(record.getMessage())
        print(f"Warning: {record.getMessage()}", file=sys.stderr)  # Looked up now: a progress bar swaps it.


@contextmanager
def reporting(as_json: bool, render: Render) -> Iterator[Result]:
    """Give a command a result to fill in, and print it or the error that came instead."""
    may_exit = _owns_process
    stdout, handler, result = _reserve_stdout(), _Warnings(), Result()
    logging.getLogger("offrl").addHandler(handler)
    try:
        with interrupts.never_lost(), progress.showing_phases(True):
            yield result
    except (OffrlError, OSError, KeyboardInterrupt) as error:
        message = str(error) or "Interrupted."
        if isinstance(error, Exception):
            print(f"Error: {message}", file=sys.stderr)
        if as_json:
            _print(json.dumps({"error": message}), stdout)
        status = 2 if isinstance(error, InputError) else 1 if isinstance(error, Exception) else 130
        if may_exit and isinstance(error, interrupts.Impatient):
            os._exit(status)  # Python would abort, if it shut down while another thread is inside XLA.
        raise typer.Exit(status) from None
    finally:
        logging.getLogger("offrl").removeHandler(handler)
    result.setdefault("warnings", handler.said)
    _print(json.dumps(result, default=os.fspath) if as_json else render(result), stdout)


def with_paths(found: Any) -> Result:
    """The fields of a result, with `policy_path` in the place of `policy`."""
    return {key.removesuffix("_path"): item for key, item in vars(found).items() if key != "policy"}


def _print(text: str, stdout: TextIO) -> None:
    try:
        print(text, file=stdout, flush=True)
    except OSError as error:
        with suppress(OSError):  # Or it would fail once more as Python exits.
            stdout.close()
        raise OSError(error.errno, f"Cannot write to standard output: {error.strerror}") from error


def _reserve_stdout() -> TextIO:
    """Simulators print from C, which would spoil a JSON result. Send all that to standard error."""
    global _owns_process
    if not _owns_process:
        return sys.stdout
    _owns_process = False
    reserved = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    return reserved
