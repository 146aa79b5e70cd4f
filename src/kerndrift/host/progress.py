"""Progress on standard error: a bar on a terminal, a line a boot elsewhere."""

import functools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from kerndrift_analysis.base.text import plural, printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar


def say(line: str) -> None:
    sys.stderr.write(printable(line) + "\n")


@functools.cache
def say_once(line: str) -> None:
    say(line)


def duration(seconds: float) -> str:
    whole = round(seconds)
    return f"{whole // 60} min {whole % 60} s" if whole >= 60 else f"{whole} s"


class Progress:
    """Follows a command's boots, in units of work that take about equally long."""

    def __init__(self) -> None:
        self._title, self._is_open = "", False
        self._boots = self._finished = 0
        self._work = self._done = self._seconds = self._since = 0.0
        self._lock = threading.Lock()
        self._bar: Bar | None = None

    def _left(self) -> str:
        if not self._done or self._finished == self._boots:
            return ""
        spent = self._seconds + time.monotonic() - self._since
        return f", about {duration(spent * max(0, self._work / self._done - 1))} left"

    def advance(self, work: float, finished: str = "") -> None:
        with self._lock:
            self._done += work
            self._finished += bool(finished)
            count = f"{self._finished}{' of at least ' if self._is_open else '/'}{self._boots}"
            if self._bar:
                text = printable(f"{self._title}: {count} boots{self._left()}")
                self._bar.update(self._bar.task_ids[0], completed=self._done, description=text)
            elif finished:
                say(f"  {count}{':' * self._is_open} {finished}{self._left()}")

    @contextmanager
    def adding(self, title: str, boots: int, work: float, is_open: bool) -> Iterator[None]:
        """Show a further batch. `is_open` says that its results may call for more."""
        is_first, self._title, self._is_open = title != self._title, title, is_open
        self._boots, self._work = self._boots + boots, self._work + work
        self._since = time.monotonic()
        if not sys.stderr.isatty() and is_first:
            say(
                f"{title}: {plural(boots, 'boot')}" + ", and more if a verdict needs them" * is_open
            )
        try:
            with _bar() if sys.stderr.isatty() else nullcontext() as self._bar:
                if self._bar:
                    self._bar.add_task(printable(title), total=self._work)
                    self.advance(0)
                yield
        finally:
            self._seconds += time.monotonic() - self._since


def _bar() -> "Bar":
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    # Redrawing seldom keeps the driver out of a timed boot's way.
    return Bar(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1)
