"""Findings in timed nights, where a level shows only over several. See docs/lab/history.md."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
from scipy.special import stdtrit

from ..stats.changepoints import NOISE_NIGHTS, SHORTEST, Array, Noise, Shift, Signal, merged
from .findings import Finding
from .stretches import Figures, Stretch

# A level is the mean of at most so many nights, so that drift further off is not part of a step.
_LEVEL_NIGHTS = 30
_CREEP_NIGHTS = 5
# The chance that one test is wrong, times the number of benchmarks in all series.
_FALSE_ALARMS = 5e-4
_FEWEST_CELLS = 100
# The ratio's t that rules out the machine, and the reference's up to which it counts as steady.
_NOT_MACHINE = 3.2
_STEADY = 2.0
# In variances: how much worse a night on which something is known to have changed may fit.
_PLAUSIBLE = 10.0

Span = tuple[int, int, int]
"""The first night of the old level, the cut, and the end of the new level."""


@dataclass(frozen=True)
class _Evidence:
    strength: float
    """1 is just enough."""
    signal: Signal
    shift: Shift


@cache
def _critical(freedom: int, alpha: float) -> float:
    return float(-stdtrit(freedom, alpha / 2))


@cache
def _running_critical(alpha: float) -> Array:
    """By the number of differences. They overlap, which costs a third of their freedom."""
    return np.array([_critical(max(1, 2 * n // 3), alpha) for n in range(NOISE_NIGHTS + 1)])


def _logarithms(nights: list[Figures]) -> Array:
    boots = np.fromiter(map(len, nights), np.intp, len(nights))
    logs = np.log(np.fromiter(chain.from_iterable(nights), np.float64))
    means: Array = np.add.reduceat(logs, np.cumsum(boots) - boots) / boots
    return means


class _Search:
    def __init__(self, stretch: Stretch, margin: float, cells: int) -> None:
        head, reference = _logarithms(stretch.head), _logarithms(stretch.reference)
        self.stretch, self.margin, self.length = stretch, margin, len(head)
        self.alpha = _FALSE_ALARMS / max(cells, _FEWEST_CELLS)
        self.head, self.reference = Signal(head), Signal(reference)
        self.ratio = Signal(head - reference)
        self.machine_cuts = self._confirmed(self.reference.proposals(), self._of_machine)

    def _span(self, cuts: Sequence[int], index: int) -> Span:
        cut = cuts[index]
        start = cuts[index - 1] if index else 0
        end = cuts[index + 1] if index + 1 < len(cuts) else self.length
        return max(start, cut - _LEVEL_NIGHTS), cut, min(end, cut + _LEVEL_NIGHTS)

    def _plain(self, signal: Signal, span: Span, noise: Noise) -> _Evidence:
        shift = signal.shift(*span, noise)
        return _Evidence(shift.t / _critical(shift.freedom, self.alpha), signal, shift)

    def _of_machine(self, span: Span, cuts: Sequence[int]) -> _Evidence:
        return self._plain(self.reference, span, self.reference.noise(span[1], cuts))

    def _of_kernel(self, span: Span, cuts: Sequence[int]) -> _Evidence:
        """Judge by the ratio, or by the kernel's own figures while the reference is steady.

        Dividing by the reference removes the noise that both share, and adds what they do not.
        """
        start, cut, end = span
        ratio = self._plain(self.ratio, span, self.ratio.noise(cut, cuts))
        noise = self.reference.noise(cut, self.machine_cuts)
        if (
            bisect_left(self.machine_cuts, start + 1) != bisect_left(self.machine_cuts, end)
            or self.stretch.machine_changes(start, end - 1)
            or self.reference.shift(*span, noise).t > _STEADY
        ):
            return ratio
        # Both kernels tell how noisy a night is, which doubles what a young history knows of that.
        noise += self.head.noise(cut, sorted((*cuts, *self.machine_cuts)))
        own = self._plain(self.head, span, noise)
        if own.shift.error >= ratio.shift.error or own.shift.size * ratio.shift.size <= 0:
            return ratio
        strength = max(ratio.strength, min(own.strength, ratio.shift.t / _NOT_MACHINE))
        return _Evidence(strength, self.head, own.shift)

    def _confirmed(
        self, cuts: list[int], weigh: Callable[[Span, Sequence[int]], _Evidence]
    ) -> list[int]:
        """Drop the weakest cut until all hold. Dropping one lengthens its neighbours' levels."""

        def strength(index: int) -> float:
            return weigh(self._span(cuts, index), cuts).strength

        strengths = [strength(index) for index in range(len(cuts))]
        while cuts and (least := min(strengths)) < 1:
            weakest = strengths.index(least)
            del cuts[weakest], strengths[weakest]
            for index in range(max(0, weakest - 1), min(len(cuts), weakest + 1)):
                strengths[index] = strength(index)
        return cuts

    def _placed(self, signal: Signal, span: Span, changed: Callable[[int], object]) -> int:
        """Return the night that fits best, preferring one on which something `changed`."""
        start, _, end = span
        nights = range(start + 1, end)
        misfits = {night: signal.misfit(start, night, end) for night in nights}
        ranked = sorted(nights, key=misfits.__getitem__)
        limit = misfits[ranked[0]] * (1 + _PLAUSIBLE / max(1, end - start - 2))
        return next((n for n in ranked if misfits[n] <= limit and changed(n)), ranked[0])

    def _steps(
        self,
        cuts: list[int],
        weigh: Callable[[Span, Sequence[int]], _Evidence],
        changed: Callable[[int], object],
    ) -> Iterator[tuple[Span, Shift]]:
        for index in range(len(cuts)):
            span = self._span(cuts, index)
            cuts[index] = self._placed(weigh(span, cuts).signal, span, changed)
            span = span[0], cuts[index], span[2]
            evidence = weigh(span, cuts)
            sizes = evidence.shift.size, evidence.signal.jump(*span)
            large = all(math.expm1(size) * np.sign(sizes[0]) > self.margin for size in sizes)
            if large and not evidence.signal.is_ramp(*span):
                yield span, evidence.shift

    def _creep(
        self, signal: Signal, steps: list[Span], baseline: int
    ) -> tuple[int, float, int] | None:
        """Return since when drift beyond `steps` is certain, its size, and the nights a level."""
        rest = signal.values.copy()
        doubt = np.zeros(self.length)
        for start, cut, end in steps:
            if cut > baseline:
                rest[cut:] -= signal.mean(cut, end) - signal.mean(start, cut)
                doubt[cut:] += 1 / (cut - start) + 1 / (end - cut)
        ends = np.arange(2 * _CREEP_NIGHTS, self.length - baseline + 1)
        if not len(ends):
            return None
        # Each night is judged by the nights up to it, so that later ones do not move the finding.
        widths = np.minimum(ends // 2, _LEVEL_NIGHTS)
        sums = np.concatenate(([0], np.cumsum(rest[baseline:])))
        drift = (sums[ends] - sums[ends - widths] - sums[widths]) / widths
        nights = baseline + ends - 1
        errors = signal.deviations[nights] * np.sqrt(2 / widths + doubt[nights])
        certain = np.abs(drift) > errors * _running_critical(self.alpha).take(nights, mode="clip")
        size = np.expm1(drift) * np.sign(drift[-1])
        # It takes half the margin to end a creep, lest one at the limit be new every other night.
        ended = np.flatnonzero(size <= self.margin / 2)
        begun = np.flatnonzero(certain & (size > self.margin))
        begun = begun[begun > ended[-1]] if len(ended) else begun
        if not len(begun):
            return None
        return int(nights[begun[0]]), float(drift[-1]), int(widths[-1])

    def machine(self, baseline: int) -> Iterator[Finding]:
        stretch, spans = self.stretch, []
        for span, shift in self._steps(
            self.machine_cuts, self._of_machine, lambda n: stretch.machine_changes(n - 1, n)
        ):
            start, cut, _ = span
            spans.append(span)
            level = math.exp(self.reference.mean(start, cut))
            reason = stretch.blame_machine(cut - 1, cut, "the reference kernel moved")
            yield stretch.finding("machine", cut - 1, cut, level, math.exp(shift.size), reason)
        if creep := self._creep(self.reference, spans, baseline):
            night, size, width = creep
            level = math.exp(self.reference.mean(baseline, baseline + width))
            reason = stretch.blame_machine(baseline, night, "the reference kernel drifted")
            yield stretch.finding("machine", baseline, night, level, math.exp(size), reason)

    def kernel(self, baseline: int) -> Iterator[Finding]:
        stretch, spans = self.stretch, []
        cuts = merged(self.ratio.proposals(), self.head.proposals())
        for span, shift in self._steps(
            self._confirmed(cuts, self._of_kernel),
            self._of_kernel,
            lambda night: not stretch.same_kernel(night - 1, night),
        ):
            start, cut, end = span
            spans.append(span)
            level, ratio = math.exp(self.head.mean(start, cut)), math.exp(shift.size)
            if not stretch.same_kernel(cut - 1, cut):
                reason = f"{cut - start} nights before against {end - cut} after"
                yield stretch.finding("step", cut - 1, cut, level, ratio, reason)
            elif all(abs(cut - other) >= SHORTEST for other in self.machine_cuts):
                reason = stretch.blame_machine(cut - 1, cut, "the same kernel moved")
                yield stretch.finding("machine", cut - 1, cut, level, ratio, reason)
        creep = self._creep(self.ratio, spans, baseline)
        if creep and not stretch.same_kernel(baseline, creep[0]):
            night, size, width = creep
            level = math.exp(self.head.mean(baseline, baseline + width))
            reason = f"{width} nights from the baseline against the latest {width}"
            yield stretch.finding("creep", baseline, night, level, math.exp(size), reason)


def find(stretch: Stretch, baseline: int, margin: float, cells: int) -> list[Finding]:
    """Return the findings in a stretch of at least twice SHORTEST nights."""
    search = _Search(stretch, margin, cells)
    return [*search.machine(baseline), *search.kernel(baseline)]
