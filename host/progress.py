"""Progress bars and notes, on standard error."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

#: How often a log file, which cannot show a moving bar, gets a line.
LOG_SECONDS = 10.0

_console = Console(stderr=True)


def note(text: str) -> None:
    """Prints one line, above any bar."""
    _console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Bar:
    """One job's progress. Any thread may advance it."""

    def __init__(self, label: str, total: int | None, unit: str) -> None:
        columns = [
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[count]:,} {task.fields[unit]}", markup=False),
            TimeElapsedColumn(),
        ]
        if total is not None:
            columns += [TextColumn("left"), TimeRemainingColumn()]
        # Standard output may be carrying the results, so the bar must not capture it.
        self._display = Progress(
            *columns, console=_console, redirect_stdout=False, speed_estimate_period=120
        )
        self._task = self._display.add_task(label, total=total, count=0, unit=unit)
        self._lock = threading.Lock()
        self._count = 0

    def advance(self, count: int, done: int | None = None) -> None:
        """Adds ``count`` units. ``done`` is the position, if the total is in another unit."""
        with self._lock:
            self._count += count
            completed = self._count if done is None else done
            self._display.update(self._task, completed=completed, count=self._count)

    def _log_until(self, finished: threading.Event) -> None:
        while not finished.wait(LOG_SECONDS):
            _console.print(self._display.get_renderable())


@contextmanager
def progress(label: str, total: int | None = None, unit: str = "items") -> Iterator[Bar]:
    """Shows a bar, with the time left if ``total`` is known."""
    bar = Bar(label, total, unit)
    finished = threading.Event()
    if not _console.is_terminal:
        threading.Thread(target=bar._log_until, args=(finished,), daemon=True).start()
    with bar._display:
        try:
            yield bar
        finally:
            finished.set()
