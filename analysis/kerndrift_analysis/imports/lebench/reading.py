"""Reading LEBench's CSV, as it wrote it or as a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from kerndrift_analysis.base import inputs
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.spreadsheets import as_typed

from ..measurements import MOST_KERNELS, MOST_TESTS
from . import names
from .names import Test

_LONGEST_NAME = 1000
# None of LEBench's own tests comes near this, so a larger figure is in some other unit.
_MOST_SECONDS = 10
_LEAST_SECONDS = 1e-12

_HEADING = re.compile(r"test[ _-]*name\s*:?", re.IGNORECASE)
_SEPARATORS = (
    re.compile(r'test[ _-]*name *:?"? *([,;\t|])', re.IGNORECASE),
    re.compile(r'([,;\t|]) *"?test[ _-]*name', re.IGNORECASE),
)
_ROW = re.compile(r"(.+?) (child )?(k-?best|average) ?:?", re.IGNORECASE)
_NUMBER = re.compile(r"\+?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,3})?", re.IGNORECASE)
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")


@dataclass(frozen=True)
class Row:
    test: Test
    child: bool
    average: bool


@dataclass(frozen=True)
class Column:
    """One kernel's figures, in nanoseconds. None stands for an empty cell."""

    label: str
    file: Path
    figures: dict[Row, float | None]


@dataclass(frozen=True)
class Sheet:
    columns: tuple[Column, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Line:
    place: str
    cells: dict[int, str]
    """By column, without the empty ones."""


def _text(path: Path, data: bytes) -> str:
    try:
        if len(data) > inputs.MIB:
            raise inputs.too_large(inputs.MIB)
        return inputs.text(data)
    except inputs.Unreadable as error:
        raise InputError(
            f"cannot read {path}: {error}. Name a file of LEBench's, saved as CSV UTF-8."
        ) from error


def _lines(path: Path, data: bytes) -> Iterator[_Line]:
    text = _text(path, data)
    if not (separator := _SEPARATORS[0].search(text) or _SEPARATORS[1].search(text)):
        raise InputError(
            f"{path} has no line '{names.HEADING},KERNEL'. Name hyperfine's JSON or a CSV file "
            "that LEBench wrote, or add that line above the figures."
        )
    reader = csv.reader(io.StringIO(text), delimiter=separator[1], skipinitialspace=True)
    while True:
        place = f"{path}, line {reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{place}: {error}. Look for an unclosed quote.") from error
        if any("\n" in cell or len(cell) > _LONGEST_NAME for cell in cells):
            raise InputError(
                f"{place}: a cell has several lines or over {_LONGEST_NAME:,} characters. "
                "Close its quote, or shorten it."
            )
        if any(cells):
            yield _Line(place, {index: cell for index, cell in enumerate(cells) if cell})


def _decimal(cell: str) -> Decimal:
    return Decimal(cell.replace(",", "."))


def _figure(line: _Line, index: int, test: Test) -> float | None:
    cell, place = line.cells.get(index, ""), line.place
    if cell.lower() in _BLANKS:
        return None
    if not _NUMBER.fullmatch(cell):
        raise InputError(
            f"{place}: '{cell[:40]}' is not a time in seconds. Write it like 0.000000075, or "
            "leave the cell empty."
        )
    seconds = _decimal(cell)
    if not seconds and _is_rounded(seconds):
        raise InputError(
            f"{place}: '{cell[:40]}' was rounded to zero. Save the file with nine decimals."
        )
    if seconds and not _LEAST_SECONDS <= seconds <= (_MOST_SECONDS if test in names.TESTS else 1e9):
        raise InputError(
            f"{place}: {test.name} cannot have taken {cell[:40]} seconds. Give times in seconds."
        )
    return float(seconds.scaleb(9))


def _is_rounded(seconds: Decimal) -> bool:
    return int(seconds.as_tuple().exponent) > -9


def _row(cell: str) -> Row | None:
    if not (found := _ROW.fullmatch(" ".join(cell.split()))):
        return None
    return Row(names.by_name(found[1]), bool(found[2]), found[3].lower() == "average")


def _check_is_prose(line: _Line, notes: list[str]) -> None:
    """Let a title or a remark pass, but no figures."""
    first = next(iter(line.cells.values()))
    if any(map(_NUMBER.fullmatch, line.cells.values())):
        raise InputError(
            f"{line.place}: '{first[:40]}' is no test's name followed by 'kbest:' or 'average:'. "
            "Mend the line or remove it."
        )
    if first.lower() != names.TITLE.lower():
        notes.append(f"{line.place}: left out '{first[:40]}', which is no row of figures")


def _rows(lines: list[_Line], named: int, notes: list[str]) -> dict[Row, _Line]:
    rows: dict[Row, _Line] = {}
    sizes: dict[str, int] = {}
    seen = set()
    for line in lines:
        if not (row := _row(line.cells.get(named, ""))):
            _check_is_prose(line, notes)
            continue
        test, key = row.test, (row.test.benchmark, row.child, row.average)
        if key in seen or sizes.setdefault(test.benchmark, test.size) != test.size:
            raise InputError(
                f"{line.place}: a second row for {test.name}. Remove one, or give it a column of "
                "its own."
            )
        if len(sizes) > MOST_TESTS:
            raise InputError(f"{line.place}: over the limit of {MOST_TESTS:,} tests. Remove some.")
        seen.add(key)
        rows[row] = line
    return rows


def _columns(path: Path, heading: _Line, lines: list[_Line], notes: list[str]) -> Iterator[Column]:
    named = next(index for index, cell in heading.cells.items() if _HEADING.fullmatch(cell))
    rows = _rows(lines, named, notes)
    filled: dict[int, list[_Line]] = {index: [] for index in heading.cells}
    for line in rows.values():
        for index in line.cells:
            filled.setdefault(index, []).append(line)
    for index in sorted(filled.keys() - {named}):
        label = heading.cells.get(index, "")
        words = {line.cells[index].lower() for line in filled[index]}
        if words.difference(_BLANKS) and not re.search(r"\d", "".join(words)):
            notes.append(f"{heading.place}: left out column {index + 1}, which holds only words")
        elif label:
            figures = {row: _figure(line, index, row.test) for row, line in rows.items()}
            notes += islice(_roundings(filled[index], index), 1)
            yield Column(as_typed(label), path, figures)
        else:
            raise InputError(
                f"{filled[index][0].place}: column {index + 1} has no kernel in the "
                f"'{names.HEADING}' line. Name the kernel there, or, with decimal commas, "
                "separate the cells by semicolons."
            )


def _roundings(lines: list[_Line], index: int) -> Iterator[str]:
    for line in lines:
        cell = line.cells[index]
        if (found := _NUMBER.fullmatch(cell)) and found[2] and _is_rounded(_decimal(cell)):
            yield f"{line.place}: a spreadsheet may have rounded {cell} and those like it"


def read(path: Path, data: bytes) -> Sheet:
    """Read every column of a file. A further heading line starts further columns."""
    tables: list[tuple[_Line, list[_Line]]] = []
    notes: list[str] = []
    kernels = 0
    for line in _lines(path, data):
        if any(map(_HEADING.fullmatch, line.cells.values())):
            tables.append((line, []))
            if (kernels := kernels + len(line.cells) - 1) > MOST_KERNELS:
                raise InputError(
                    f"{line.place}: over the limit of {MOST_KERNELS} kernels. Split the file."
                )
        elif tables:
            tables[-1][1].append(line)
        elif any(map(_row, line.cells.values())):
            raise InputError(f"{line.place}: no '{names.HEADING}' line is above this row. Add one.")
        elif (title := next(iter(line.cells.values()))).lower() != names.TITLE.lower():
            notes.append(f"{line.place}: left out '{title[:40]}', which is above the table")
    columns = tuple(column for table in tables for column in _columns(path, *table, notes))
    if not any(value is not None for column in columns for value in column.figures.values()):
        raise InputError(f"{path} holds no figures. Name the file of a finished LEBench run.")
    return Sheet(columns, tuple(notes))
