"""What their form tells of a kernel's cached files that have no digest. None means damaged."""

import gzip
import re
import zlib
from pathlib import Path

from kerndrift_analysis.formats import kconfig


def _text(path: Path, line: str) -> str | None:
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None
    return text if re.fullmatch(rf"(?:(?:{line})\n)++", text) else None


def config(path: Path) -> str | None:
    text = _text(path, r'CONFIG_\w+=(?:[ymn]|-?\d*|0x[0-9a-fA-F]+|".*")|#[ -~]*|')
    return text if text and not kconfig.is_incomplete(text) else None


def symbols(path: Path) -> str | None:
    """Whether it fits its image is for the caller to check."""
    text = _text(path, r"[0-9a-f]{16} [A-Za-z?] [!-~]+")
    # The list is in order of address, and this one follows all the code and data.
    return text if text and " _end\n" in text else None


def is_whole_gzip(path: Path) -> bool:
    try:
        with gzip.open(path) as stream:
            while stream.read(1 << 20):
                pass
            return stream.tell() > 0
    except (OSError, EOFError, zlib.error):
        return False
