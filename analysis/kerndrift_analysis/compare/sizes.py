"""A benchmark's cost over several sizes, as a fixed cost and a cost for each unit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from ..base.groups import grouped
from ..base.text import figure, percent, signed
from ..formats.runs import Run
from ..stats.decide import Verdict
from .verdicts import Cell

# Further than this from any figure, a straight line is no fair account of them.
_BENT = 0.15


class Part(Struct, frozen=True, kw_only=True):
    base_value: float
    new_value: float
    doubt: float
    """Of their difference: from the intervals of the sizes, and from how far those bend."""
    verdict: Verdict

    def in_words(self) -> str:
        figures = f"{_figure(self.base_value)} to {_figure(self.new_value)}"
        if self.verdict not in ("slower", "faster"):
            return f"{figures} (no clear change)"
        change = (
            self.new_value / self.base_value - 1
            if min(self.base_value, self.new_value) > 0
            else None
        )
        size = signed(self.new_value - self.base_value) if change is None else percent(change)
        return f"{figures} ({size})"


class Fit(Struct, frozen=True, kw_only=True):
    benchmark: str
    workers: int
    base: str
    new: str
    unit: str
    size_unit: str
    sizes: tuple[int, ...]
    fixed: Part
    per_unit: Part
    error: float
    """The largest share by which a line misses one of its figures."""

    def in_words(self) -> str:
        name = self.benchmark + f"@{self.workers}" * bool(self.workers)
        each = self.size_unit.removesuffix("s")
        text = (
            f"{name} on {self.new} against {self.base}, in {self.unit}: fixed cost "
            f"{self.fixed.in_words()}, cost per {each} {self.per_unit.in_words()}"
        )
        if self.error > _BENT:
            return f"{text}; but a straight line misses one size by {self.error:.0%}"
        return text + "; two sizes cannot show whether the line is straight" * (
            len(self.sizes) == 2
        )


def _figure(value: float) -> str:
    return signed(value) if value < 0 else figure(value)


def _weights(sizes: Sequence[int], levels: Sequence[float]) -> tuple[list[float], list[float]]:
    """Return what each figure adds to the fixed cost and to the cost per unit.

    These are least squares of relative errors, or else the largest size would decide alone.
    """
    each = [1 / level**2 for level in levels]
    centre = sum(w * size for w, size in zip(each, sizes, strict=True)) / sum(each)
    spread = sum(w * (size - centre) ** 2 for w, size in zip(each, sizes, strict=True))
    slope = [w * (size - centre) / spread for w, size in zip(each, sizes, strict=True)]
    return [w / sum(each) - centre * s for w, s in zip(each, slope, strict=True)], slope


def _dot(weights: Iterable[float], values: Iterable[float]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))


def _fit(cells: list[Cell], size_unit: str) -> Fit:
    sizes = [cell.size for cell in cells]
    old, fresh = [c.base_value or 0 for c in cells], [c.new_value or 0 for c in cells]
    # With the same weights for both sides, the difference of the lines is the line of differences.
    weights = _weights(sizes, [(a + b) / 2 for a, b in zip(old, fresh, strict=True)])
    misses = [
        [
            value - _dot(weights[0], side) - _dot(weights[1], side) * size
            for size, value in zip(sizes, side, strict=True)
        ]
        for side in (old, fresh)
    ]
    doubts = [
        level * ((cell.interval[1] - cell.interval[0]) / 2 if cell.interval else 1) + abs(b - a)
        for cell, level, a, b in zip(cells, old, *misses, strict=True)
    ]

    def part(own: list[float]) -> Part:
        before, after, doubt = _dot(own, old), _dot(own, fresh), _dot(map(abs, own), doubts)
        verdict: Verdict = "slower" if after > before else "faster"
        if abs(after - before) <= doubt + 1e-9 * abs(before):
            verdict = (
                "unchanged" if all(c.verdict == "unchanged" for c in cells) else "inconclusive"
            )
        return Part(
            base_value=round(before, 6), new_value=round(after, 6), doubt=doubt, verdict=verdict
        )

    return Fit(
        benchmark=cells[0].benchmark,
        workers=cells[0].workers,
        base=cells[0].base,
        new=cells[0].new,
        unit=cells[0].unit or "",
        size_unit=size_unit,
        sizes=tuple(sizes),
        fixed=part(weights[0]),
        per_unit=part(weights[1]),
        error=max(
            abs(miss) / value
            for miss, value in zip(misses[0] + misses[1], old + fresh, strict=True)
        ),
    )


def _costs(cells: Iterable[Cell]) -> Iterator[Cell]:
    """Leave out a rate, which falls as its cost grows."""
    for cell in cells:
        if cell.swept and cell.base_value and cell.new_value and "/" not in (cell.unit or ""):
            yield cell


def fits(cells: Iterable[Cell], size_units: Mapping[str, str]) -> list[Fit]:
    """`size_units` has the benchmarks in which one operation is of the whole size."""
    groups = grouped(((c.benchmark, c.workers, c.base, c.new, c.unit), c) for c in _costs(cells))
    return [
        _fit(own, size_units[name])
        for (name, *_), own in groups.items()
        if len(own) > 1 and name in size_units
    ]


def units_of(runs: Iterable[Run]) -> dict[str, str]:
    return {
        task.name: task.size_unit for run in runs for task in run.lock.benchmarks if task.size_unit
    }
