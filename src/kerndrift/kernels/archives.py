"""Take single files out of .deb and .rpm packages.

A member's name is only matched, never used as a path, and links and scripts are ignored, so a
package cannot write anywhere but to the numbered files made here.
"""

import lzma
import os
import re
import stat
import struct
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.inputs import BAD_DATA, UNPACKERS

_DEB = b"!<arch>\ndebian-binary"
_RPM = b"\xed\xab\xee\xdb"
_CHUNK = 1 << 20
_LARGEST = 4 << 30
# A kernel's package of debug information unpacks to about 6 GiB.
_LARGEST_UNPACKED = 16 << 30

_Member = tuple[str, int, IO[bytes]]
"""A regular file's name and size, and a stream that stands at its first byte."""


def is_package(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_DEB)).startswith((_DEB, _RPM))


def require_within_limit(package: Path, label: str) -> None:
    if package.stat().st_size > _LARGEST:
        raise _too_large(label, _LARGEST)


def _too_large(label: str, limit: int) -> InputError:
    return InputError(
        f"{label} is too large, over the limit of {limit >> 30} GiB. Unpack it, and name its "
        "vmlinuz."
    )


def extract(
    package: Path, label: str, wanted: str, folder: Path, only_first: bool = False
) -> dict[str, Path]:
    """Copy the files whose whole name matches `wanted` into `folder`; return them by name."""
    require_within_limit(package, label)
    found, total = {}, 0
    with package.open("rb") as stream:
        members = _rpm_members if stream.read(4) == _RPM else _deb_members
        try:
            for name, size, source in members(stream):
                if (total := total + size) > _LARGEST_UNPACKED:
                    raise _too_large(f"{label}, once unpacked,", _LARGEST_UNPACKED)
                name = name.removeprefix("./").lstrip("/")
                if size and re.fullmatch(wanted, name):
                    descriptor, copy = tempfile.mkstemp(dir=folder)
                    with os.fdopen(descriptor, "wb") as target:
                        target.writelines(_chunks(source, size))
                    found[name] = Path(copy)
                    if only_first:
                        break
        except (*BAD_DATA, ValueError, struct.error, tarfile.TarError) as error:
            # gzip and bz2 report bad data as an OSError without a number.
            if isinstance(error, OSError) and error.errno:
                raise
            raise InputError(
                f"cannot unpack {label}: it is truncated, damaged or in an unknown format. "
                "Download it again, or unpack it and name its vmlinuz."
            ) from error
    return found


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0:
        chunk = stream.read(min(size, _CHUNK))
        if not chunk:
            raise EOFError
        size -= len(chunk)
        yield chunk


def _read(stream: IO[bytes], size: int) -> bytes:
    return b"".join(_chunks(stream, size))


def _decompressed(stream: IO[bytes]) -> Any:
    head = os.pread(stream.fileno(), 8, stream.tell())
    if head.startswith(b"\x5d\0\0"):
        return lzma.LZMAFile(stream)
    fitting = (unpacker for magic, (_, unpacker) in UNPACKERS.items() if head.startswith(magic))
    return next((unpacker(stream) for unpacker in fitting), stream)


def _deb_members(stream: IO[bytes]) -> Iterator[_Member]:
    stream.seek(8)
    while not (header := _read(stream, 60)).startswith(b"data.tar"):
        size = abs(int(header[48:58]))
        stream.seek(size + size % 2, os.SEEK_CUR)
    # tarfile takes a stream that stops between two members for a whole one.
    if stream.tell() + int(header[48:58]) > os.fstat(stream.fileno()).st_size:
        raise EOFError
    with tarfile.open(fileobj=_decompressed(stream), mode="r|") as tar:
        for member in tar:
            if member.isreg() and (source := tar.extractfile(member)):
                yield member.name, member.size, source


def _rpm_members(stream: IO[bytes]) -> Iterator[_Member]:
    stream.seek(96)
    for alignment in (8, 1):  # The signature header is padded; the main header is not.
        entries, size = struct.unpack(">8xII", stream.read(16))
        stream.seek(entries * 16 + size + -size % alignment, os.SEEK_CUR)
    cpio = _decompressed(stream)
    while True:
        header = _read(cpio, 110)
        if not header.startswith((b"070701", b"070702")):
            raise ValueError("not a cpio header")
        mode, size, name_size = (int(header[at : at + 8], 16) for at in (14, 54, 94))
        name = _read(cpio, name_size + -(110 + name_size) % 4).rstrip(b"\0")
        if name == b"TRAILER!!!":
            return
        end = cpio.tell() + size + -size % 4
        if stat.S_ISREG(mode):
            yield os.fsdecode(name), size, cpio
        for _ in _chunks(cpio, end - cpio.tell()):
            pass
