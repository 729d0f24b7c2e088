"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_bar(label: str, shown: bool | None) -> Iterator[Callable[[int, int], None]]:
    """Yield `report(done, total)`. None shows a bar in a terminal; a log gets occasional lines."""
    console = Console(stderr=True)
    columns = TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn()
    times = TimeElapsedColumn(), TextColumn("gone,"), TimeRemainingColumn(), TextColumn("left")
    hidden = shown is False or not console.is_terminal
    bar = Progress(
        *columns, *times, console=console, transient=True, disable=hidden, speed_estimate_period=600
    )
    task, last_line = bar.add_task(label, total=None), monotonic()

    def report(done: int, total: int) -> None:
        nonlocal last_line
        bar.update(task, completed=done, total=total)
        if shown and hidden and monotonic() - last_line > SECONDS_BETWEEN_LINES:
            seconds, last_line = bar.tasks[0].time_remaining, monotonic()
            left = "" if seconds is None else f", {seconds:.0f} s left"
            print(f"{label}: {done} of {total}{left}", file=sys.stderr, flush=True)

    with bar:
        yield report
