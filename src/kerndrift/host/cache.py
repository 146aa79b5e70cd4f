"""Writing to the cache, so that neither a kill nor another command sees half a file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import remedy_for

from .paths import cache_dir


def publish(files: list[Path], destination: Path) -> None:
    """Move finished files from a scratch folder into `destination`, in order."""
    for path in files:
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    destination.mkdir(parents=True, exist_ok=True)
    for path in files:
        path.replace(destination / path.name)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep this machine's other commands and threads waiting. It must not be nested."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextmanager
def scratch() -> Iterator[Path]:
    """Lend an empty folder on the cache's file system, and report failures to write there."""
    import shutil
    import tempfile

    root, here = cache_dir() / "scratch", f"{os.uname().nodename}@"
    with writing():
        root.mkdir(parents=True, exist_ok=True)
        lock = os.open(root, os.O_RDONLY)
        try:
            # Every borrower holds the lock shared. Whoever can have it alone therefore knows
            # that anything still here was left by a killed process.
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                pass
            else:
                for leftover in root.iterdir():
                    # On NFS, a folder's lock is seen only by the host that took it.
                    if leftover.name.startswith(here) or "@" not in leftover.name:
                        shutil.rmtree(leftover, ignore_errors=True)
            fcntl.flock(lock, fcntl.LOCK_SH)
            with tempfile.TemporaryDirectory(dir=root, prefix=here) as work, writing(Path(work)):
                yield Path(work)
        finally:
            os.close(lock)


def replace_folder(made: Path, destination: Path) -> None:
    """Move a folder from scratch to `destination`. What was there goes to scratch instead."""
    with suppress(FileNotFoundError):
        destination.rename(made.with_name(f"{made.name}.replaced"))
    made.rename(destination)


@contextmanager
def writing(folder: Path | None = None) -> Iterator[None]:
    """Turn a failure to write to the cache, or to this folder of it, into one line."""
    try:
        yield
    except OSError as error:
        # A failed write() names no file, and a failed copy names its source first.
        named = error.filename2 or error.filename
        path = Path(os.fsdecode(named)) if named else folder and last_written(folder)
        raise cannot_write(error.strerror or str(error), path) from error


def last_written(folder: Path) -> Path:
    times = {folder: (0, 0)}
    for path in (Path(at, name) for at, _, names in os.walk(folder) for name in names):
        with suppress(OSError):
            times[path] = path.lstat().st_ctime_ns, path.lstat().st_size
    return max(times, key=times.__getitem__)


def cannot_write(reason: str, path: Path | None = None) -> InputError:
    file = f", at {path}" if path else ""
    remedy = remedy_for(reason, "Make room there, or set XDG_CACHE_HOME to another folder")
    return InputError(f"cannot write to the cache {cache_dir()}{file}: {reason}. {remedy}.")
