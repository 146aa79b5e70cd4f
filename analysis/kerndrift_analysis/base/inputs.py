"""Reading files that nobody vouches for: within limits, and as people's tools save text."""

import bz2
import codecs
import errno
import gzip
import io
import lzma
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from .errors import InputError

MIB = 1 << 20
UNPACKERS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"\xfd7zXZ": ("xz", lzma.open),
    b"BZh": ("bzip2", bz2.open),
    b"\x28\xb5\x2f\xfd": (
        "zstd",
        lambda stream: zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True),
    ),
}
BAD_DATA = OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError


class Unreadable(Exception):
    """Why a file's content is refused, as a clause for the caller's message."""


def too_large(limit: int, state: str = "") -> Unreadable:
    return Unreadable(f"it is too large{state}, over the limit of {limit // MIB} MiB")


def read(path: Path, limit: int) -> bytes:
    """Return the bytes of a file, or of a pipe such as `<(command)`. Raises OSError too."""
    # Opened in the ordinary way, a pipe that nobody writes to would block for ever.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        is_pipe = stat.S_ISFIFO(status.st_mode)
        if not is_pipe and not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is a device, not a file")
        if status.st_size > limit:
            raise too_large(limit)
        os.set_blocking(file.fileno(), True)
        data = file.read(status.st_size + 1)
        if len(data) > status.st_size:  # Pipes and the files of /proc state no size.
            data += file.read(limit + 1 - len(data))
    if len(data) > limit:
        raise too_large(limit)
    if is_pipe and not data:
        raise OSError(errno.EINVAL, "it is a pipe that nothing writes to")
    return data


def start(data: bytes, size: int) -> bytes:
    """Return the first `size` bytes of the content, unpacked if the data is compressed."""
    for magic, (name, unpacker) in UNPACKERS.items():
        if data.startswith(magic):
            content = io.BytesIO()
            try:
                with unpacker(io.BytesIO(data)) as stream:
                    # In pieces, since these libraries hold twice what they are asked for.
                    while piece := stream.read(min(MIB, size - content.tell())):
                        content.write(piece)
            except BAD_DATA as error:
                raise Unreadable(f"its {name} data is damaged") from error
            return content.getvalue()
    return data[:size]


def unpacked(data: bytes, limit: int) -> bytes:
    """Return compressed data unpacked, and any other as it is."""
    if len(content := start(data, limit + 1)) > limit:
        raise too_large(limit, " once unpacked" * (len(data) <= limit))
    return content


def text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or the UTF-16 of a PowerShell redirect, and end every line with LF."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        decoded = data.decode("utf-16" if is_wide else "utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise Unreadable(f"line {line} is not {'UTF-16' if is_wide else 'UTF-8'} text") from error
    return decoded.replace("\r\n", "\n").replace("\r", "\n") if "\r" in decoded else decoded


@contextmanager
def reading(what: object, remedy: str, if_unopened: str = "") -> Iterator[None]:
    """Turn a failure to read into one line that names `what`."""
    try:
        yield
    except OSError as error:
        remedy = if_unopened or remedy
        raise InputError(f"cannot read {what}: {error.strerror}. {remedy}.") from error
    except Unreadable as error:
        raise InputError(f"cannot read {what}: {error}. {remedy}.") from error


def content(path: Path, limit: int) -> bytes:
    """Return the bytes of a file, unpacked if it is compressed."""
    return unpacked(read(path, limit), limit)
