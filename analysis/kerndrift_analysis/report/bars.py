"""The cost of each config, as in Figure 2 of the paper: the most that it is on any kernel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ..audit.causes import Cause
from ..compare.verdicts import Cell
from ..formats.models import Model
from ..search import costs
from ..stats.decide import Verdict
from . import marks
from .maps import Map


class Bar(Struct, frozen=True, kw_only=True):
    benchmark: str
    kernel: str
    unit: str | None
    values: tuple[float | None, float | None]
    """Without it, and with it."""
    cell: tuple[int, int] | None
    """The row and the column of the map that has this pair."""
    change: float | None
    interval: tuple[float, float] | None
    modelled: float | None
    verdict: Verdict
    reason: str

    def size(self) -> float:
        return max(abs(self.change or 0), abs(self.modelled or 0))


class Panel(Struct, frozen=True, kw_only=True):
    title: str
    meaning: str
    """What a bar is set against."""
    unit: str
    bars: tuple[Bar, ...]
    absence: str
    """Why no bar is decided, if none is."""

    def extent(self) -> float:
        decided = (bar for bar in self.bars if bar.verdict in ("slower", "faster"))
        return max(map(Bar.size, decided), default=0)


def _absence(bars: Sequence[Bar]) -> str:
    verdicts = {bar.verdict for bar in bars}
    if verdicts & {"slower", "faster"}:
        return ""
    if "inconclusive" in verdicts:
        return (
            f"inconclusive in {sum(bar.verdict == 'inconclusive' for bar in bars)} of {len(bars)}"
        )
    return "unchanged" if "unchanged" in verdicts else bars[0].reason or "not measured"


def _units(units: Sequence[str | None]) -> str:
    return " and ".join(dict.fromkeys(filter(None, units)))


def _place(heat: Map, benchmark: str, *pair: str) -> tuple[int, int] | None:
    for new, (base, _) in heat.views[0].columns.items():
        if {heat.sides[base].name, heat.sides[new].name} == set(pair):
            return heat.benchmarks.index(benchmark), new
    return None


def _of_cause(heat: Map, cause: Cause, found: list[costs.Cost]) -> Panel:
    bars = tuple(
        Bar(
            benchmark=cost.benchmark,
            kernel=cost.kernel,
            unit=cost.unit,
            values=(cost.value_without, cost.value),
            cell=_place(heat, cost.benchmark, cost.variant, cost.without),
            change=cost.cost,
            interval=cost.interval,
            modelled=cost.modelled,
            verdict=cost.verdict,
            reason=cost.reason,
        )
        for cost in found
    )
    return Panel(
        title=cause.title,
        meaning=f"{found[0].variant} against {found[0].without}"
        if len({cost.kernel for cost in found}) == 1
        else f"against the same kernel without it (config {cause.config})",
        unit=_units([cost.unit for cost in found]),
        bars=bars,
        absence=_absence(bars),
    )


def _of_config(heat: Map, name: str, columns: list[Sequence[Cell]]) -> Panel:
    def telling(cell: Cell) -> tuple[bool, bool, float]:
        return cell.verdict in ("slower", "faster"), cell.change is not None, marks.size(cell)

    cells = [max(row, key=telling) for row in zip(*columns, strict=True)]
    bars = tuple(
        Bar(
            benchmark=cell.label,
            kernel=cell.base,
            unit=cell.unit,
            values=(cell.base_value, cell.new_value),
            cell=_place(heat, cell.label, cell.base, cell.new),
            change=cell.change,
            interval=cell.interval,
            modelled=costs.modelled_change(cell),
            verdict=cell.verdict,
            reason=cell.reason,
        )
        for cell in cells
    )
    unit = _units([cell.unit for cell in cells])
    meaning = "against the same kernel without this config"
    return Panel(
        title=f"Config {name}", meaning=meaning, unit=unit, bars=bars, absence=_absence(bars)
    )


def _panels(heat: Map, causes: Sequence[Cause], model: Model) -> Iterator[Panel]:
    found = costs.costs(heat.sides[0].run, causes, model, metric=heat.lenses[0].name)
    for cause in causes:
        if own := [cost for cost in found.largest if cost.cause == cause.name]:
            yield _of_cause(heat, cause, own)
    covered = {frozenset((cost.variant, cost.without)) for cost in found.costs}
    others = defaultdict(list)
    for new, (base, cells) in heat.views[0].columns.items():
        side = heat.sides[new]
        if side.default() and frozenset((side.name, heat.sides[base].name)) not in covered:
            others[",".join(config.name for config in side.added())].append(cells)
    yield from (_of_config(heat, name, columns) for name, columns in others.items())


def panels(heat: Map, causes: Sequence[Cause], model: Model) -> list[Panel]:
    """Return a panel for each known cause and each other config of one run, the largest first."""
    if not any(side.default() for side in heat.sides):
        return []
    return sorted(_panels(heat, causes, model), key=lambda panel: -panel.extent())
