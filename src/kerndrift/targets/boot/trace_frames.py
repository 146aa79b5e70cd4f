"""Taking a trace's frames out of a boot's output as they come, so that no memory holds them."""

import base64
import binascii
import mmap
import re
import zlib
from collections.abc import Callable

_TRACE_FRAME = re.compile(rb'\{"trace":"([^"]*)"\}\r')


class TraceFrames:
    def __init__(self, fd: int, on_trace: Callable[[bytes], object]) -> None:
        self._fd, self._on_trace = fd, on_trace
        self._others, self._unfinished = bytearray(), b""
        self._seen = self._freed = 0
        self._damaged = False

    def take(self, fresh: bytes) -> None:
        self._seen += len(fresh)
        lines = (self._unfinished + fresh).splitlines(keepends=True)
        self._unfinished = b"" if not lines or lines[-1][-1:] in b"\r\n" else lines.pop()
        for line in lines:
            if found := _TRACE_FRAME.fullmatch(line):
                self._pass_on(found[1])
            else:
                self._others += line
        if size := (self._seen - self._freed) // mmap.PAGESIZE * mmap.PAGESIZE:
            with mmap.mmap(self._fd, size, offset=self._freed) as read:
                read.madvise(mmap.MADV_REMOVE)
            self._freed += size

    def _pass_on(self, packed: bytes) -> None:
        # What follows a gap would be misread, so the trace ends there, as one cut short does.
        try:
            if not self._damaged:
                self._on_trace(zlib.decompressobj().decompress(base64.b64decode(packed)))
        except (binascii.Error, zlib.error):
            self._damaged = True

    def finish(self, last: bytes) -> bytes:
        """Return all the other frames."""
        self.take(last)
        return bytes(self._others)
