"""CSV in which a spreadsheet finds no formula to run."""

import csv
import io
import re
from collections.abc import Iterable

from .text import printable

# Apostrophes count too, so that the one added here can always be told from a typed one.
_FORMULA = re.compile(r"['\s]*[-=+@]")


def as_text(text: str) -> str:
    """Return a cell that a spreadsheet shows and does not evaluate."""
    shown = printable(text)
    return "'" * bool(_FORMULA.match(shown)) + shown


def as_typed(cell: str) -> str:
    """Take off the apostrophe that `as_text` added."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def to_csv(rows: Iterable[Iterable[str | float | None]]) -> str:
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return stream.getvalue()
