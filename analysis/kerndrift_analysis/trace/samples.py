"""The slowest samples of a trace, each with what interrupted it and for how long."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_low

import numpy as np
from msgspec import Struct, structs

from ..formats.records import FORMAT
from .following import Key, Sort, Watched, follow
from .reader import Events, Numbers, Offset, Trace

SLOW = 2
"""A sample is slow if it takes this many times the median."""
_MOST_EXAMINED = 2000
_INTERRUPTING = "sched.", "irq.", "ipi."
_KERNEL = *_INTERRUPTING, "fault.", "syscall."
_USUAL = 9
"""How many samples from around the median tell what is usual."""


class Cause(Struct, frozen=True, kw_only=True):
    kind: Sort
    """`task` had the CPU while the sample was runnable. `blocked` is a wait of its own."""
    name: str
    duration: float
    times: int


class Sample(Struct, frozen=True, kw_only=True):
    number: int
    cpu: int
    start: float
    """From the trace's first event, in its unit as all durations are."""
    duration: float
    causes: tuple[Cause, ...]
    """The longest first."""
    faults: int
    incomplete: bool
    """Events were lost or cut off, so it has no causes that could be trusted."""


class Summary(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    title: str
    unit: str
    duration: float
    events: int
    lost: int
    whole: bool
    cpus: int = 1
    has_kernel: bool
    """Whether switches or interrupts were recorded at all."""
    samples: int = 0
    median: float = 0
    slow: int = 0
    examined: int = 0
    """How many of the slow samples, from the slowest down, the next two are about."""
    excess: float = 0
    """What they took beyond the median, together."""
    causes: tuple[Cause, ...] = ()
    """With `times` counting samples, and without what a median sample has of each."""
    slowest: tuple[Sample, ...] = ()
    counts: dict[str, int] = {}
    offsets: tuple[Offset, ...] = ()
    notes: tuple[str, ...] = ()


def _pairs(trace: Trace) -> tuple[Numbers, Numbers, Counter[int]]:
    """Return number, start, stop, CPU and task of each sample; the gaps; and each kind's count."""
    names = "harness.SAMPLE_START", "harness.SAMPLE_STOP", "trace.LOST", "trace.RESUMED"
    marks: list[list[Numbers]] = [[np.empty((5, 0), np.int64)] for _ in names]
    counts: Counter[int] = Counter()
    for events in trace.batches():
        counts.update(
            dict(
                zip(*(a.tolist() for a in np.unique(events.kind, return_counts=True)), strict=True)
            )
        )
        for own, name in zip(marks, names, strict=True):
            own.append(np.array(events.where(np.isin(events.kind, trace.kinds(name)))))
    starts, stops, lost, resumed = (Events(*np.concatenate(own, axis=1)) for own in marks)
    # A full buffer may have dropped either mark, and a number may be used again.
    both = Events(*np.concatenate((starts, stops), axis=1))
    order = np.lexsort((both.time, both.argument))
    is_start, numbers = order < len(starts.time), both.argument[order]
    paired = np.flatnonzero(is_start[:-1] & ~is_start[1:] & (numbers[:-1] == numbers[1:]))
    starts, ends = both.where(order[paired]), both.time[order[paired + 1]]
    samples = np.array([starts.argument, starts.time, ends, starts.cpu, starts.task])
    # Both are in order of time, so the nth of each enclose what the gaps cover together.
    closed = np.concatenate((resumed.time, np.full(len(lost.time), trace.end)))[: len(lost.time)]
    return samples, np.array([lost.time, closed]), counts


def kernel_kinds(trace: Trace) -> list[int]:
    return [kind for kind in trace.definitions if trace.name_of(kind).startswith(_KERNEL)]


def _horizons(trace: Trace) -> Numbers:
    """Return until when each CPU is known. The kernel's events are flushed apart from the marks."""
    if trace.whole:
        return np.full(trace.cpus, trace.end)
    horizons, kernel = np.full(trace.cpus, -1), kernel_kinds(trace)
    for batch in trace.batches():
        events = batch.where(np.isin(batch.kind, kernel))
        np.maximum.at(horizons, events.cpu, events.time)
    return horizons


def _causes(durations: Counter[Key], times: Counter[Key], ticks: float) -> tuple[Cause, ...]:
    return tuple(
        Cause(kind=key[0], name=key[1], duration=round(length / ticks, 1), times=times[key])
        for key, length in durations.most_common()
    )


def _alike(key: Key) -> Key:
    """Drop a task's number, since each sample may have a child of its own."""
    return key[0], re.sub(r" \(\d+\)$", "", key[1])


def _usual(middling: Sequence[Watched]) -> Counter[Key]:
    totals: list[Counter[Key]] = [Counter() for _ in middling]
    for total, one in zip(totals, middling, strict=True):
        for key, length in one.durations.items():
            total[_alike(key)] += length
    keys = {key for total in totals for key in total}
    return Counter({key: median_low(total[key] for total in totals) for key in keys})


def _beyond(
    slow: Sequence[Watched], usual: Counter[Key], median: int, ticks: float
) -> tuple[Cause, ...]:
    """Add the causes up. A benchmark that always waits is not slow for having waited as usual."""
    durations: Counter[Key] = Counter()
    times: Counter[Key] = Counter()
    for one in slow:
        allowed, beyond = usual.copy(), {}
        for key, length in reversed(one.durations.most_common()):
            excused = min(length, allowed[_alike(key)])
            allowed[_alike(key)] -= excused
            if length > excused:
                beyond[key] = length - excused
        # What took the place of a usual wait delayed it by no more than it was late.
        total, late = sum(beyond.values()), one.stop - one.start - median
        for key, length in beyond.items():
            durations[key] += length * min(late, total) // total
            times[key] += 1
    return _causes(durations, times, ticks)


def _by_name(trace: Trace, counts: Counter[int]) -> Iterator[tuple[str, int]]:
    named: dict[str, int] = defaultdict(int)
    for kind, count in counts.most_common():
        named[trace.name_of(kind)] += count
    yield from named.items()


def summarise(trace: Trace, top: int = 10) -> Summary:
    samples, gaps, counts = _pairs(trace)
    ticks, named = trace.ticks_per_unit, dict(_by_name(trace, counts))
    summary = Summary(
        title=trace.title or trace.path.name,
        unit=trace.unit,
        duration=round((trace.end - trace.start) / ticks, 1),
        events=trace.count,
        lost=trace.lost,
        whole=trace.whole,
        cpus=trace.cpus,
        has_kernel=any(name.startswith(_INTERRUPTING) for name in named),
        counts=named,
        offsets=tuple(trace.offsets),
        notes=tuple(trace.remarks()),
    )
    if not samples.size:
        return summary
    lengths = samples[2] - samples[1]
    ranked = np.argsort(-lengths, kind="stable")
    median = int(lengths[ranked[len(ranked) // 2]])
    slow = int(np.count_nonzero(lengths > SLOW * median))
    horizons = _horizons(trace) if summary.has_kernel else np.full(trace.cpus, trace.end)
    # A sample meets the gaps that begin before its end, less those that end before its start.
    met = np.searchsorted(gaps[0], samples[2], "right") - np.searchsorted(gaps[1], samples[1])
    is_sound = (met <= 0) & (samples[2] <= horizons[samples[3]])
    ordinary = ranked[slow:][is_sound[ranked[slow:]]]
    nearest = np.argsort(np.abs(lengths[ordinary] - median), kind="stable")[:_USUAL]
    chosen = ranked[: max(top, min(slow, _MOST_EXAMINED))]
    watched, middling = (
        [Watched(trace, *samples[:, place].tolist()) for place in places]
        for places in (chosen, ordinary[nearest])
    )
    follow(trace, [*watched, *middling])
    usual = _usual([one for one in middling if not one.astray])

    def has_gap(one: Watched) -> bool:
        is_cut = one.stop > min(horizons[one.cpu], horizons[one.last_cpu])
        return bool(one.astray or is_cut or np.any((gaps[0] <= one.stop) & (gaps[1] >= one.start)))

    examined = [one for one in watched[:slow] if not has_gap(one)]
    slowest = (
        Sample(
            number=one.number,
            cpu=one.cpu,
            start=round((one.start - trace.start) / ticks, 1),
            duration=round((one.stop - one.start) / ticks, 1),
            causes=() if has_gap(one) else _causes(one.durations, one.times, ticks),
            faults=one.faults,
            incomplete=has_gap(one),
        )
        for one in watched[:top]
    )
    return structs.replace(
        summary,
        samples=len(ranked),
        median=round(median / ticks, 1),
        slow=slow,
        examined=len(examined),
        excess=round(sum(one.stop - one.start - median for one in examined) / ticks, 1),
        causes=_beyond(examined, usual, median, ticks),
        slowest=tuple(slowest),
    )
