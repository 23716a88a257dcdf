"""How the flow tells what it is doing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as RichProgress
from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn


class Progress:
    """Says nothing. Subclasses show the flow's steps."""

    def note(self, text: str) -> None:
        """Something that should stay on the screen."""

    @contextmanager
    def step(self, title: str) -> Iterator[Callable[[str], None]]:
        """A step that may take minutes; yields a function that takes the latest detail."""
        yield lambda detail: None


class ConsoleProgress(Progress):
    """A line on standard error for each step, which on a terminal is kept up to date."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

    def note(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def step(self, title: str) -> Iterator[Callable[[str], None]]:
        live = self._console.is_terminal
        if not live:
            self.note(f"{title} ...")
        started = time.monotonic()
        text = TextColumn("{task.description}", markup=False)
        columns = SpinnerColumn(), TimeElapsedColumn(), text
        with RichProgress(*columns, console=self._console, transient=True, disable=not live) as bar:
            task = bar.add_task(title)
            yield lambda detail: bar.update(task, description=f"{title}: {detail}")
        self.note(f"{title}: {time.monotonic() - started:.0f} s")


SILENT = Progress()
