"""Independent pieces of work on every CPU. Forking spares copying what they read."""

import gc
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

_T = TypeVar("_T")
_inherited: Sequence[Callable[[], Any]] = ()


def _do(number: int) -> Any:
    return _inherited[number]()


@contextmanager
def meanwhile(work: Sequence[Callable[[], _T]], worthwhile: bool) -> Iterator[Iterator[_T]]:
    """Start the work, and lend its results in order."""
    global _inherited
    cpus = len(os.sched_getaffinity(0))
    # A lock that another thread holds would stay locked in the child.
    if not worthwhile or cpus == 1 or threading.active_count() > 1:
        yield (piece() for piece in work)
        return
    _inherited = work
    # The collector would touch, and so copy, every page of the parent's.
    gc.disable()
    try:
        with ProcessPoolExecutor(min(cpus, len(work)), multiprocessing.get_context("fork")) as pool:
            yield pool.map(_do, range(len(work)))
    finally:
        _inherited = ()
        gc.enable()
