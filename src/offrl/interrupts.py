"""Ctrl-C, and the SIGTERM that schedulers and containers send. Each means: save, and stop."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from offrl.context import set_within

_RELAYED: ContextVar[tuple[threading.Event, ...]] = ContextVar("relayed", default=())  # Outermost first.


class Impatient(KeyboardInterrupt):
    """A second Ctrl-C, which does not wait for the saving."""


@contextmanager
def deferred() -> Iterator[threading.Event]:
    """Turn the first signal into a flag, so that a trainer can save at a moment of its own."""
    with _handled_by(lambda: None) as requested:
        yield next(iter(_RELAYED.get()), requested)


@contextmanager
def relayed() -> Iterator[None]:
    """Signals reach only the main thread. Threads with a copy of this context hear when it is left."""
    with set_within(_RELAYED, (*_RELAYED.get(), left := threading.Event())):
        try:
            yield
        finally:
            left.set()


def heed() -> None:
    """For long work on such a thread."""
    if any(left.is_set() for left in _RELAYED.get()):
        raise KeyboardInterrupt


@contextmanager
def never_lost() -> Iterator[None]:
    """Raise `KeyboardInterrupt` for either signal, even if the code that was running passes over it."""

    def interrupt() -> None:
        raise KeyboardInterrupt

    def report(unraisable: Any) -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            usual(unraisable)
            return
        # It fell in a callback of the garbage collector, such as JAX's, from which nothing can be raised.
        requested.clear()
        retries.append(retry := threading.Timer(0.05, _thread.interrupt_main))
        retry.start()

    usual, retries = sys.unraisablehook, list[threading.Timer]()
    with _handled_by(interrupt) as requested:
        sys.unraisablehook = report
        try:
            yield
        except Exception:  # An import that is interrupted may raise anything.
            if not (requested.is_set() or retries):
                raise
        finally:
            sys.unraisablehook = usual
            for retry in retries:
                retry.cancel()
    if requested.is_set() or retries:
        raise KeyboardInterrupt


class _Handler:
    def __init__(self, react: Callable[[], None]) -> None:
        self.react, self.requested = react, threading.Event()

    def __call__(self, number: int, _: object) -> None:
        if not self.requested.is_set():
            self.requested.set()
            self.react()
        elif number == signal.SIGINT:  # SIGTERM often comes twice, from a launcher and from its group.
            raise Impatient


@contextmanager
def _handled_by(react: Callable[[], None]) -> Iterator[threading.Event]:
    """A program's own way with SIGTERM stays."""
    handler, numbers = _Handler(react), [signal.SIGINT]
    if (present := signal.getsignal(signal.SIGTERM)) == signal.SIG_DFL or isinstance(present, _Handler):
        numbers.append(signal.SIGTERM)
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield handler.requested
