"""Progress on standard error: a bar on a terminal, a line a boot elsewhere."""

import functools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
    """Follows one batch of boots, in units of work that take about equally long."""

    def __init__(self, title: str, boots: int, work: float, bar: "Bar | None") -> None:
        self._title, self._boots, self._work, self._bar = title, boots, work, bar
        self._finished, self._done = 0, 0.0
        self._since = time.monotonic()
        self._lock = threading.Lock()
        self._task = bar.add_task(printable(title), total=work) if bar else None

    def _left(self) -> str:
        if not self._done or self._finished == self._boots:
            return ""
        seconds = (time.monotonic() - self._since) * max(0, self._work / self._done - 1)
        return f", about {duration(seconds)} left"

    def advance(self, work: float, finished: str = "") -> None:
        with self._lock:
            self._done += work
            self._finished += bool(finished)
            count = f"{self._finished}/{self._boots}"
            if self._bar and self._task is not None:
                text = printable(f"{self._title}: {count} boots{self._left()}")
                self._bar.update(self._task, completed=self._done, description=text)
            elif finished:
                say(f"  {count} {finished}{self._left()}")


@contextmanager
def follow(title: str, boots: int, work: float) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        say(f"{title}: {plural(boots, 'boot')}")
        yield Progress(title, boots, work, None)
        return

    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    # Redrawing seldom keeps the driver out of a timed boot's way.
    with Bar(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
        yield Progress(title, boots, work, bar)
