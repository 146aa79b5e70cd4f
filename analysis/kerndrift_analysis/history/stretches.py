"""A history cut into stretches: the nights over which one benchmark's figures are comparable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_low

from ..base.groups import grouped
from ..compare import asides
from ..formats import labels
from ..formats.metrics import DECLARED, MODELLED_NS
from ..formats.nights import Doubt, Measured, Night, Series
from ..stats.decide import QUARTILE, UNMEASURED, Floor
from .findings import Finding, Kind

Figures = tuple[float, ...]
# One night's few seeds may all draw the same layout of a slab, and the next night's all another.
_NIGHTS_OF_LUCK = 30


def floor_in(night: Night, benchmark: str) -> Floor:
    if night.units.get(benchmark) == MODELLED_NS and (known := night.modelled.get(benchmark)):
        floor = UNMEASURED if known.floor is None else Floor(known.floor, measured=True)
        return floor._replace(layout=known.layout)
    if benchmark in night.floors:
        return Floor(night.floors[benchmark], measured=True)
    return UNMEASURED if night.averaged else QUARTILE


def doubt_in(night: Night, metric: str, benchmark: str) -> tuple[Floor, float]:
    """Return the floor and the step of waiting, transfers or IPIs."""
    known = night.sharing.get(metric, {}).get(benchmark, Doubt())
    return asides.floor_from(metric, known.floor), known.step


@dataclass(frozen=True)
class Stretch:
    """One benchmark in one series. The lists have an entry for each night that measured it."""

    benchmark: str
    broken_by: str = ""
    """What sets it apart from the stretch before."""
    nights: list[Night] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    head: list[Figures] = field(default_factory=list)
    reference: list[Figures] = field(default_factory=list)
    """Empty where the reference failed, which only a counted night can do without."""
    aside: str = ""
    work: float = 0
    """If not empty, the figures are of that metric, with this offset added."""

    def unit(self, night: int) -> str:
        own = self.nights[night].units.get(self.benchmark, "")
        return DECLARED[self.aside].unit if self.aside else own

    def floor(self, night: int) -> Floor:
        if self.aside:
            return doubt_in(self.nights[night], self.aside, self.benchmark)[0]
        return floor_in(self.nights[night], self.benchmark)

    def step(self, old: int, new: int) -> float:
        nights = self.nights[old], self.nights[new]
        if not self.aside:
            return max(night.steps.get(self.benchmark, 0) for night in nights)
        least = asides.least_step(self.aside, min(self.head[old] + self.head[new]) - self.work)
        least += self._luck(new) if self.aside in asides.SHARING else 0
        return max(least, *(doubt_in(night, self.aside, self.benchmark)[1] for night in nights))

    def _luck(self, night: int) -> float:
        """Return the most by which the seeds of one kernel have differed lately."""
        lately = slice(max(0, night - _NIGHTS_OF_LUCK), night + 1)
        boots = filter(None, self.head[lately] + self.reference[lately])
        return max(max(figures) - min(figures) for figures in boots)

    def same_kernel(self, old: int, new: int) -> bool:
        known = self.series[old].head.sha256
        return bool(known) and known == self.series[new].head.sha256

    def machine_changes(self, old: int, new: int) -> str:
        before, after = self.nights[old].machine, self.nights[new].machine
        if before == after:
            return ""
        return ", ".join(
            f"{key} changed from {before.get(key) or 'unknown'} to {after.get(key) or 'unknown'}"
            for key in sorted(before.keys() | after.keys())
            if before.get(key) != after.get(key)
        )

    def blame_machine(self, old: int, new: int, evidence: str) -> str:
        changes = self.machine_changes(old, new)
        return f"{evidence}; {changes or 'no change of the machine is on record'}"

    def finding(
        self, kind: Kind, old: int, new: int, level: float, ratio: float, reason: str = ""
    ) -> Finding:
        before, after = self.series[old].head, self.series[new].head
        name, workers, size = labels.split(self.benchmark)
        digits = 3 * (self.aside in asides.SHARING)
        return Finding(
            kind=kind,
            series=self.series[new].name,
            benchmark=name,
            workers=workers,
            size=size,
            unit=self.unit(new),
            night=self.nights[new].name,
            before=self.nights[old].name,
            base_value=round(level - self.work, 6) if self.work else level,
            new_value=max(0, round(level * ratio - self.work, digits))
            if self.work
            else level * ratio,
            change=ratio - 1,
            verdict="slower" if ratio > 1 else "faster",
            reason=reason,
            base_kernel=before.pinned or before.name,
            new_kernel=after.pinned or after.name,
        )


_BREAKS = (
    "the reference kernel",
    "the target",
    "the meaning of a count",
    "the guest's CPU",
    "the model",
    "the unit",
    "the benchmark's revision",
)


def _usable(figures: Figures) -> Figures:
    # No operation is free, so a zero is a failure to measure.
    return figures if not figures or min(figures) > 0 else tuple(f for f in figures if f > 0)


def _of_benchmark(benchmark: str, entries: list[tuple[Night, Series]]) -> Iterator[Stretch]:
    stretch, terms, pinned = Stretch(benchmark), None, ""
    for night, series in entries:
        head = _usable(series.head.figures.get(benchmark, ()))
        reference = _usable(series.reference.figures.get(benchmark, ()))
        if not head or not (reference or night.counted):
            continue
        # A reference that could not be fetched has no hash, and is still the same kernel.
        pinned = series.reference.sha256 or pinned
        now = (
            pinned,
            night.counted,
            night.averaged,
            night.cpu,
            night.model * (night.units.get(benchmark) == MODELLED_NS),
            night.units.get(benchmark),
            night.revisions.get(benchmark),
        )
        if terms and now != terms:
            changed = [
                what
                for what, old, new in zip(_BREAKS, terms, now, strict=True)
                if old != new and (old or what != _BREAKS[0])
            ]
            if changed:
                yield stretch
                stretch = Stretch(benchmark, changed[0])
        terms = now
        stretch.nights.append(night)
        stretch.series.append(series)
        stretch.head.append(head)
        stretch.reference.append(reference)
    if stretch.nights:
        yield stretch


def _of_aside(stretch: Stretch, metric: str) -> Stretch:
    work = asides.offset(metric, median_low(stretch.head[0]))

    def figures(measured: Measured) -> Figures:
        return tuple(work + value for value in measured.aside(metric, stretch.benchmark))

    return replace(
        stretch,
        head=[figures(series.head) for series in stretch.series],
        reference=[figures(series.reference) for series in stretch.series],
        aside=metric,
        work=work,
    )


def split(nights: Sequence[Night]) -> Iterator[Stretch]:
    """Yield every stretch, those of one benchmark in one series together and oldest first."""
    by_name = grouped((series.name, (night, series)) for night in nights for series in night.series)
    for entries in by_name.values():
        for benchmark in sorted({name for _, series in entries for name in series.head.figures}):
            for stretch in _of_benchmark(benchmark, entries):
                yield stretch
                for metric in asides.NAMES:
                    if any(benchmark in getattr(one.head, metric) for one in stretch.series):
                        yield _of_aside(stretch, metric)
