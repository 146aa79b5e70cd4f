"""Locks that keep one user's kerndrift commands out of each other's way."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import PARTIAL_SUFFIX

from .paths import cache_dir, cannot_write
from .progress import say


def _open(path: Path) -> int:
    if path.is_dir() or not path.name.endswith("lock"):
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # NFS gives an exclusive lock only to a writer. Elsewhere, reading another's file will do.
        access = os.O_RDONLY if path.exists() and not os.access(path, os.W_OK) else os.O_RDWR
        return os.open(path, access | os.O_CREAT, 0o644)
    except OSError as error:
        raise cannot_write(str(error.strerror), Path(error.filename)) from error


@contextmanager
def locked(path: Path, rival: str = "", shared: bool = False, wait: bool = True) -> Iterator[int]:
    """Lock a folder, or a file `*lock` in the cache, against other processes and threads.

    It must not be nested. Without `wait`, raises BlockingIOError if another has it.
    """
    handle, mode = _open(path), fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        try:
            fcntl.flock(handle, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise
            if rival:
                say(f"Waiting for {rival} to finish.")
            fcntl.flock(handle, mode)
        yield handle
    finally:
        os.close(handle)


def machine(alone: bool) -> AbstractContextManager[int]:
    """A timed boot needs it alone. Builds and counts do not mind company, but would disturb one."""
    # Machines that share the cache do not disturb each other.
    path = cache_dir() / "locks" / f"{os.uname().nodename.replace('/', '_')}.lock"
    return locked(path, "another kerndrift" + "'s timing" * (not alone), shared=not alone)


def cache_in_use(pruning: bool = False) -> AbstractContextManager[int]:
    """Keep prune away from a command that relies on what is in the cache."""
    rival = "other kerndrift commands" if pruning else "kerndrift prune"
    return locked(cache_dir() / "use.lock", rival, shared=not pruning)


@contextmanager
def claimed(folder: Path, inner: Iterable[str], remedy: str) -> Iterator[bool]:
    """Make `folder`, and lend whether it is ours.

    If so, what a killed command left half written there, and under the globs `inner`, is cleared.
    """
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder, wait=False))
            places = [".", *inner]
        except BlockingIOError:
            places = []
        except OSError as error:
            problem = f"cannot use the folder {folder}: {error.strerror}"
            raise InputError(f"{problem}. {remedy}") from error
        for place in places:
            for leftover in folder.glob(f"{place}/.*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        yield bool(places)
