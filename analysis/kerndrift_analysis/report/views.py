"""A heat map's view as the page takes it. Every figure comes with its unit."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, structs

from ..base.text import percent, signed
from ..compare import asides
from ..compare.verdicts import Cell
from ..compare.verdicts_table import own_mark
from ..formats.metrics import DECLARED, HEADLINE, MODELLED, PRIMARY, PRINTED
from . import marks
from .levels import figures, level
from .maps import Map, View

_STATISTICS = {
    "median": "The real time of the middle sample.",
    "mean": "The mean of the samples' real times.",
    "p99": "The real time that one sample in a hundred exceeds.",
}
_TITLES = {MODELLED: "modelled time", "icount": "guest clock (icount)", "waited": "waiting"}


class Look(Struct, frozen=True, array_like=True):
    text: str
    shade: str
    note: str = ""
    """Its unit if that is not the column's, and any other figure that gives it its shade."""
    description: str = ""
    """For a side's own figure: that in full, or why there is none."""


class Column(Struct, frozen=True):
    base: int | None
    unit: str
    cells: Sequence[Cell]
    looks: list[Look]


class Offer(Struct, frozen=True):
    """A metric in the page's menu."""

    title: str
    meanings: dict[str, str]
    """By title, for each metric that it shows."""


def _deciding(cell: Cell) -> str:
    if cell.before_sharing:
        name, aside = max(cell.asides(asides.SHARING).items(), key=lambda one: abs(one[1].change))
        return f"{signed(round(aside.new_value - aside.base_value, 2))} {DECLARED[name].unit}"
    if cell.modelled and cell.modelled.decides:
        return f"{percent(cell.modelled.change)} modelled"
    return ""


def _lighter(cell: Cell) -> Cell:
    """Leave out the figures that the page never shows, which would be a tenth of its size."""
    if not cell.modelled:
        return cell
    unshown = {"base_cycles": 0, "new_cycles": 0, "event_cycles": 0, "interval": None}
    return structs.replace(cell, modelled=structs.replace(cell.modelled, **unshown))


def _column(heat: Map, view: View, place: int) -> Column:
    base, cells = view.columns.get(place, (None, ()))
    if base is None:
        side, lens = heat.sides[place], heat.lens(view.metric)
        levels = (level(side, name, lens) for name in heat.benchmarks)
        looks = [Look(text, shade, description=full) for text, shade, full in levels]
        read = (figures(side.results(name), lens) for name in heat.benchmarks)
        units = [found.unit if found else None for found in read]
    else:
        looks = [Look(own_mark(cell), marks.shade(cell), _deciding(cell)) for cell in cells]
        units = [cell.unit if cell.change is not None else None for cell in cells]
    usual = next((unit for unit, _ in Counter(filter(None, units)).most_common()), "")
    for row, unit in enumerate(units):
        if unit and unit != usual:
            note = ", ".join(filter(None, [unit, looks[row].note]))
            looks[row] = structs.replace(looks[row], note=note)
    return Column(base, usual, list(map(_lighter, cells)), looks)


def columns(heat: Map, view: View) -> list[Column]:
    return [_column(heat, view, place) for place in range(len(heat.sides))]


def _meaning(name: str) -> str:
    if name.startswith(PRINTED):
        return "A figure that the program printed."
    return DECLARED[name].meaning if name in DECLARED else _STATISTICS.get(name, "")


def offers(heat: Map) -> dict[str, Offer]:
    """Return each metric of the map. Two of them stand for another in each benchmark."""
    good = [result for side in heat.sides for own in side.measured.values() for result in own.good]
    found = {}
    for lens in heat.lenses:
        names = [lens.name]
        if lens.name in (HEADLINE, PRIMARY):
            names = list(
                dict.fromkeys(MODELLED if lens.is_modelled(r) else r.primary for r in good)
            )
        titles = [_TITLES.get(name, name) for name in names]
        told = {
            title: text for title, n in zip(titles, names, strict=True) if (text := _meaning(n))
        }
        own = "each benchmark's own" + ", modelled where counted" * (lens.name == HEADLINE)
        found[lens.name] = Offer(" or ".join(titles) if 0 < len(titles) <= 2 else own, told)
    return found
