"""Progress on standard error: a bar in a terminal, and an occasional line in a log file."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

Report = Callable[[int, float, float | None], None]
"""Takes the step, the steps per second and the latest mean return."""

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def show_progress(label: str, total: int, unit: str, visible: bool) -> Iterator[Report]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=not visible)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TextColumn("{task.fields[status]}"),
    )
    next_line = 0.0
    with Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, status="compiling")

        def report(step: int, speed: float, mean_return: float | None) -> None:
            nonlocal next_line
            left = timedelta(seconds=round(max(total - step, 0) / speed))
            status = f"{step:,}/{total:,}  {speed:,.0f} {unit}/s  {left} left"
            if mean_return is not None:
                status += f"  return {mean_return:,.5g}"
            bar.update(task, completed=step, status=status)
            if not console.is_terminal and time.monotonic() >= next_line:
                console.print(f"{label}  {status}")
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

        yield report
