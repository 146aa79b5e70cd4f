"""Keeping other kerndrift commands out of a folder."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import PARTIAL_SUFFIX


@contextmanager
def claimed(folder: Path, inner: Iterable[str], remedy: str) -> Iterator[bool]:
    """Make `folder`, and lend whether it is ours.

    If so, what a killed command left half written there, and under the globs `inner`, is cleared.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"cannot use the folder {folder}: {error.strerror}. {remedy}") from error
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            ours = False
        else:
            ours = True
            for place in (".", *inner):
                for leftover in folder.glob(f"{place}/.*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
        yield ours
    finally:
        os.close(handle)
