"""Locks that keep one user's kerndrift commands out of each other's way."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from . import cache
from .paths import cache_dir


@contextmanager
def locked(path: Path, mode: int, rival: str, say: Callable[[str], None]) -> Iterator[int]:
    with cache.writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        # NFS gives an exclusive lock only to a writer. Elsewhere, reading another's file will do.
        access = os.O_RDONLY if path.exists() and not os.access(path, os.W_OK) else os.O_RDWR
        lock = os.open(path, access | os.O_CREAT, 0o644)
    try:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for {rival} to finish.")
            fcntl.flock(lock, mode)
        yield lock
    finally:
        os.close(lock)


def slurm_node() -> str:
    """Return the name of the node whose job this is, or "" outside Slurm."""
    return os.environ.get("SLURMD_NODENAME", "")


def _own_lock() -> Path:
    # Machines that share the cache do not disturb each other.
    return cache_dir() / "locks" / f"{os.uname().nodename.replace('/', '_')}.lock"


def shared(say: Callable[[str], None]) -> AbstractContextManager[int]:
    """For builds and counts, which do not mind company but would disturb a timed boot."""
    return locked(_own_lock(), fcntl.LOCK_SH, "another kerndrift's timing", say)


def alone(say: Callable[[str], None]) -> AbstractContextManager[int]:
    return locked(_own_lock(), fcntl.LOCK_EX, "another kerndrift", say)
