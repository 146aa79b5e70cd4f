"""Checking the cache's files against their digests. A damaged file is named, and never used.

A JSON file holds its own digest. Any other file's is in such a JSON file, or in its folder's name.
"""

import functools
import hashlib
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from . import cache
from .progress import say_once

_T = TypeVar("_T", bound=msgspec.Struct)
_FIELD = "digest"
_LISTING = "digests.json"


class Sealed(msgspec.Struct, frozen=True, kw_only=True):
    """A JSON file of the cache, which holds its own digest."""

    format: int = 1


class _Listing(Sealed, frozen=True, kw_only=True):
    files: dict[str, str]


def of_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def of_cached(path: Path) -> str:
    """Return the digest, or "" if the file is unreadable. An unchanged file is read only once."""
    try:
        state = path.stat()
        return _remembered(path, state.st_ino, state.st_size, state.st_ctime_ns)
    except OSError:
        return ""


@functools.cache
def _remembered(path: Path, *state: int) -> str:
    return of_file(path)


def report(path: Path, repair: str) -> None:
    state = "damaged" if os.path.lexists(path) else "missing"
    say_once(f"The cached {path} is {state}, and has to be {repair} again.")


def check(path: Path, digest: str, repair: str) -> bool:
    """Tell whether the file has this digest. If not, say that it has to be `repair`ed again."""
    sound = of_cached(path) == digest
    if not sound:
        report(path, repair)
    return sound


def _of_document(path: Path, document: dict[str, Any]) -> str:
    # With the name in it, a sound file in another's place is damage too.
    text = msgspec.json.encode([os.fsencode(path.name), document], order="sorted")
    return hashlib.sha256(text).hexdigest()


def encode(path: Path, value: msgspec.Struct) -> bytes:
    document = msgspec.json.decode(msgspec.json.encode(value))
    return msgspec.json.encode(document | {_FIELD: _of_document(path, document)})


def save(path: Path, value: msgspec.Struct) -> None:
    with cache.scratch() as work:
        (work / path.name).write_bytes(encode(path, value))
        cache.publish([work / path.name], path.parent)


def load(path: Path, kind: type[_T], *, or_unsealed: bool = False) -> _T | None:
    """Read what `save` wrote. A file that is damaged or of another format is absent.

    So is one with no digest, as the first release wrote them, unless the caller can check what
    it says in another way and asks for it with `or_unsealed`.
    """
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        digest = document.pop(_FIELD, None)
        if digest not in (None, _of_document(path, document)):
            raise ValueError
        if document["format"] != 1:
            return None
        if digest is None and not document.keys() <= set(kind.__struct_fields__):
            raise ValueError  # It is the digest's own name that is garbled.
        return msgspec.convert(document, kind) if digest or or_unsealed else None
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except (OSError, KeyError, ValueError, RecursionError, msgspec.DecodeError):
        report(path, "made")
        with suppress(OSError):
            path.unlink()
        return None


def seal(folder: Path, parts: Iterable[str] = (".",)) -> None:
    """Keep in `folder` the digest of each file that is, or lies under, one of these."""
    paths = [folder / part for part in parts]
    paths += [Path(at, name) for top in paths for at, _, names in os.walk(top) for name in names]
    files = {
        str(path.relative_to(folder)): of_cached(path)
        for path in paths
        if path.is_file() and not path.is_symlink() and path.name != _LISTING
    }
    save(folder / _LISTING, _Listing(files=files))


def listed(folder: Path) -> dict[str, str] | None:
    """Return the digests of a sealed folder's files, or None if it has none."""
    listing = load(folder / _LISTING, _Listing)
    return listing.files if listing else None


def is_sound(folder: Path, repair: str) -> bool:
    files = listed(folder)
    return files is not None and all(check(folder / n, files[n], repair) for n in files)


@contextmanager
def guarded(folder: Path, parts: Iterable[str], repair: str) -> Iterator[None]:
    """Lend a folder that other programs work in. The caller has a lock on it.

    Unless these parts of it are as the last borrower left them, they are removed first.
    """
    parts = tuple(parts)
    if not is_sound(folder, repair):
        with cache.writing():
            for path in (folder / part for part in parts):
                if path.is_dir():
                    shutil.rmtree(path)
                path.unlink(missing_ok=True)
    # What a kill leaves is no damage: make, apt and kerndrift all carry on from it.
    seal(folder, ())
    try:
        yield
    except BaseException:
        # On a full disk this fails too, and must not hide what failed first.
        with suppress(Exception):
            seal(folder, parts)
        raise
    seal(folder, parts)


@functools.cache
def check_git_objects(folder: Path) -> None:
    """Remove the loose objects that do not fit their names. git would never write them anew."""
    for path in folder.glob("??/" + "[0-9a-f]" * 38 + "*"):
        name = path.parent.name + path.name
        with suppress(OSError, zlib.error):
            content = zlib.decompress(path.read_bytes())
            if hashlib.new("sha1" if len(name) == 40 else "sha256", content).hexdigest() == name:
                continue
        report(path, "made")
        with suppress(OSError):
            path.unlink()


def key_of(data: object) -> str:
    return hashlib.sha256(msgspec.json.encode(data, order="deterministic")).hexdigest()[:24]
