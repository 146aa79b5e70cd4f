"""Paragraphs and tables for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from .text import console, plain, printable


def paragraph(out: Console, text: str, indent: str = "") -> None:
    """Wrap at spaces only, so that a path or a command can still be copied."""
    lines = textwrap.wrap(
        printable(text),
        out.width,
        initial_indent=indent,
        subsequent_indent=indent * 2,
        break_long_words=False,
        break_on_hyphens=False,
    )
    out.print("\n".join(lines), soft_wrap=True)


def print_lines(lines: Iterable[str], wrap: bool = True) -> None:
    """Print prepared lines. A sentence is wrapped; a row of a table, with its gaps, never is."""
    out = console()
    for line in lines:
        if wrap and len(line) > out.width and "  " not in line.removeprefix("  "):
            paragraph(out, line.strip(), line[: -len(line.lstrip())])
        else:
            print(printable(line))


def section(out: Console, title: str, lines: Iterable[str]) -> None:
    for index, line in enumerate(lines):
        if not index:
            out.print(Text(f"\n{title}", style="bold"))
        paragraph(out, line, "  ")


def print_columns(out: Console, columns: list[list[Text]], header_rows: int = 1) -> None:
    """Print columns of equal length in as many blocks as it takes, repeating the first."""
    widths = [max(text.cell_len for text in column) for column in columns]
    blocks: list[list[int]] = [[0]]
    for index in range(1, len(columns)):
        if blocks[-1][1:] and sum(widths[i] + 1 for i in blocks[-1]) + widths[index] > out.width:
            blocks.append([0])
        blocks[-1].append(index)
    for block in blocks:
        roomy = sum(widths[i] + 2 for i in block) <= out.width
        table = Table.grid(padding=(0, 1 + roomy))
        for index in block:
            table.add_column(justify="right" if index else "left", no_wrap=True)
        for number, row in enumerate(zip(*(columns[i] for i in block), strict=True)):
            table.add_row(*row, style="bold" if number < header_rows else "")
        out.print()
        out.print(table)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Align figures to the right. The last column is text, of any length."""
    widths = [max(len(row[index]) for row in rows) for index in range(len(rows[0]) - 1)]
    for *figures, text in rows:
        cells = (cell.rjust(width) for cell, width in zip(figures, widths, strict=True))
        yield "  " + "  ".join([*cells, text]).rstrip()


def print_rows(out: Console, rows: Iterable[Sequence[str]], heading: Sequence[str] = ()) -> None:
    """Print a table of text, of which only the last column wraps."""
    grid = Table.grid(padding=(0, 2))
    for number, row in enumerate(filter(None, [heading, *rows])):
        grid.add_row(*map(plain, row), style="bold" if heading and not number else "")
    for column in grid.columns:
        column.no_wrap, column.overflow = column is not grid.columns[-1], "fold"
    out.print(grid)
