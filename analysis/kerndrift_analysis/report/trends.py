"""A history's figures as lines, with the change points that its analysis found."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from .. import history
from ..base.text import plural
from ..compare.cell_text import claim
from ..explain.explanation import Explanation
from ..formats.metrics import MODELLED, MODELLED_NS
from ..formats.nights import Night
from ..history import stretches
from ..history.findings import Finding, History
from ..history.modelled import in_modelled_time, models_of
from ..history.regressions import Regression
from . import marks


class Line(Struct, frozen=True):
    """Nights whose figures are comparable, each figure the middle of that night's boots."""

    nights: list[int]
    head: list[float]
    reference: list[float | None]


class Trend(Struct, frozen=True, kw_only=True):
    series: str
    benchmark: str
    unit: str
    lines: list[Line]
    findings: list[Finding]
    marks: list[str] = []
    """The size of each finding, as it is written."""


@dataclass(frozen=True)
class Trends:
    title: str
    nights: list[str]
    history: History
    trends: list[Trend]
    """Those with findings first."""
    failures: tuple[str, ...]
    """Of the latest night."""
    timed: bool
    source: str = ""
    """The title of its history, which may have several views."""
    culprit: tuple[Regression, Explanation | None] | None = None
    """What the nights have found behind the leading finding."""

    def leading(self) -> Finding | None:
        """Return the largest finding of the benchmark that the headline names."""
        worst = {(t.series, t.label, t.unit) for t in self.history.totals[:1] if t.change > 0}
        own = (f for f in self.history.findings if (f.series, f.label, f.unit) in worst)
        return max(
            (f for f in own if f.kind != "machine" and f.night > self.history.baseline),
            key=lambda f: f.change,
            default=None,
        )

    def worst(self) -> float:
        return max((total.change for total in self.history.totals), default=0)

    def headline(self) -> str:
        found = self.history
        slower = [total for total in found.totals if total.change > 0]
        if found.nights == 1:
            return f"One night so far, {found.latest}, with nothing to compare"
        if not slower:
            doubt = "; the last few nights' times cannot show one yet" * self.timed
            doubt = ", but not all could be judged" if found.notes else doubt
            return f"No lasting slowdown was found from {found.baseline} to {found.latest}{doubt}"
        names, worst = {total.label for total in slower}, slower[0]
        got = "got slower" if self.timed or worst.unit == MODELLED_NS else "got more costly"
        return (
            f"{plural(len(names), 'benchmark')} {got} since {found.baseline}; "
            f"{worst.label} {claim('slower', worst.unit, worst.change)} on {worst.series}"
        )


def _trends(title: str, nights: Sequence[Night], baseline: str | None) -> Trends:
    judged = history.analyse(nights, baseline=baseline)
    place = {night.name: number for number, night in enumerate(nights)}
    lines: dict[tuple[str, str, str], list[Line]] = defaultdict(list)
    for stretch in stretches.split(nights):
        unit = stretch.unit(0)
        lines[stretch.series[0].name, stretch.benchmark, unit].append(
            Line(
                [place[night.name] for night in stretch.nights],
                [statistics.median_low(figures) - stretch.work for figures in stretch.head],
                [
                    statistics.median_low(boots) - stretch.work if boots else None
                    for boots in stretch.reference
                ],
            )
        )
    findings = defaultdict(list)
    for finding in judged.findings:
        findings[finding.series, finding.label, finding.unit].append(finding)
    found = [
        Trend(
            series=key[0],
            benchmark=key[1],
            unit=key[2],
            lines=own,
            findings=findings[key],
            marks=list(map(marks.of_finding, findings[key])),
        )
        for key, own in lines.items()
    ]
    found.sort(key=lambda trend: -max((abs(f.change) for f in trend.findings), default=0))
    return Trends(title, list(place), judged, found, nights[-1].failures, not nights[-1].counted)


def views(title: str, nights: Sequence[Night], baseline: str | None, metric: str) -> list[Trends]:
    """Without a metric: modelled time, and the instructions by which nights are announced."""
    if not (models := models_of(nights)) or metric not in ("", MODELLED):
        return [_trends(title, nights, baseline)]
    estimated = f"{title}, in modelled time, an estimate by the model {models}"
    found = [_trends(estimated, list(map(in_modelled_time, nights)), baseline)]
    if not metric:
        found.append(_trends(f"{title}, in instructions", nights, baseline))
    return sorted(found, key=lambda view: view.worst() <= 0)
