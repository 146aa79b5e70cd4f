"""Writes that a kill or a full disk cannot leave half done."""

import errno
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from .errors import WorkError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Make `path` hold all of `data`, or leave it as it was."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as stream:
                stream.writelines([data] if isinstance(data, bytes) else data)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _cannot_write(path, error) from error


@contextmanager
def naming(file: Path | str) -> Iterator[None]:
    """Say which file it was if writing fails, as the error of a write() does not."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _cannot_write(file, error) from error


@contextmanager
def growing(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Lend a way to add to a new file, which others may read meanwhile."""

    def add(data: bytes) -> None:
        with naming(path):
            while data:
                data = data[stream.write(data) :]

    with path.open("wb", buffering=0) as stream:
        yield add


def remedy_for(reason: str, otherwise: str) -> str:
    """No amount of room helps against the limit on the size of a file."""
    return "Raise ulimit -f" if reason == os.strerror(errno.EFBIG) else otherwise


def _cannot_write(file: Path | str, error: OSError) -> WorkError:
    remedy = remedy_for(str(error.strerror), "Make room or choose another folder")
    return WorkError(
        f"cannot write {file}: {error.strerror}. {remedy}, then repeat the command; what was "
        "finished is kept."
    )


def write_json(path: Path, document: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def write_output(path: Path, pieces: Iterable[bytes]) -> bool:
    """Write where a user said. Return False for a pipe or a device, which is not replaced."""
    if path.exists() and not path.is_file():
        with naming(path), path.open("wb") as stream:
            stream.writelines(pieces)
        return False
    write_atomically(path.resolve(), pieces)
    return True
