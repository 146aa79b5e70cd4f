"""The timeline page. web/events.js reads what `snapshot` writes."""

import base64
import gzip
from collections import deque

import msgspec
import numpy as np

from ..base.text import printable
from ..web import pages
from . import summary_text
from .reader import Events, Trace
from .samples import Summary

NAME = "timeline.html"
MOST_EVENTS = 2_000_000
_SCRIPTS = (
    *("figures", "dom", "address", "fitting", "events", "tracks", "lanes", "tips", "gestures"),
    *("eventlist", "filters", "slowest", "userscript", "scriptbox"),
)


def joined(batches: list[Events]) -> Events:
    nothing = Events(*np.empty((len(Events._fields), 0), np.int64))
    return Events(*(np.concatenate(parts) for parts in zip(nothing, *batches, strict=True)))


def _around(trace: Trace, centre: float, most: int) -> Events:
    """Return up to `most` events in a row, with this time as near their middle as can be."""
    held: deque[Events] = deque()
    count = after = 0
    for batch in trace.batches():
        held.append(batch)
        count += len(batch.time)
        after += int(np.count_nonzero(batch.time >= centre))
        if count >= most and 2 * after >= most:
            break
        while count - len(held[0].time) >= most:
            count -= len(held.popleft().time)
    first = max(0, min(count - after - most // 2, count - most))
    return joined(list(held)).where(slice(first, first + most))


def snapshot(trace: Trace, summary: Summary, events: Events, **more: object) -> bytes:
    """Return the length of a JSON object, the object, and a column for each field of an event."""
    # A task may be woken, or run, and have no event of its own.
    naming = np.isin(events.kind, trace.kinds("sched.SWITCH", "sched.PREEMPT", "sched.WAKE"))
    kinds, tasks = np.unique(events.kind), np.union1d(events.task, events.argument[naming])
    described = {kind: one.description for kind, one in trace.definitions.items()}
    facts = {
        "summary": summary,
        "about": summary_text.kind_of_figure(summary),
        "why": [list(summary_text.why(sample, summary)) for sample in summary.slowest],
        "count": len(events.time),
        "cpus": trace.cpus,
        "ticks": trace.ticks_per_unit,
        "kinds": [(trace.name_of(kind), described.get(kind, "")) for kind in kinds.tolist()],
        "tasks": tasks.tolist(),
        "names": trace.names,
    }
    text = msgspec.json.encode(facts | more)
    text += b" " * (-len(text) % 8)
    columns = (
        # Steps pack far better than times do.
        np.diff(events.time, prepend=trace.start).astype("<f8"),
        events.argument.astype("<u4"),
        np.searchsorted(kinds, events.kind).astype("<u4"),
        np.searchsorted(tasks, events.task).astype("<u4"),
        events.cpu.astype("<u2"),
    )
    return b"".join([len(text).to_bytes(8, "little"), text, *(c.tobytes() for c in columns)])


def render(title: str, blobs: dict[str, str], source: str = "") -> bytes:
    """Return the page. With a `source`, it fetches its snapshots from that address."""
    return pages.render(
        "timeline.html",
        scripts=[*_SCRIPTS, "timeline"],
        styles=["page", "timeline"],
        blobs=blobs,
        title=printable(title),
        source=source,
    ).encode()


def page(trace: Trace, summary: Summary, most: int = MOST_EVENTS) -> bytes:
    centre, stretch = float("inf"), "the last"
    for slowest in summary.slowest[:1]:
        centre = trace.start + (slowest.start + slowest.duration / 2) * trace.ticks_per_unit
        stretch = "around the slowest sample"
    held = f"This page holds {most:,} of the trace's {trace.count:,} events, {stretch}."
    data = snapshot(trace, summary, _around(trace, centre, most), held=held * (trace.count > most))
    packed = base64.b64encode(gzip.compress(data, compresslevel=1, mtime=0)).decode()
    return render(summary.title, {"trace": packed})
