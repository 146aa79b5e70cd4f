"""What a report opens on: what got slower, since which kernel, by how much and how surely."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..base.text import figure, percent, plural
from ..compare import asides
from ..compare.cell_text import claim, direction, size_of
from ..compare.verdicts import Cell, of_aside, without_sharing
from ..compare.verdicts_table import own_mark
from ..formats.metrics import MODELLED_NS, WAITED
from . import marks
from .maps import PREVIOUS, Map, View

_UNDECIDED = ("missing", "inconclusive")
_WORTH_A_HEADLINE = 0.2


@dataclass(frozen=True, kw_only=True)
class Change:
    """One benchmark's decided change in one map. Sides are given as places in that map."""

    cell: Cell
    base: int
    new: int
    baseline: str
    """The view that holds the cell."""
    counted: bool
    since: int | None = None
    """In a series: from this side on, every one that was decided has the same verdict."""
    or_before: bool = False
    """The side before `since` was not decided, so it may have begun there."""
    until: int | None = None
    """The first side that no longer has it."""
    open_from: int | None = None
    """The first inconclusive side after `new`, if no later one says whether it lasts."""
    step: "Change | None" = None
    """The largest change between neighbours on the way, if all of those have figures."""
    backwards: bool = False
    """Its side comes before the baseline in the series, so it is no news of a later kernel."""

    other_compiler: bool = False

    @property
    def amount(self) -> str:
        """Return the change in the cell's own unit."""
        return own_mark(self.cell)

    @property
    def claim(self) -> str:
        cell = self.cell
        unit = MODELLED_NS if cell.modelled and cell.modelled.decides else cell.unit
        return claim(cell.verdict, unit, marks.deciding_change(cell))

    @property
    def figures(self) -> str:
        cell = self.cell
        if cell.modelled and cell.modelled.decides:
            times = figure(cell.modelled.base_ns), figure(cell.modelled.new_ns)
            return f"{times[0]} to {times[1]} {MODELLED_NS}, {percent(cell.modelled.change)}"
        base, new = cell.base_value or 0, cell.new_value or 0
        turned = ", where more is better" * ((new - base) * (cell.change or 0) < 0)
        return f"{figure(base)} to {figure(new)} {cell.unit}{turned}"

    @property
    def certainty(self) -> str:
        cell, boots = self.cell, min(self.cell.boots)
        basis = f"{boots} {'seeds' if self.counted else 'boots'} a side"
        if cell.modelled and cell.modelled.decides:
            return f"{', '.join(cell.modelled.events) or 'misses'} differ in all {basis}"
        if not cell.interval:
            return basis
        low, high = cell.interval
        if low == high:
            return f"the same in all {basis}"
        if percent(low) == percent(high):
            return f"±{max((high - low) * 50, 0.01):.2f} points, {basis}"
        return f"{percent(low)} to {percent(high)}, {basis}"


def _change(heat: Map, view: View, new: int, row: int) -> Change:
    base, cells = view.columns[new]
    counted = heat.sides[new].counted
    return Change(
        cell=without_sharing(cells[row]),
        base=base,
        new=new,
        baseline=view.baseline,
        counted=counted,
        other_compiler=heat.compilers_differ(base, new),
    )


def _refutes(cell: Cell, earlier: Cell) -> bool:
    """Whether an inconclusive cell leans the other way, and is clear of the earlier change."""
    if not (cell.interval and earlier.interval) or (cell.change or 0) * (earlier.change or 0) >= 0:
        return False
    return cell.interval[1] < earlier.interval[0] or earlier.interval[1] < cell.interval[0]


def _stretches(cells: Sequence[Cell], verdict: str) -> Iterator[tuple[list[int], int | None]]:
    """Yield the places of each unbroken stretch, and where it ended. A gap ends nothing."""
    stretch: list[int] = []
    for place, cell in enumerate(cells):
        if cell.verdict == verdict:
            stretch.append(place)
        elif stretch and (cell.verdict not in _UNDECIDED or _refutes(cell, cells[stretch[-1]])):
            yield stretch, place
            stretch = []
    if stretch:
        yield stretch, None


def _leans(cell: Cell, verdict: str) -> bool:
    return cell.verdict == "inconclusive" and ((cell.change or 0) > 0) == (verdict == "slower")


def _is_step(cell: Cell, verdict: str) -> bool:
    """One whose sign depends on the CPU is no noise: it is part of the change that it adds to."""
    depends = bool(cell.instructions and cell.modelled and cell.modelled.depends)
    return cell.verdict == verdict or (depends and _leans(cell, verdict))


def _in_series(heat: Map, view: View, later: list[int], row: int, verdict: str) -> Iterator[Change]:
    cells = [without_sharing(view.columns[place][1][row]) for place in later]
    steps = heat.view(PREVIOUS)
    for stretch, end in _stretches(cells, verdict):
        # What lasts is told as it stands now, and what has passed as it was at its worst.
        told = stretch[-1] if end is None else max(stretch, key=lambda n: marks.size(cells[n]))
        # Neighbours that were not both measured may hide the largest step.
        measured = (n for n in range(stretch[0]) if cells[n].change is not None)
        start = max((n + 1 for n in measured if not _leans(cells[n], verdict)), default=0)
        way = [_change(heat, steps, place, row) for place in later[start : told + 1] if steps]
        is_whole = all(change.cell.change is not None for change in way)
        on_the_way = [change for change in way if is_whole and _is_step(change.cell, verdict)]
        undecided = (n for n in range(told + 1, len(cells)) if cells[n].verdict == "inconclusive")
        yield Change(
            cell=cells[told],
            base=view.columns[later[told]][0],
            new=later[told],
            baseline=view.baseline,
            counted=heat.sides[later[told]].counted,
            other_compiler=heat.compilers_differ(view.columns[later[told]][0], later[told]),
            since=later[stretch[0]],
            or_before=stretch[0] > 0 and cells[stretch[0] - 1].verdict in _UNDECIDED,
            until=None if end is None else later[end],
            open_from=next((later[n] for n in undecided if end is None), None),
            step=max(on_the_way, key=lambda change: marks.size(change.cell), default=None),
        )


def changes(heat: Map, verdict: str) -> list[Change]:
    """Return the changes of the first metric: those that last first, then the largest."""
    view = heat.views[0]
    start = next((n for n in heat.series if heat.labels[n] == view.baseline), None)
    later = [] if start is None else [n for n in heat.series if n > start and n in view.columns]
    found: list[Change] = []
    for row in range(len(heat.benchmarks)):
        found += _in_series(heat, view, later, row, verdict)
        for new, (_, cells) in view.columns.items():
            if without_sharing(cells[row]).verdict == verdict and new not in later:
                backwards = start is not None and new in heat.series
                found.append(replace(_change(heat, view, new, row), backwards=backwards))
    return sorted(found, key=lambda c: (c.until is not None, c.backwards, -marks.size(c.cell)))


def heading(heat: Map, verdict: str) -> str:
    """Return `slower` or `faster` in the words that suit this map."""
    if heat.views[0].units() == MODELLED_NS:
        return direction(verdict, MODELLED_NS)
    return direction(
        verdict, "instructions" if all(s.counted for s in heat.sides if s.boots) else None
    )


def headline(heat: Map, slower: Sequence[Change], briefly: bool = False) -> str:
    """Return the answer in a sentence. It never calls the undecided unchanged.

    `briefly` leaves the figures to the sentences that follow it on the page.
    """
    cells = heat.views[0].comparison.comparisons
    if not cells:
        return f"{', '.join(heat.labels)}: measured, with nothing to compare"
    said = []
    if worst := _worst(cells, [WAITED]):
        size = size_of(worst.change or 0)
        more = f" on {worst.new}, by {size} of its guest time" * (not briefly)
        said.append(f"{worst.label} waits longer{more}")
    if worst := _worst(cells, asides.SHARING):
        figures = f"{figure(worst.base_value or 0)} to {figure(worst.new_value or 0)}"
        more = f" on {worst.new}, {figures}" * (not briefly)
        said.append(f"{worst.label} {claim('slower', worst.unit)}{more}")
    work = [_of_the_work(heat, slower, briefly)] * bool(slower or not said)
    return "; ".join(work + said if briefly else said + work)


def worst_aside(cells: Sequence[Cell], metrics: Sequence[str]) -> tuple[str, Cell] | None:
    worse = (
        (metric, cell)
        for cell in cells
        for metric, aside in cell.asides(metrics).items()
        if aside.verdict == "slower"
    )
    return max(worse, key=lambda one: one[1].asides()[one[0]].change, default=None)


def _worst(cells: Sequence[Cell], metrics: Sequence[str]) -> Cell | None:
    found = worst_aside(cells, metrics)
    return found and of_aside(found[1], found[0])


def _of_the_work(heat: Map, slower: Sequence[Change], briefly: bool) -> str:
    cells, worse = heat.views[0].comparison.comparisons, heading(heat, "slower")
    got = f"got {worse}" if worse.startswith("slower") else f"took {worse}"
    lasting = [change for change in slower if change.until is None and not change.backwards]
    if lasting:
        worst, names = lasting[0], {change.cell.label for change in lasting}
        if any(change.cell.modelled and change.cell.modelled.decides for change in lasting):
            got += " or modelled time"
        sides = f"on {heat.labels[worst.new]} than on {heat.labels[worst.base]}"
        most = f"; {worst.cell.label} {worst.claim} {sides}" * (not briefly)
        return f"{len(names)} of {plural(len(heat.benchmarks), 'benchmark')} {got}{most}"
    if slower and slower[0].backwards:
        worst = slower[0]
        return (
            f"{worst.cell.label} {worst.claim} on "
            f"{heat.labels[worst.new]}, which comes before the baseline {heat.labels[worst.base]}"
        )
    if slower:
        passed = plural(len({change.cell.label for change in slower}), "benchmark")
        return f"{passed} {got} on the way, and recovered"
    open_ = sum(not cell.verdicts().isdisjoint(_UNDECIDED) for cell in cells)
    largest = max(cells, key=lambda cell: (cell.verdict == "inconclusive") * (cell.change or 0))
    if largest.verdict == "inconclusive" and (largest.change or 0) > _WORTH_A_HEADLINE:
        return (
            f"{largest.label} is at {percent(largest.change or 0)} on {largest.new}, which is "
            f"not yet certain: {largest.reason}"
        )
    if open_ == len(cells):
        return "Nothing could be decided"
    if any(shift.verdict == "slower" for cell in cells for shift in cell.tails):
        return "K-best shows no slowdown, but a median, a mean or a tail got slower"
    if open_:
        return f"No slowdown was found, but {open_:,} of {plural(len(cells), 'cell')} are undecided"
    return f"Nothing {got}"
