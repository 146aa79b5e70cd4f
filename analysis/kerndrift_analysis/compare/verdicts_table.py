"""A comparison's tables for a terminal. A cell holds one figure, and a column one unit."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from rich.console import Console
from rich.text import Text

from ..base.groups import grouped
from ..base.terminal import paragraph, print_columns
from ..base.text import figure, percent, plain, signed
from ..formats.metrics import IPIS, MODELLED_NS, TRANSFERS, WAITED, is_exact_unit
from . import asides
from .cell_text import MISSING, change_mark
from .verdicts import Cell

_LONGEST_LABEL = 16
# Of instructions and modelled time, the second gets a table only for rows this far from the first.
_ANOTHER_STORY = 0.05
_STYLES = {"slower": "bold red", "faster": "cyan", "unchanged": "dim", "inconclusive": "yellow"}
_ASIDES = {
    WAITED: ("waiting", "Change in waiting, as a share of the operation's guest time"),
    TRANSFERS: (
        "transfers",
        "Change in transfers: cache lines that move between CPUs, per operation",
    ),
    IPIS: ("IPIs", "Change in IPIs per operation"),
}

_Rows = dict[str, list[Cell]]
"""Each benchmark's cells, one for each pair."""


def per_operation(unit: str) -> str:
    return unit if "/" in unit else f"{unit} per operation"


class Labels:
    """Short column headings, with a key for the names that cannot be shortened."""

    def __init__(self) -> None:
        self.keys: dict[str, str] = {}

    def of(self, name: str, base: str = "") -> str:
        short = name.removeprefix(f"{base},").removeprefix("debian:")
        if len(short) <= _LONGEST_LABEL:
            return short
        return self.keys.setdefault(name, f"[{len(self.keys) + 1}]")


def _shares_otherwise(cell: Cell) -> bool:
    return any(aside.verdict != "unchanged" for aside in cell.asides(asides.SHARING).values())


def own_mark(cell: Cell) -> str:
    """Return the change in the cell's own unit, with a sign for what else there is to know."""
    if cell.change is None:
        return MISSING.get(cell.status, "n/a")
    overruled = cell.modelled and cell.modelled.overrules
    waits = cell.waited and cell.waited.verdict != "unchanged"
    signs = "*" * bool(overruled) + "w" * bool(waits) + "s" * _shares_otherwise(cell)
    signs += "c" * bool(cell.instructions and cell.modelled and cell.modelled.depends)
    verdict = overruled or cell.before_sharing or cell.verdict
    mark = change_mark(cell.change, verdict)
    if cell.metric in asides.NAMES:
        # Its change is a share of the base with an offset, which would read as a wrong percentage.
        difference = round((cell.new_value or 0) - (cell.base_value or 0), 2)
        mark = mark.replace(percent(cell.change), signed(difference))
    return mark + signs + "!" * bool(cell.tails)


def _own(cell: Cell) -> Text:
    absent = "bold red" if cell.status == "failed" else "dim"
    return Text(own_mark(cell), style=_STYLES.get(cell.verdict, absent))


def _modelled(cell: Cell) -> Text:
    found = cell.modelled
    return Text(change_mark(found.change, found.verdict) if found else "", style="italic")


def _instructions(cell: Cell) -> Text:
    found = cell.instructions
    return Text(change_mark(found.change, found.verdict) if found else "", style="dim")


def _adds_modelled(cell: Cell) -> bool:
    found = cell.modelled
    return bool(found and not cell.instructions and (found.events or found.verdict != "unchanged"))


def _aside(metric: str, cell: Cell) -> Text:
    if not (aside := cell.asides().get(metric)):
        return Text("")
    mark = change_mark(aside.change, aside.verdict)
    if metric != WAITED and aside.verdict != "unchanged":
        mark = signed(aside.new_value - aside.base_value) + "?" * (aside.verdict == "inconclusive")
    return Text(mark, style=_STYLES[aside.verdict])


def _has(metric: str, cell: Cell) -> bool:
    aside = cell.asides().get(metric)
    return bool(aside and (aside.base_value or aside.new_value))


def _is_another_story(cell: Cell) -> bool:
    if not (cell.modelled and _adds_modelled(cell)):
        return False
    gap = math.log1p(cell.modelled.change) - math.log1p(cell.change or 0)
    return cell.modelled.decides or abs(gap) > _ANOTHER_STORY


def _work_is_another_story(cell: Cell) -> bool:
    if not (work := cell.instructions):
        return False
    gap = math.log1p(work.change) - math.log1p(cell.change or 0)
    is_hidden = work.verdict in ("slower", "faster") and work.verdict != cell.verdict
    return is_hidden or abs(gap) > _ANOTHER_STORY


def _columns(rows: _Rows, mark: Callable[[Cell], Text], labels: Labels) -> list[list[Text]]:
    pairs = [(cell.new, cell.base) for cell in next(iter(rows.values()))]
    # One config on two kernels needs their names to tell its columns apart.
    repeats = Counter(new.removeprefix(f"{base},") for new, base in pairs)
    columns = [[Text("benchmark"), Text("against"), *map(plain, rows)]]
    for place, (new, base) in enumerate(pairs):
        shared = base * (repeats[new.removeprefix(f"{base},")] == 1)
        heading = plain(labels.of(new, shared)), plain(labels.of(base))
        columns.append([*heading, *(mark(cells[place]) for cells in rows.values())])
    return columns


def _of_one_pair(rows: _Rows, labels: Labels) -> list[list[Text]]:
    cells = [cell for (cell,) in rows.values()]
    columns = _columns(rows, _own, labels)
    for place, title in ((1, "base"), (2, "new")):
        values = ((cell.base_value, cell.new_value)[place - 1] for cell in cells)
        figures = (Text("" if value is None else figure(value)) for value in values)
        columns.insert(place, [Text(title), Text(""), *figures])
    if any(map(_adds_modelled, cells)):
        columns.append([Text("modelled"), Text("time"), *map(_modelled, cells)])
    if any(cell.instructions for cell in cells):
        columns.append([Text("instructions"), Text(""), *map(_instructions, cells)])
    for metric, (title, _) in _ASIDES.items():
        if any(_has(metric, cell) for cell in cells):
            columns.append([Text(title), Text(""), *(_aside(metric, cell) for cell in cells)])
    return columns


def _by_unit(rows: _Rows) -> dict[str, _Rows]:
    units = {name: next((c.unit for c in cells if c.unit), "") for name, cells in rows.items()}
    usual = next(filter(None, units.values()), "")
    tables = grouped((units[name] or usual, (name, cells)) for name, cells in rows.items())
    return {unit: dict(own) for unit, own in tables.items()}


def print_tables(out: Console, cells: Sequence[Cell]) -> None:
    rows, labels = grouped((cell.label, cell) for cell in cells), Labels()
    one_pair = len(rows) == len(cells)

    def table(caption: str, columns: list[list[Text]]) -> None:
        paragraph(out, caption)
        print_columns(out, columns, header_rows=2)
        out.print()

    for unit, own in _by_unit(rows).items():
        is_count = is_exact_unit(unit) and unit != MODELLED_NS
        signs = "+ is more, - is fewer" if is_count else "+ is slower, - is faster"
        table(
            f"Change in {per_operation(unit) if unit else 'cost'}: {signs}",
            _of_one_pair(own, labels) if one_pair else _columns(own, _own, labels),
        )
    further: list[tuple[str, Callable[[Cell], Text], Callable[[Cell], bool]]] = [
        (
            "Change in modelled time, where it is far from that in instructions",
            _modelled,
            _is_another_story,
        ),
        (
            "Change in instructions, where it is far from that",
            _instructions,
            _work_is_another_story,
        ),
        *((text, partial(_aside, m), partial(_has, m)) for m, (_, text) in _ASIDES.items()),
    ]
    for caption, mark, matters in further:
        if not one_pair and (own := {n: row for n, row in rows.items() if any(map(matters, row))}):
            table(caption, _columns(own, mark, labels))
    paragraph(out, "= unchanged, ? inconclusive, skip skipped, n/a cannot be compared")
    for is_used, line in (
        (lambda c: c.tails, "! the median, mean or tail changed, which K-best does not show"),
        (
            lambda c: c.waited and c.waited.verdict != "unchanged",
            "w the waiting differs; see below",
        ),
        (_shares_otherwise, "s the sharing between CPUs differs; see below"),
        (
            lambda c: c.modelled and c.modelled.decides,
            "* the verdict is that of the modelled time",
        ),
        (
            lambda c: c.instructions and c.modelled and c.modelled.depends,
            "c the sign depends on the CPU; see below",
        ),
    ):
        if any(map(is_used, cells)):
            paragraph(out, line)
    shown = (c.modelled for c in cells if c.instructions or _adds_modelled(c))
    if found := next(shown, None):
        other = "; --metric instructions is exact" * any(cell.instructions for cell in cells)
        paragraph(out, f"Modelled time is an estimate, by the model {found.model}{other}")
    for name, key in labels.keys.items():
        paragraph(out, f"{key} is {name}")
