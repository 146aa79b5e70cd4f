"""Reading the tables of system calls that `strace -c` and `perf trace -s` print."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from ..base import inputs
from ..base.errors import InputError

STRACE, PERF = "strace", "perf trace"
LARGEST = 32 << 20
MOST_LINES = 250_000
"""Of a file's tables, with what lies between those of perf."""
_LONGEST_LINE = 1000

_HOW = "Make one with strace -f -c -o FILE COMMAND, or perf trace -s -o FILE COMMAND."
_RULE = re.compile(r"(?m)^[^\S\n]*+-{3,}+(?:[^\S\n]++-{3,}+)*+[^\S\n]*+$")
# perf's second line of titles holds only units.
_HEAD = re.compile(
    rf"(?m)^(?=.*syscall)(.*+)\s*?(?:^[^\S\n]*+\(msec\).*+\s*?)?({_RULE.pattern[4:]})"
)
_NAME = re.compile(r"[A-Za-z_?(][\w:?()]{0,63}", re.ASCII)
_WHOLE = re.compile(r"[0-9]{1,20}")
# Neither tool groups thousands, so a comma is always the locale's decimal point.
_FIGURE = re.compile(r"[0-9]{1,20}([.,][0-9]{1,9})?")
_TITLE_AT_END = re.compile(
    r"(%time|seconds|usecs/call|calls|errors|syscall|shortest|longest|wall-[a-z]+)$"
)
# Headings are read by their words, so that a column which strace adds later is read too.
_TIME = re.compile(r"time|sec|wall|cpu|lat|dur|elapsed|(\b|_)[mun]s\b")
_NO_TOTAL = re.compile(r"min|max|shortest|longest|median|dev|p[0-9]")
_PER_CALL = re.compile(r"avg|average|mean|/call")
_UNITS = (("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9))
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# A thread may be named anything, even like the start of a row.
_PERF_ROW = re.compile(r"\S+ [0-9]+ [0-9](?!.* events)")
_LOST = re.compile(r"LOST \d+ events!")


@dataclass(frozen=True, slots=True)
class Row:
    """A figure is None where the table has no such column."""

    name: str
    calls: int | None
    seconds: float | None
    percent: float | None
    others: tuple[tuple[str, float], ...] = ()
    """The seconds of all its calls according to each other time column, by heading."""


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
            f"{source} is too large for a summary, over the limit of {LARGEST >> 20} MiB. "
            "Give only the tables at its end."
        )
    # The traced program's own output may be in any encoding, or in none.
    text = _COLOUR.sub("", inputs.text(data, errors="replace"))
    if not text.strip():
        raise InputError(f"{source} is empty. Summaries go to standard error, or to -o. {_HOW}")
    whole = "Summary of events" in text and not _LOST.search(text)
    tables = [
        _perf(titles, body, source, whole)
        if titles[-1] == "stddev"
        else _strace(titles, body, source)
        for titles, body in _sections(text, source)
    ]
    if tables := [table for table in tables if table.rows]:
        return tables
    if "\0" in text:
        raise InputError(f"{source} is binary. Unpack it if it is a compressed summary. {_HOW}")
    raise InputError(f"{source} has no summary of system calls. {_HOW}")


def _sections(text: str, source: str) -> Iterator[tuple[list[str], Iterator[_Line]]]:
    """Yield each table's column titles, and the lines from its rule to its end."""
    heads = list(islice(_HEAD.finditer(text), MOST_LINES // 2 + 1))
    spans, lines = [], 2 * len(heads)
    for head, after in pairwise([*heads, None]):
        assert head
        end = after.start() if after else len(text)
        closing = _RULE.search(text, head.end(), end)
        spans.append((head, closing.end() if closing and "stddev" not in head[1] else end))
        if (lines := lines + text.count("\n", head.end(), spans[-1][1])) > MOST_LINES:
            raise InputError(
                f"the tables in {source} are over the limit of {MOST_LINES:,} lines. Trace fewer "
                "threads, or give perf trace --summary-mode=total."
            )
    number, counted = 1, 0
    for head, end in spans:
        number, counted = number + text.count("\n", counted, head.end()), head.end()
        if titles := _titles(head[1][-_LONGEST_LINE:], head[2][:_LONGEST_LINE].split()):
            rows = (line[:_LONGEST_LINE].split() for line in text[head.end() : end].split("\n"))
            yield (
                titles,
                (_Line(n, " ".join(words)) for n, words in enumerate(rows, number) if words),
            )


def _titles(line: str, rules: list[str]) -> list[str]:
    titles = re.sub(r"%\s+(?=[a-z])", "%", line).split()[-len(rules) :]
    if len(titles) != len(rules):
        return []
    # A program's last line may lack its newline, and so run into the first title.
    first = _TITLE_AT_END.search(titles[0])
    if first and (len(titles[0]) > len(rules[0]) or first[1] == "syscall"):
        titles[0] = first[1]
    return titles if "syscall" in titles else []


def _seconds_per_unit(title: str, cell: str) -> float | None:
    """Return None unless this column is a total or an average of time."""
    has_decimals = not _WHOLE.fullmatch(cell)
    is_time = has_decimals or _TIME.search(title)
    if not is_time or title in ("seconds", "calls") or "%" in title or _NO_TOTAL.search(title):
        return None
    named = (size for unit, size in _UNITS if re.search(rf"(\b|_){unit}(\b|ec)", title))
    # strace prints seconds with decimals, and microseconds without.
    return next(named, 1 if has_decimals else 1e-6)


def _strace(titles: list[str], body: Iterator[_Line], source: str) -> Table:
    rows: list[Row] = []
    units: dict[str, float] = {}
    for line in body:
        if _RULE.fullmatch(line.text):
            return Table(source, STRACE, tuple(rows), complete=True)
        words = line.text.split()
        if len(words) == len(titles) - 1 and "errors" in titles:
            words.insert(titles.index("errors"), "0")
        name, figures = _cells(titles, words, line, source)
        if not rows:
            cells = zip(titles, words, strict=True)
            found = ((t, _seconds_per_unit(t.lower(), cell)) for t, cell in cells if t in figures)
            units = {title: unit for title, unit in found if unit}
            if "seconds" in titles:  # It is the same clock, and less rounded.
                units.pop("usecs/call", None)
        calls = _calls(figures)
        others = tuple(
            (title, figures[title] * unit * ((calls or 0) if is_average(title) else 1))
            for title, unit in units.items()
            if calls is not None or not is_average(title)
        )
        rows.append(Row(name, calls, figures.get("seconds"), figures.get("%time"), others))
    return Table(source, STRACE, tuple(rows), complete=False)


@functools.cache
def is_average(title: str) -> bool:
    return bool(_PER_CALL.search(title.lower()))


def _perf(titles: list[str], body: Iterator[_Line], source: str, complete: bool) -> Table:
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


def read(name: str) -> list[Table]:
    source = "standard input" if name == "-" else name
    with inputs.reading(source, "Name a summary"):
        if name == "-":
            with open(0, "rb", closefd=False) as stream:
                data = stream.read(LARGEST + 1)
        else:
            data = inputs.read(Path(name), LARGEST)
        data = inputs.unpacked(data, LARGEST)
    return parse(data, source)
