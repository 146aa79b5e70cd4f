"""Text for a mailing list: ASCII in 72 columns, in which no name can pass for a command."""

import re
import shlex
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from .text import printable

WIDTH = 72
# At the start of a line, these mean something to regzbot, git am or a mail reader.
_MEANINGFUL = re.compile(r" +(?=[#>]|--|From\b|diff\b|Index:|[A-Z][\w-]*:( |$))")
_GLUE = "\0"


def as_ascii(text: str) -> str:
    """Drop accents, and spell anything else outside ASCII as an escape."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return printable("".join(letters)).encode("ascii", "backslashreplace").decode()


def wrapped(text: str, indent: str = "", further: str | None = None) -> list[str]:
    glued = _MEANINGFUL.sub(_GLUE, as_ascii(text).strip())
    further = indent if further is None else further
    lines = (
        textwrap.wrap(
            glued,
            WIDTH - 1,
            initial_indent=indent,
            subsequent_indent=further,
            break_on_hyphens=False,
        )
        if len(indent + glued) > WIDTH
        else [indent + glued]
    )
    # A word too long for any line may still have been cut just before one of those.
    return [
        re.sub(r"^( *)(?=[#>\0]|--|From\b)", r"\1\\", line).replace(_GLUE, " ")[:WIDTH]
        for line in lines
    ]


def row(line: str) -> list[str]:
    """Fit a line of a table, whose last column goes on below itself."""
    if len(line := as_ascii(line)) <= WIDTH:
        return [line]
    start = max((gap.end() for gap in re.finditer("  +", line[: WIDTH // 3 * 2])), default=0)
    return wrapped(line[start:], line[:start], " " * (start + 2))


def _quoted(word: str) -> str:
    if word.isascii() and word.isprintable():
        return shlex.quote(word)
    escaped = (
        chr(b) if 32 <= b < 127 and chr(b) not in "'\\" else f"\\x{b:02x}" for b in word.encode()
    )
    return f"$'{''.join(escaped)}'"


def command(words: Sequence[str]) -> Iterator[str]:
    """Break a command with backslashes, so that it can be pasted into a shell as it is."""
    room, line = WIDTH - 2, " "
    for word in words:
        if len(f"{line} {_quoted(word)}") > room and line.strip():
            yield f"{line} \\"
            line = "   "
        line += " "
        while len(line + _quoted(word)) > room:
            fits = max(n for n in range(1, room) if len(line + _quoted(word[:n])) <= room)
            yield f"{line}{_quoted(word[:fits])}\\"
            line, word = "''", word[fits:]
        line += _quoted(word)
    yield line
