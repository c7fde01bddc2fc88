"""Progress on standard error: a bar in a terminal, and an occasional line in a log file."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta

from offrl.context import set_within

Report = Callable[[int, float, float | None], None]
"""Takes the step, the steps per second and the latest mean return."""

PATIENCE = 2.0  # Seconds before a phase is shown.
_SECONDS_BETWEEN_LINES = 15

_PHASES_SHOW = ContextVar("phases_show", default=False)
_COUNT: ContextVar[Callable[[float], None]] = ContextVar("count", default=lambda amount: None)


@contextmanager
def show_progress(label: str, total: int, unit: str, visible: bool) -> Iterator[Report]:
    with _display(label, total, visible) as show, showing_phases(False):

        def report(step: int, speed: float, mean_return: float | None) -> None:
            status = f"{step:,}/{total:,}  {speed:,.0f} {unit}/s  {_left(total - step, speed)}"
            show(step, status if mean_return is None else f"{status}  return {mean_return:,.5g}")

        yield report


def showing_phases(visible: bool) -> AbstractContextManager[None]:
    return set_within(_PHASES_SHOW, visible)


@contextmanager
def phase(label: str, total: float) -> Iterator[None]:
    """Work that counts itself off with `done`, from any thread. It is shown if it turns out to be long."""
    visible, started, lock = _PHASES_SHOW.get(), time.monotonic(), threading.Lock()
    made, show = 0.0, None

    def count(amount: float) -> None:
        nonlocal made, show
        with lock:
            made, seconds = min(made + amount, total), time.monotonic() - started
            if visible and made and seconds > PATIENCE:
                show = show or shown.enter_context(_display(label, total, visible))
                show(made, f"{made / total:.0%}  {_left(total - made, made / seconds)}")

    with ExitStack() as shown, set_within(_COUNT, count), showing_phases(False):
        yield


def done(amount: float) -> None:
    """That much more of the innermost `phase`."""
    _COUNT.get()(amount)


@contextmanager
def _display(label: str, total: float, visible: bool) -> Iterator[Callable[[float, str], None]]:
    next_line = 0.0

    def as_line(made: float, status: str) -> None:
        nonlocal next_line
        if visible and time.monotonic() >= next_line:
            print(f"{label}  {status}", file=sys.stderr, flush=True)
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    if not (visible and sys.stderr and sys.stderr.isatty()):
        yield as_line
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[status]}"),
    )
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, status="compiling")
        yield lambda made, status: bar.update(task, completed=made, status=status)


def _left(work: float, speed: float) -> str:
    return f"{timedelta(seconds=round(max(work, 0) / speed))} left"
