"""Reading a history's nights, and finding its steps, its creep and the machine's shifts."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ..base.errors import InputError, suggest
from ..base.inputs import Unreadable
from ..base.text import few
from ..compare.cell_text import in_what
from ..formats import stored
from ..formats.nights import NIGHT_NAME, NIGHTS_FOLDER, Night
from ..stats.decide import Rule
from . import counts, stretches
from .findings import Finding, History, Total

__all__ = ["Finding", "History", "Total", "analyse", "load"]

_FEWEST_TIMED = 6
_MOST_NIGHTS = 50_000


def _read(path: Path) -> Night:
    remedy = "Restore it, or move its folder out of the history."
    try:
        night = stored.read(path, Night)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {remedy}") from error
    except Unreadable as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from error
    if len({series.name for series in night.series}) < len(night.series):
        raise InputError(f"{path} is damaged: two series have one name. {remedy}")
    if night.name != path.parent.name:
        raise InputError(
            f"{path} is of the night '{night.name}'. Give its folder that name, or move it out of "
            "the history."
        )
    return night


def load(folder: Path) -> list[Night]:
    """Return the finished nights, oldest first."""
    inner = folder / NIGHTS_FOLDER
    try:
        names = sorted(path.name for path in inner.iterdir()) if inner.exists() else []
        if len(names) > _MOST_NIGHTS:
            raise InputError(
                f"{inner} holds over the limit of {_MOST_NIGHTS:,} nights. Move the oldest out."
            )
        files = [path for name in names if (path := inner / name / NIGHT_NAME).exists()]
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}. Check the path."
        ) from error
    return [_read(path) for path in files]


def _cells(night: Night) -> int:
    return sum(len(series.head.figures) for series in night.series)


def _totals(findings: list[Finding], baseline: str) -> tuple[Total, ...]:
    ratios: dict[tuple[str, str, int, str, int], float] = defaultdict(lambda: 1.0)
    units = {}
    for finding in findings:
        if finding.kind != "machine" and finding.night > baseline:
            key = (
                finding.series,
                finding.benchmark,
                finding.workers,
                in_what(finding.unit),
                finding.size,
            )
            ratios[key] *= 1 + finding.change
            units[key] = finding.unit
    return tuple(
        Total(
            series=key[0],
            benchmark=key[1],
            workers=key[2],
            size=key[4],
            change=round(ratio - 1, 12),
            unit=units[key],
        )
        for key, ratio in sorted(ratios.items(), key=lambda item: -item[1])
    )


def _gaps(night: Night) -> list[tuple[str, str, str]]:
    """Return the series, benchmark and note for whatever the latest night cannot vouch for."""
    gaps = []
    for series in night.series:
        for name in {*night.units, *series.head.figures, *series.reference.figures}:
            if not any(series.head.figures.get(name, ())):
                gaps.append((series.name, name, f"not measured on {night.name}"))
            elif not night.counted and not any(series.reference.figures.get(name, ())):
                note = f"not judged on {night.name}, as the reference kernel has no figure"
                gaps.append((series.name, name, note))
    return gaps


def _timed(stretch: stretches.Stretch, baseline: int, margin: float, cells: int) -> list[Finding]:
    try:
        # Its libraries take a second to load, and counts need none of them.
        from . import times
    except ModuleNotFoundError as error:
        raise InputError(
            f"timed nights need the package {error.name}, which is not installed. Install "
            "kerndrift under Python 3.11 to 3.13, for which ruptures is published."
        ) from error
    return times.find(stretch, baseline, margin, cells)


def analyse(
    nights: Sequence[Night],
    *,
    margin: float = 0.05,
    baseline: str | None = None,
    benchmarks: Collection[str] | None = None,
) -> History:
    """Judge nights that are given oldest first. Choosing `benchmarks` changes no verdict."""
    names = [night.name for night in nights]
    if baseline is not None and baseline not in names:
        span = f"Name one from {names[0]} to {names[-1]}." if names else "The history is empty."
        raise InputError(f"no night is named '{baseline}'. {suggest(baseline, names, span)}")
    if not nights:
        return History(margin=margin)
    baseline = baseline or names[0]
    rules = {night.name: Rule(margin, _cells(night)) for night in nights}
    cells = max(rule.comparisons for rule in rules.values())
    findings: list[Finding] = []
    remarks = _gaps(nights[-1])
    for stretch in stretches.split(nights):
        if benchmarks is not None and stretch.benchmark not in benchmarks:
            continue
        first, notes = stretch.nights[0], []
        start = bisect_left(stretch.nights, baseline, key=lambda night: night.name)
        if stretch.broken_by:
            notes.append(f"{stretch.broken_by} changed on {first.name}, so it starts afresh there")
        if first.counted:
            found, undecided = counts.find(stretch, start, rules.__getitem__)
            findings += found
            if undecided:
                notes.append(f"too few seeds to judge a change, last on {undecided[-1]}")
        elif len(stretch.nights) >= _FEWEST_TIMED:
            findings += _timed(stretch, start, margin, cells)
        else:
            notes.append(f"fewer than {_FEWEST_TIMED} timed nights in a row, too few to judge")
        remarks += [(stretch.series[0].name, stretch.benchmark, note) for note in notes]
    grouped: dict[tuple[str, str], set[str]] = defaultdict(set)
    for series, benchmark, note in remarks:
        if benchmarks is None or benchmark in benchmarks:
            grouped[series, note].add(benchmark)
    summary = [
        f"{few(sorted(b), 'benchmark')} on {s}: {n}" for (s, n), b in sorted(grouped.items())
    ]
    if not nights[-1].series:
        summary.insert(0, f"nothing was measured on {names[-1]}")
    findings.sort(key=lambda finding: (finding.night, finding.series, finding.label))
    return History(
        nights=len(nights),
        baseline=baseline,
        latest=names[-1],
        margin=margin,
        findings=tuple(findings),
        totals=_totals(findings, baseline),
        notes=tuple(summary),
    )
