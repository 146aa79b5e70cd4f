"""Unpacking, piece by piece, the compression formats that a kernel's build can choose."""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import lz4.block
import lz4.frame
import zstandard

_LZ4_LEGACY = b"\x02\x21\x4c\x18"
_LZ4_BLOCK = 8 << 20
# zlib and zstd unpack all that they are fed, and a kilobyte of zstd can hold 32 MiB.
_FEED = 1 << 10
_DECODERS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: zlib.decompressobj(wbits=31),
    b"BZh": bz2.BZ2Decompressor,
    b"\xfd7zXZ": lzma.LZMADecompressor,
    b"\x5d\0\0": lzma.LZMADecompressor,
    b"\x04\x22\x4d\x18": lz4.frame.LZ4FrameDecompressor,
    b"\x28\xb5\x2f\xfd": lambda: zstandard.ZstdDecompressor(
        max_window_size=1 << 30
    ).decompressobj(),
}
_BAD_DATA = (
    OSError,
    RuntimeError,
    lz4.block.LZ4BlockError,
    lzma.LZMAError,
    zlib.error,
    zstandard.ZstdError,
)


def is_compressed(head: bytes) -> bool:
    return head.startswith((_LZ4_LEGACY, *_DECODERS))


def unpack(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the content, or raise EOFError if it is damaged.

    What follows the compressed data is ignored: the kernel's build appends the unpacked size.
    """
    head = stream.read(8)
    stream.seek(-len(head), 1)
    try:
        if head.startswith(_LZ4_LEGACY):
            yield from _legacy_lz4(stream)
            return
        decoder = next(make() for magic, make in _DECODERS.items() if head.startswith(magic))
        most = [_LZ4_BLOCK] if hasattr(decoder, "needs_input") else []
        while not decoder.eof:
            hungry = getattr(decoder, "needs_input", True)
            piece = stream.read(_FEED) if hungry else b""
            if hungry and not piece:
                raise EOFError
            yield decoder.decompress(piece, *most)
    except _BAD_DATA as error:
        raise EOFError from error


def _legacy_lz4(stream: IO[bytes]) -> Iterator[bytes]:
    # The lz4 library does not read this frame: blocks with a size before each, and no end mark.
    stream.read(len(_LZ4_LEGACY))
    while block := stream.read(min(int.from_bytes(stream.read(4), "little"), 2 * _LZ4_BLOCK)):
        yield lz4.block.decompress(block, uncompressed_size=_LZ4_BLOCK)
