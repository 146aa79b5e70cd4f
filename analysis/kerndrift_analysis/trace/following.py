"""Following the task that began a sample, to find what kept it from running."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from .reader import Events, Trace

INTERRUPTS = {
    "irq.DEVICE": "interrupt",
    "irq.TIMER": "timer interrupt",
    "irq.WORK": "irq_work",
    "irq.SOFT": "softirq",
    "ipi.RESCHEDULE": "IPI to reschedule",
    "ipi.CALL": "IPI to call a function",
}
_SWITCHES = "sched.SWITCH", "sched.PREEMPT"
_BOUNDS = tuple(f"{stem}_{end}" for stem in INTERRUPTS for end in ("ENTER", "EXIT"))

Sort = Literal["task", "interrupt", "blocked", "idle"]
Key = tuple[Sort, str]


class Entry(NamedTuple):
    """One run of an interrupt's handler."""

    name: str
    time: int


def interrupt_name(trace: Trace, kind: int, argument: int) -> str | None:
    """Return what an event is the entry to, if that is an interrupt."""
    stem, _, end = trace.name_of(kind).rpartition("_")
    if end != "ENTER" or stem not in INTERRUPTS:
        return None
    if group := {"irq.DEVICE": "irq", "irq.SOFT": "softirq"}.get(stem):
        own = trace.names.get(group, {}).get(argument)
        number = f" {argument}" * (group == "irq" or not own)
        return f"{INTERRUPTS[stem]}{number}{f' ({own})' if own else ''}"
    return INTERRUPTS[stem]


@dataclass
class Watched:
    trace: Trace
    number: int
    start: int
    stop: int
    cpu: int
    task: int
    faults: int = 0
    durations: Counter[Key] = field(default_factory=Counter)
    times: Counter[Key] = field(default_factory=Counter)
    """A task's turn on the CPU, a handler's run or a sleep counts once, whatever interrupts it."""
    astray: bool = False
    """Its CPU switched, and it is not known which task to wait for."""

    def __post_init__(self) -> None:
        self.last_cpu = self.cpu
        self._at, self._holder = self.start, self.task
        self._asleep_since: int | None = None
        self._before_waking: tuple[int, Counter[Key], Counter[Key]] | None = None
        self._interrupt: Entry | None = None
        self._switched_at = self.start
        self._counted: dict[Key, int] = {}

    def _charge(self, key: Key, ticks: int, begun: int) -> None:
        if ticks > 0:
            self.durations[key] += ticks
            self.times[key] += self._counted.get(key) != begun
            self._counted[key] = begun

    def _advance(self, time: int) -> None:
        ticks, self._at = time - self._at, time
        if self._asleep_since is not None or not ticks:
            return
        if self._interrupt:
            self._charge(("interrupt", self._interrupt.name), ticks, self._interrupt.time)
        elif self._holder != self.task:
            task: Key = "task", self.trace.task_name(self._holder)
            self._charge(task if self._holder else ("idle", "waking up"), ticks, self._switched_at)

    def _wake(self, time: int, name: str) -> None:
        if self._asleep_since is not None:
            self._charge(("blocked", name), time - self._asleep_since, time)
            self._before_waking = time, self.durations.copy(), self.times.copy()
        self._asleep_since = None

    def _switch(self, time: int, cpu: int, successor: int, sleeps: bool) -> None:
        self.astray |= self.task <= 0
        if successor == self.task:
            self._wake(time, "asleep")
            if self._before_waking and cpu != self.last_cpu:
                # Its old CPU's work is not to blame: it may never have queued there.
                woken, self.durations, self.times = self._before_waking
                self._charge(("idle", "waking up on another CPU"), time - woken, woken)
            self._before_waking = None
        elif self._holder == self.task and sleeps:
            self._asleep_since = time
        self.last_cpu, self._holder, self._interrupt = cpu, successor, None
        self._switched_at = time

    def see(self, row: tuple[int, int, int, int, int], interrupt: Entry | None) -> None:
        """Take an event, with the interrupt that its CPU is in once it has happened."""
        time, cpu, kind, argument, task = row
        name, here = self.trace.name_of(kind), cpu == self.last_cpu
        if name.startswith("fault."):
            self.faults += here and self._holder == self.task
        elif name == "sched.WAKE":
            if argument == self.task:
                self._advance(time)
                waker = self.trace.task_name(task) if task else "an interrupt"
                self._wake(time, f"asleep until woken by {interrupt.name if interrupt else waker}")
        elif name in _SWITCHES:
            if here or argument == self.task > 0:
                self._advance(time)
                self._switch(time, cpu, argument, sleeps=name == "sched.SWITCH")
        elif here:
            self._advance(time)
            self._interrupt = interrupt

    def finish(self) -> None:
        self._advance(self.stop)
        self._wake(self.stop, "asleep")


def _interrupts(
    trace: Trace, events: Events, stacks: dict[int, dict[str, Entry]]
) -> list[Entry | None]:
    """Return the innermost interrupt after each event. `stacks` has each CPU's, by their sorts."""
    stems = {kind: trace.name_of(kind).rpartition("_")[0] for kind in trace.kinds(*_BOUNDS)}
    switches, gaps = set(trace.kinds(*_SWITCHES)), set(trace.kinds("trace.RESUMED"))
    found: list[Entry | None] = []
    for time, cpu, kind, argument, _ in events.rows():
        stack = stacks[cpu]
        if stem := stems.get(kind):
            # None interrupts its own sort, so an entry too ends one whose exit is missing.
            while stem in stack:
                stack.popitem()
            if entered := interrupt_name(trace, kind, argument):
                stack[stem] = Entry(entered, time)
        elif kind in switches:
            stack.clear()
        elif kind in gaps:
            stacks.clear()
        found.append(next(reversed(stack.values())) if stack else None)
    return found


def follow(trace: Trace, watched: Sequence[Watched]) -> None:
    names = "sched.WAKE", "fault.USER", "fault.KERNEL", "trace.RESUMED", *_SWITCHES, *_BOUNDS
    telling = trace.kinds(*names)
    stacks: dict[int, dict[str, Entry]] = defaultdict(dict)
    for batch in trace.batches():
        events = batch.where(np.isin(batch.kind, telling))
        inside = _interrupts(trace, events, stacks)
        starts = np.searchsorted(events.time, [one.start for one in watched])
        stops = np.searchsorted(events.time, [one.stop for one in watched], "right")
        for place in np.flatnonzero(stops > starts).tolist():
            own = slice(starts[place], stops[place])
            for row, interrupt in zip(events.where(own).rows(), inside[own], strict=True):
                watched[place].see(row, interrupt)
    for one in watched:
        one.finish()
