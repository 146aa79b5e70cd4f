"""Which pairs of kernels a history's figures accuse. Nothing here boots or announces."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from msgspec import structs

from kerndrift_analysis import history
from kerndrift_analysis.base.groups import grouped
from kerndrift_analysis.compare import asides
from kerndrift_analysis.formats.metrics import DECLARED
from kerndrift_analysis.formats.nights import Measured, Night, Series
from kerndrift_analysis.history.findings import Finding
from kerndrift_analysis.history.regressions import Ledger
from kerndrift_analysis.history.stretches import doubt_in, floor_in
from kerndrift_analysis.stats.decide import Rule, decide

from ..search.bisect.spaces import version_of
from .ledger import id_of

NOT_REPRODUCED = "not-reproduced"
# Older steps are left to kerndrift history, so that lowering the threshold sets off no flood.
_RECENT_NIGHTS = 60
# How far from its true night a step among noisy times may be placed.
_MISPLACED = 2


@dataclass(frozen=True)
class Suspect:
    kind: str
    series: str
    benchmark: str
    night: str
    good: Measured
    bad: Measured
    aside: str = ""
    """`waited`, `transfers` or `ipis`, if it is accused of that and not of doing more."""

    @property
    def key(self) -> str:
        kernels = self.good.sha256, self.bad.sha256
        unit = [DECLARED[self.aside].unit] if self.aside else []
        return id_of(self.series, self.benchmark, *kernels, *unit)


def _upstream(night: Night) -> Night:
    """From night to night only a rebuilt branch's base has a history. Its own commits have none."""
    series = (structs.replace(one, head=one.base) if one.base else one for one in night.series)
    return structs.replace(night, series=tuple(series))


def apparent(good: Measured, bad: Measured, benchmark: str, aside: str = "") -> float | None:
    old, new = good.figures.get(benchmark), bad.figures.get(benchmark)
    if old and new and aside:
        both = good.aside(aside, benchmark), bad.aside(aside, benchmark)
        return asides.decide_aside(aside, *both, median(old), Rule()).change
    return median(new) / median(old) - 1 if old and new else None


class Suspects:
    def __init__(self, nights: Sequence[Night], threshold: float, margin: float) -> None:
        self._threshold, self._margin = threshold, margin
        self._nights = nights
        upstream = [_upstream(night) for night in nights]
        found = history.analyse(upstream, margin=margin).findings
        self._findings = grouped(((f.series, f.label), f) for f in found if f.kind != "machine")
        self._series = grouped(
            (series.name, (night, series)) for night in upstream for series in night.series
        )

    def _measured(self, series: str, benchmark: str) -> list[tuple[Night, Series]]:
        return [(n, own) for n, own in self._series[series] if benchmark in own.head.figures]

    def steps(self, ledger: Ledger) -> Iterator[Suspect]:
        since = self._nights[-_RECENT_NIGHTS:][0].name if self._nights else ""
        for finding in (finding for own in self._findings.values() for finding in own):
            slower = finding.verdict == "slower" and finding.change >= self._threshold
            if not (finding.kind == "step" and slower and finding.night >= since):
                continue
            entries = self._measured(finding.series, finding.label)
            place = {night.name: n for n, (night, _) in enumerate(entries)}
            old, new = place[finding.before], place[finding.night]
            suspect = self._between("step", finding, entries[old], entries[new])
            yield suspect
            if not entries[new][0].counted and ledger.settled.get(suspect.key) == NOT_REPRODUCED:
                around = entries[max(0, old - _MISPLACED) : new + _MISPLACED + 1]
                yield from (self._between("step", finding, *pair) for pair in pairwise(around))

    @staticmethod
    def _between(
        kind: str, finding: Finding, old: tuple[Night, Series], new: tuple[Night, Series]
    ) -> Suspect:
        return Suspect(
            kind,
            finding.series,
            finding.label,
            new[0].name,
            old[1].head,
            new[1].head,
            asides.BY_UNIT.get(finding.unit, ""),
        )

    def creep(self, ledger: Ledger) -> Iterator[Suspect]:
        """Yield what has added up since the last step or announcement, each bit too small."""
        for (series, benchmark), every in self._findings.items():
            findings = [finding for finding in every if finding.unit not in asides.BY_UNIT]
            steps = [f for f in findings if f.kind == "step" and abs(f.change) >= self._threshold]
            if not any(f.verdict == "slower" for f in findings if f not in steps):
                continue
            known = (
                effect.night
                for regression in ledger.regressions
                for effect in regression.effects
                if regression.kind != "branch"
                and (effect.series, effect.benchmark) == (series, benchmark)
            )
            since = max([*known, *(step.night for step in steps)], default="")
            entries = self._measured(series, benchmark)
            new = entries[-1]
            alike = (e for e in entries if _terms(*e, benchmark) == _terms(*new, benchmark))
            if not (old := next((entry for entry in alike if entry[0].name >= since), None)):
                continue
            own = apparent(old[1].head, new[1].head, benchmark) or 0
            shared = apparent(old[1].reference, new[1].reference, benchmark) or 0
            if (1 + own) / (1 + shared) - 1 > max(self._threshold, self._margin):
                yield self._between("creep", findings[0], old, new)

    def within_nights(self, ledger: Ledger) -> Iterator[Suspect]:
        """Yield what has no earlier night: a branch against its base, and a new Debian line."""
        if not (measured := [night for night in self._nights if night.series]):
            return
        for series in measured[-1].series:
            if series.base:
                yield from self._slower("branch", measured[-1], series, series.base)
        for before, night in pairwise(measured[-_RECENT_NIGHTS:]):
            for series in night.series:
                is_new = self._series[series.name][0][0].name == night.name
                if is_new and (older := _line_before(series, night, before)):
                    yield from self._slower("step", night, series, older.head)

    def _slower(self, kind: str, night: Night, series: Series, good: Measured) -> Iterator[Suspect]:
        rule = Rule(self._margin, len(series.head.figures))
        for benchmark in sorted(series.head.figures.keys() & good.figures.keys()):
            figures = good.figures[benchmark], series.head.figures[benchmark]
            own = replace(rule, floor=floor_in(night, benchmark))
            step = night.steps.get(benchmark, 0)
            judged = {"": decide(*figures, own, counts=night.counted, step=step)}
            for metric in asides.NAMES:
                old, new = good.aside(metric, benchmark), series.head.aside(metric, benchmark)
                if any(old + new):
                    doubt, work = doubt_in(night, metric, benchmark), median(figures[0])
                    judged[metric] = asides.decide_aside(metric, old, new, work, rule, *doubt)
            for aside, found in judged.items():
                # The night spent its boots on the reference, so a large change may still be open.
                likely = found.verdict == "inconclusive" and found.change > self._margin
                if (found.verdict == "slower" or likely) and found.change >= self._threshold:
                    yield Suspect(
                        kind, series.name, benchmark, night.name, good, series.head, aside
                    )


def _terms(night: Night, series: Series, benchmark: str) -> tuple[object, ...]:
    method = night.averaged, night.units.get(benchmark), night.revisions.get(benchmark)
    return series.reference.sha256, *method


def _line_before(series: Series, night: Night, before: Night) -> Series | None:
    """For a line that is newer than all that were followed before, return the line below it."""
    line = r"debian:\d+\.\d+(,.*|)"
    if not (own := re.fullmatch(line, series.name)):
        return None

    def lines(of: Night) -> list[Series]:
        alike = (s for s in of.series if (m := re.fullmatch(line, s.name)) and m[1] == own[1])
        return sorted(alike, key=lambda s: version_of(s.name))

    if not lines(before) or version_of(lines(before)[-1].name) > version_of(series.name):
        return None
    older = [s for s in lines(night) if version_of(s.name) < version_of(series.name)]
    return older[-1] if older else None
