"""A trace's summary as plain lines."""

from collections.abc import Iterator

from ..base.terminal import table
from ..base.text import figure, plural
from .samples import SLOW, Cause, Sample, Summary

_MOST_CAUSES = 4
_MOST_KINDS = 12


def length(value: float, unit: str) -> str:
    """Return a duration in a unit that suits it. A count stays a count."""
    for limit, name in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")) if unit == "ns" else ():
        if value >= limit:
            return (
                f"{value / limit:.3g} {name}"
                if value < 999.5 * limit
                else f"{value / limit:,.0f} {name}"
            )
    return f"{figure(round(value))} {unit}" if unit == "ns" else figure(round(value))


def _named(cause: Cause) -> str:
    return f"task {cause.name}" if cause.kind == "task" else cause.name


def _take_turns(summary: Summary) -> bool:
    return summary.unit != "ns" and summary.cpus > 1


def kind_of_figure(summary: Summary) -> str:
    if summary.unit == "ns":
        return ""
    shared = " Its CPUs take turns, so a length includes what the others ran meanwhile."
    idling = "Figures are instructions. While the guest idles, its clock skips ahead and runs none."
    return idling + shared * _take_turns(summary)


def why(sample: Sample, summary: Summary) -> Iterator[str]:
    if sample.incomplete:
        yield f"unknown: events were lost {'meanwhile' if summary.whole else 'or cut off'}"
        return
    for cause in sample.causes[:_MOST_CAUSES]:
        times = f", {cause.times:,} times" * (cause.times > 1)
        yield f"{length(cause.duration, summary.unit)} {_named(cause)}{times}"
    if rest := sample.causes[_MOST_CAUSES:]:
        took = length(sum(cause.duration for cause in rest), summary.unit)
        yield f"{took} in {plural(len(rest), 'other')}"
    own = sample.duration - sum(cause.duration for cause in sample.causes)
    faults = f", with {plural(sample.faults, 'page fault')}" * bool(sample.faults)
    if summary.has_kernel:
        what = "itself" if sample.causes else "itself, uninterrupted"
        what = "itself or other CPUs' turns" if _take_turns(summary) else what
        # What was not recorded may have interrupted it too.
        if not {"sched", "irq"} <= {name.partition(".")[0] for name in summary.counts}:
            what = "with no recorded event"
        yield f"{length(max(own, 0), summary.unit)} {what}{faults}"


def _cause_lines(summary: Summary) -> Iterator[str]:
    some = f"{summary.examined:,} of them" if summary.examined < summary.slow else "they"
    yield f"Where {some} spent {length(summary.excess, summary.unit)} beyond the median"
    rows = [("share", "in all", "samples", "cause")]
    for cause in summary.causes[: 2 * _MOST_CAUSES]:
        share = f"{min(1, cause.duration / summary.excess):.0%}"
        rows.append(
            (share, length(cause.duration, summary.unit), f"{cause.times:,}", _named(cause))
        )
    rest = summary.excess - sum(cause.duration for cause in summary.causes)
    if rest >= 0.005 * summary.excess:
        what = "no recorded event: its own work, an interrupt's entry"
        what += ", caches or a hypervisor" * (summary.unit == "ns")
        what += ", other CPUs' turns" * _take_turns(summary)
        rows.append((f"{rest / summary.excess:.0%}", length(rest, summary.unit), "", what))
    yield from table(rows)


def lines(summary: Summary) -> Iterator[str]:
    unit = summary.unit
    yield f"{summary.title}: {summary.events:,} events, {summary.lost:,} lost"
    yield from filter(None, [kind_of_figure(summary)])
    if summary.samples:
        yield (
            f"{summary.samples:,} samples with a median of {length(summary.median, unit)}; "
            f"{summary.slow:,} took over {SLOW} times that."
        )
        if summary.excess and summary.has_kernel:
            yield from ("", *_cause_lines(summary))
        rows = [("sample", "took", "x median", "of which" * summary.has_kernel)]
        for sample in summary.slowest:
            first, *more = list(why(sample, summary)) or [""]
            ratio = figure(round(sample.duration / (summary.median or 1), 1))
            rows.append((str(sample.number), length(sample.duration, unit), ratio, first))
            rows += (("", "", "", line) for line in more)
        yield from ("", "The slowest samples", *table(rows))
    elif summary.counts:
        kinds = [(f"{count:,}", name) for name, count in summary.counts.items()]
        yield from (
            "",
            "It marks no samples. The most frequent events",
            *table(kinds[:_MOST_KINDS]),
        )
    if summary.notes:
        yield from ("", "Notes", *(f"  {note}" for note in summary.notes))
