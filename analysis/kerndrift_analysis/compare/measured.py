"""One benchmark over the boots of one variant, with what every comparison of it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..formats.records import FAILURES, Boot, Metric, Result
from ..stats.decide import QUARTILE, Floor
from . import floors

# A window of samples holds a periodic cost either n times or n + 1. This has half as much to spare.
RARE_COSTS = 1.5
# As a share of the mean. Going through every sample of every boot would slow a large report.
_WORTH_NARROWING = 0.02
# A clock's overhead is measured back to back. Around real work it also costs cache and TLB entries.
_OVERHEADS = 2


def _without_whole_periods(raw: Sequence[float]) -> Sequence[float]:
    """Drop the dearest samples if both halves have them alike: any window then holds as many."""
    middle, half = (min(raw) + max(raw)) / 2, len(raw) // 2
    is_dear = [value > middle for value in raw]
    return [value for value in raw if value <= middle] if is_dear[:half] == is_dear[half:] else raw


def window_edge(metric: Metric, samples: int) -> float:
    """Return how far a mean moves by meeting its dearest sample once more, or by its rounding."""
    ranked = metric.quantiles
    if metric.typical is None or not ranked or ranked[-1] == ranked[0]:
        return 0
    dearest, weight = ranked[-1], RARE_COSTS / max(1, samples)
    if metric.raw and weight * (dearest - ranked[0]) > _WORTH_NARROWING * metric.value:
        dearest = max(_without_whole_periods(metric.raw))
    return max(1, weight * (dearest - ranked[0]))


def jump(boot: Boot, result: Result) -> float:
    """Return how far a boot's figure would move if its samples fell a little differently."""
    if not boot.clock or result.status != "ok":
        return 0
    metric = result.metrics[result.primary]
    if boot.counted:
        return window_edge(metric, result.samples)
    return boot.clock.step / result.batch if metric.unit == boot.clock.unit else 0


@dataclass
class Measured:
    results: list[Result] = field(default_factory=list)
    boots: list[Boot] = field(default_factory=list)
    """That of each result."""
    good: list[Result] = field(default_factory=list)
    failed: list[Result] = field(default_factory=list)
    by_turn: dict[int, Result] = field(default_factory=dict)
    """The good results by seed, which the timed boots of one turn share."""
    step: float = 0
    """The largest `jump`."""
    clocks: set[str] = field(default_factory=set)
    overhead: float = 0
    """The most that reading the clock added to an operation."""

    def add(self, boot: Boot, result: Result) -> None:
        self.results.append(result)
        self.boots.append(boot)
        if result.status in FAILURES:
            self.failed.append(result)
        elif result.status == "ok":
            self.good.append(result)
            self.step = max(self.step, jump(boot, result))
            if (clock := boot.clock) and result.metrics[result.primary].unit == clock.unit:
                self.clocks.add(boot.clock_name())
                self.overhead = max(self.overhead, clock.overhead / result.batch)
            if boot.request:
                self.by_turn[boot.request.seed] = result

    @cached_property
    def floor(self) -> Floor:
        return floors.widest(*map(floors.floor_of, self.good)) if self.good else QUARTILE

    @cached_property
    def methods(self) -> set[tuple[int, int, int, int]]:
        """Return each revision, sample count, number of slices and batch that it was taken with."""
        return {(r.revision, r.samples, r.slices, r.batch) for r in self.good}

    @cached_property
    def averaged(self) -> set[bool]:
        return {result.averaged for result in self.good}

    @cached_property
    def metrics(self) -> list[str]:
        """Return those that every good result has."""
        first, *others = self.good
        return [name for name in first.metrics if all(name in r.metrics for r in others)]

    @cached_property
    def events(self) -> dict[str, tuple[float, float]] | None:
        """Return the least and the most of each costly event, if every boot counted them."""
        counted = [result.events for result in self.good if result.events is not None]
        if len(counted) < len(self.good):
            return None
        names = {name for events in counted for name in events}
        columns = ((name, [events.get(name, 0) for events in counted]) for name in names)
        return {name: (min(counts), max(counts)) for name, counts in columns}


def clock_doubt(*sides: Measured) -> float:
    """Return how much of a difference among these figures their clocks alone could explain."""
    if len({clock for side in sides for clock in side.clocks}) < 2:
        return 0
    return _OVERHEADS * max(side.overhead for side in sides)
