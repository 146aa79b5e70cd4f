"""Reading the tables of system calls that `strace -c` and `perf trace -s` print."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .errors import InputError

STRACE, PERF = "strace", "perf trace"
LARGEST = 32 << 20

_HOW = "Make one with strace -f -c -o FILE COMMAND, or perf trace -s -o FILE COMMAND."
_RULE = re.compile(r"-{3,}( -{3,})*")
_NAME = re.compile(r"[A-Za-z_?(][\w:?()]{0,63}", re.ASCII)
_WHOLE = re.compile(r"[0-9]{1,20}")
# Neither tool groups thousands, so a comma is always the locale's decimal point.
_FIGURE = re.compile(r"[0-9]{1,20}([.,][0-9]{1,9})?")
_TITLE_AT_END = re.compile(r"(%time|seconds|usecs/call|calls|errors|syscall)$")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# A thread may be named anything, even like the start of a row.
_PERF_ROW = re.compile(r"\S+ [0-9]+ [0-9](?!.* events)")
_LOST = re.compile(r"LOST \d+ events!")


@dataclass(frozen=True)
class Row:
    """A figure is None where the table has no such column."""

    name: str
    calls: int | None
    seconds: float | None
    percent: float | None


@dataclass(frozen=True)
class Table:
    """One thread of perf's, or one word size of strace's."""

    source: str
    tool: str
    rows: tuple[Row, ...]
    complete: bool


@dataclass(frozen=True)
class _Line:
    number: int
    text: str
    """With single spaces: pasting and tabs change the widths of columns, but not their order."""


def parse(data: bytes, source: str) -> list[Table]:
    """Return every table in `data`, which errors call `source`. Other output is passed over."""
    if len(data) > LARGEST:
        raise InputError(
            f"{source} is over {LARGEST >> 20} MiB, too large for a summary. "
            "Give only the tables at its end."
        )
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # The traced program's own output may be in any encoding, or in none.
    text = _COLOUR.sub("", data.decode("utf-16" if wide else "utf-8-sig", errors="replace"))
    if not text.strip():
        raise InputError(f"{source} is empty. Summaries go to standard error, or to -o. {_HOW}")
    whole = "Summary of events" in text and not _LOST.search(text)
    tables = [
        _perf(titles, body, source, whole)
        if titles[-1] == "stddev"
        else _strace(titles, body, source)
        for titles, body in _sections(text)
    ]
    if tables := [table for table in tables if table.rows]:
        return tables
    if "\0" in text:
        raise InputError(f"{source} is binary. Unpack it if it is a compressed summary. {_HOW}")
    raise InputError(f"{source} has no summary of system calls. {_HOW}")


def _sections(text: str) -> Iterator[tuple[list[str], list[_Line]]]:
    """Yield each table's column titles, and the lines from its rule to the next table's titles."""
    if "syscall" not in text:
        return
    lines = [
        _Line(number, " ".join(words))
        for number, line in enumerate(io.StringIO(text, newline=None), 1)
        # perf's second line of titles holds only units.
        if (words := line.split()) and words[0] != "(msec)"
    ]
    heads = [
        (index, titles)
        for index, (line, below) in enumerate(pairwise(lines))
        if (titles := _titles(line.text, below.text))
    ]
    for (index, titles), (end, _) in pairwise([*heads, (len(lines), [])]):
        yield titles, lines[index + 2 : end]


def _titles(line: str, below: str) -> list[str]:
    if "syscall" not in line or not _RULE.fullmatch(below):
        return []
    width = len(below.split())
    titles = line.replace("% time", "%time").split()[-width:]
    # A program's last line may lack its newline, and so run into the first title.
    if first := _TITLE_AT_END.search(titles[0]):
        titles[0] = first[1]
    return titles if len(titles) == width and "syscall" in titles else []


def _strace(titles: list[str], body: list[_Line], source: str) -> Table:
    if not {"seconds", "%time", "calls"} & set(titles):
        raise InputError(
            f"{source} has neither times nor numbers of calls. Run strace -c without -U."
        )
    rows: list[Row] = []
    for line in body:
        if _RULE.fullmatch(line.text):
            return Table(source, STRACE, tuple(rows), complete=True)
        words = line.text.split()
        if len(words) == len(titles) - 1 and "errors" in titles:
            words.insert(titles.index("errors"), "0")
        name, figures = _cells(titles, words, line, source)
        rows.append(Row(name, _calls(figures), figures.get("seconds"), figures.get("%time")))
    return Table(source, STRACE, tuple(rows), complete=False)


def _perf(titles: list[str], body: list[_Line], source: str, complete: bool) -> Table:
    rows = []
    for line in body:
        # Nothing closes a table. Between rows are threads' headings and --errno-summary's lines.
        if not _PERF_ROW.match(line.text):
            continue
        name, figures = _cells(titles, line.text.removesuffix("%").split(), line, source)
        # The first releases printed no total.
        milliseconds = figures.get("total", figures.get("avg", 0) * figures.get("calls", 0))
        rows.append(Row(name, _calls(figures), milliseconds / 1000, None))
    return Table(source, PERF, tuple(rows), complete)


def _cells(
    titles: list[str], words: list[str], line: _Line, source: str
) -> tuple[str, dict[str, float]]:
    cells = dict(zip(titles, words, strict=False))
    name = cells.pop("syscall", "")
    if (
        len(words) != len(titles)
        or not _NAME.fullmatch(name)
        or not all(map(_FIGURE.fullmatch, cells.values()))
        or not _WHOLE.fullmatch(cells.get("calls", "0"))
    ):
        raise InputError(
            f"line {line.number} of {source} is not a row of its table: {line.text[:60]!r}. "
            "Remove it, or write the summary to a file of its own with -o FILE."
        )
    return name, {title: float(cell.replace(",", ".")) for title, cell in cells.items()}


def _calls(figures: dict[str, float]) -> int | None:
    return int(figures["calls"]) if "calls" in figures else None
