"""One figure for each variant: the geometric mean of its changes."""

import math
from collections.abc import Callable, Iterable
from statistics import fmean

from msgspec import Struct

from ..base.groups import grouped
from ..base.text import percent, plural
from ..stats.decide import Verdict
from .cell_text import WAITING, claim
from .verdicts import Cell


class Summary(Struct, frozen=True, kw_only=True):
    base: str
    new: str
    unit: str
    benchmarks: int
    """Those that both sides have. Each weighs the same, however many sizes or workers it has."""
    change: float
    interval: tuple[float, float] | None
    verdict: Verdict

    def figures(self) -> str:
        within = (
            f" ({percent(self.interval[0])} to {percent(self.interval[1])})"
            if self.interval
            else ""
        )
        return f"{percent(self.change)}{within}"

    def in_words(self) -> str:
        said = (
            claim(self.verdict, self.unit)
            if self.verdict in ("slower", "faster")
            else f"is {self.verdict}"
        )
        return (
            f"{self.new} against {self.base} {said}: {self.figures()} over "
            f"{plural(self.benchmarks, 'benchmark')}"
        )


def _mean(groups: Iterable[list[Cell]], change: Callable[[Cell], float]) -> float:
    ratios = ([max(1e-9, 1 + change(cell)) for cell in group] for group in groups)
    return math.expm1(fmean(fmean(map(math.log, own)) for own in ratios))


def _summary(cells: list[Cell], margin: float) -> Summary:
    """The ends of the intervals are averaged as they are: a model errs alike in all benchmarks."""
    groups = grouped((cell.benchmark, cell) for cell in cells).values()
    interval, low, high = None, -math.inf, math.inf
    if all(cell.interval for cell in cells):
        low = _mean(groups, lambda cell: (cell.interval or (0, 0))[0])
        high = _mean(groups, lambda cell: (cell.interval or (0, 0))[1])
        interval = low, high
    verdict: Verdict = "inconclusive"
    if low > 0 or high < 0:
        verdict = "slower" if low > 0 else "faster"
    elif -margin <= low and high <= margin:
        verdict = "unchanged"
    units = [cell.unit or "" for cell in cells]
    return Summary(
        base=cells[0].base,
        new=cells[0].new,
        unit=max(units, key=units.count),
        benchmarks=len(groups),
        change=_mean(groups, lambda cell: cell.change or 0),
        interval=interval,
        verdict=verdict,
    )


def summaries(cells: Iterable[Cell], margin: float) -> list[Summary]:
    """Waiting, transfers and IPIs are often zero, and so have no ratio to average."""
    usable = (c for c in cells if c.base_value and c.new_value and c.unit != WAITING)
    pairs = grouped(((cell.base, cell.new), cell) for cell in usable)
    return [_summary(own, margin) for own in pairs.values()]
