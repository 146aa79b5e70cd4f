"""A trace in the Trace Event format, piece by piece. See docs/guide/exchange.md."""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from ..base.errors import InputError
from ..base.text import printable
from .following import INTERRUPTS, interrupt_name
from .reader import MOST_CPUS, UNKNOWN_TASK, Trace

COUNTED = "The axis is instructions, not time: what is shown as 1 microsecond is 1 instruction."

# Beside the CPUs' tracks, which go by their numbers.
_SAMPLES, _LOST = MOST_CPUS, MOST_CPUS + 1
_TRACK_NAMES = {_SAMPLES: "Samples", _LOST: "Lost events"}
_AT_ONCE = 1 << 13
# A task that ends never leaves its system call, so the oldest must be forgotten.
_MOST_REMEMBERED = 1 << 16
_MOST_HELD = 64
# DevTools ties an arrow only to events of its own category.
_WAKE_UP, _IPI = '"cat":"sched","name":"wake-up"', '"cat":"ipi","name":"IPI"'

_Value = TypeVar("_Value")
_Handler = Callable[[float, int, int], None]


class _Slice(NamedTuple):
    sort: str
    """`task`, `syscall`, `sample`, `lost`, or an interrupt's events less their ending."""
    label: str


class _Open(NamedTuple):
    what: _Slice
    start: float
    arguments: str
    held: list[str]
    """What starts with it and must follow it in the file, for readers that sort by time alone."""


def _line(phase: str, at: float, track: int, rest: str) -> str:
    # Perfetto takes thread 0 for the idle task.
    return f',\n{{"ph":"{phase}","ts":{at},"pid":1,"tid":{track + 1},{rest}}}'


def _label(category: str, name: str) -> str:
    return f'"cat":{json.dumps(printable(category))},"name":{json.dumps(printable(name))}'


def _remember(known: OrderedDict[int, _Value], task: int, value: _Value) -> None:
    known[task] = value
    if len(known) > _MOST_REMEMBERED:
        known.popitem(last=False)


class _Writer:
    """Turns events into lines. Only the innermost slice of a track is ever ended, so they nest."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.lines: list[str] = []
        self.stacks: dict[int, list[_Open]] = defaultdict(list)
        self.running: dict[int, int] = {}
        self.calls: OrderedDict[int, _Slice] = OrderedDict()
        """The system calls of tasks that are off their CPUs."""
        self.wakers: OrderedDict[int, tuple[float, int]] = OrderedDict()
        self.senders: dict[int, dict[int, float]] = defaultdict(dict)
        self.arrows = self.gaps = self.sample = 0
        cached = lru_cache(_MOST_REMEMBERED)
        self.handler, self.slice = cached(self._handler), cached(self._slice)

    def _handler(self, kind: int) -> _Handler:
        name = self.trace.name_of(kind)
        instant = partial(self.instant, _label(name.partition(".")[0], name))
        stem, _, end = name.rpartition("_")
        if stem in INTERRUPTS and end == "ENTER":
            return partial(self.interrupt, kind, stem)
        if stem in INTERRUPTS and end == "EXIT":
            return partial(self.leave, stem, instant)
        special: dict[str, _Handler] = {
            "sched.SWITCH": partial(self.switch, "asleep"),
            "sched.PREEMPT": partial(self.switch, "runnable"),
            "sched.WAKE": partial(self.wake, instant),
            "ipi.SEND": partial(self.send, instant),
            "syscall.ENTER": self.call,
            "syscall.EXIT": partial(self.leave, "syscall", instant),
            "harness.SAMPLE_START": self.start_sample,
            "harness.SAMPLE_STOP": partial(self.stop_sample, instant),
            "trace.LOST": self.lose,
            "trace.RESUMED": self.resume,
        }
        return special.get(name, instant)

    def _slice(self, sort: str, number: int, kind: int = 0) -> _Slice:
        if sort == "task":
            name = self.trace.task_name(number)
        elif sort == "syscall":
            name = self.trace.names.get(sort, {}).get(number) or f"system call {number}"
        else:
            name = interrupt_name(self.trace, kind, number) or sort
        return _Slice(sort, _label("sched" if sort == "task" else sort.partition(".")[0], name))

    def put(self, phase: str, at: float, track: int, rest: str) -> None:
        self.lines.append(_line(phase, at, track, rest))

    def begin(self, at: float, track: int, what: _Slice, arguments: str = "") -> None:
        self.stacks[track].append(_Open(what, at, arguments, []))

    def end(self, at: float, track: int, more: str = "") -> None:
        """Write it as a complete event: DevTools pairs begins and ends across all tracks."""
        stack = self.stacks[track]
        what, start, arguments, held = stack.pop()
        length = round(at - start, 3)
        # A reader adds the two in floating point, and drops a slice that then overlaps another.
        if start + length != at:
            length = at - start
        rest = f'"dur":{length},{what.label}'
        if arguments or more:
            rest += f',"args":{{{arguments}{"," if arguments and more else ""}{more}}}'
        is_held = stack and stack[-1].start == start and len(stack[-1].held) < _MOST_HELD
        (stack[-1].held if is_held else self.lines).extend((_line("X", start, track, rest), *held))

    def cut(self, at: float, track: int, depth: int = 0) -> None:
        """End the slices from this depth on, though no event says that they are over."""
        while len(self.stacks[track]) > depth:
            self.end(at, track, '"cut":true')

    def ground(self, at: float, cpu: int) -> None:
        """See that a task's slice is open: an arrow cannot start outside a slice."""
        if not self.stacks[cpu]:
            self.begin(at, cpu, self.slice("task", UNKNOWN_TASK))

    def arrow(self, label: str, since: float, source: int, cpu: int) -> None:
        """Point at the slice just begun. Both ends are written here, so that none dangles."""
        self.arrows += 1
        rest, target = f'{label},"id":{self.arrows}', self.stacks[cpu][-1]
        self.put("s", since, source, rest)
        target.held.append(_line("f", target.start, cpu, f'{rest},"bp":"e"'))

    def instant(self, label: str, at: float, cpu: int, argument: int) -> None:
        self.stacks.setdefault(cpu, [])
        self.put("i", at, cpu, f'{label},"s":"t","args":{{"argument":{argument}}}')

    def switch(self, state: str, at: float, cpu: int, task: int) -> None:
        stack, leaving = self.stacks[cpu], self.running.get(cpu)
        if leaving is not None:
            # It was woken before it slept, and that is not what will bring it back.
            self.wakers.pop(leaving, None)
            if leaving and len(stack) > 1 and stack[1].what.sort == "syscall":
                _remember(self.calls, leaving, stack[1].what)
        self.cut(at, cpu, 1)
        if stack:
            self.end(at, cpu, f'"then":"{state}"')
        self.running[cpu] = task
        self.begin(at, cpu, self.slice("task", task), f'"task":{task}')
        if waker := self.wakers.pop(task, None):
            self.arrow(_WAKE_UP, *waker, cpu)
        if call := self.calls.pop(task, None):
            self.begin(at, cpu, call, '"resumed":true')

    def wake(self, instant: _Handler, at: float, cpu: int, task: int) -> None:
        self.ground(at, cpu)
        instant(at, cpu, task)
        _remember(self.wakers, task, (at, cpu))

    def send(self, instant: _Handler, at: float, cpu: int, target: int) -> None:
        self.ground(at, cpu)
        instant(at, cpu, target)
        if target < self.trace.cpus:
            self.senders[target][cpu] = at

    def interrupt(self, kind: int, stem: str, at: float, cpu: int, argument: int) -> None:
        self.ground(at, cpu)
        # None interrupts its own sort, so the exit from that one is missing.
        self.cut(at, cpu, self.depth(cpu, stem) or len(self.stacks[cpu]))
        self.begin(at, cpu, self.slice(stem, argument, kind))
        senders = self.senders[cpu]
        # What a CPU sends to itself arrives as irq_work.
        for sender in list(senders) if stem.startswith("ipi.") or stem == "irq.WORK" else ():
            if (sender == cpu) == (stem == "irq.WORK"):
                self.arrow(_IPI, senders.pop(sender), sender, cpu)

    def call(self, at: float, cpu: int, number: int) -> None:
        self.ground(at, cpu)
        self.cut(at, cpu, 1)
        self.begin(at, cpu, self.slice("syscall", number))

    def depth(self, cpu: int, sort: str) -> int:
        """Return how deep such a slice is open. 0 is the task's place, and so means nowhere."""
        for depth, one in enumerate(self.stacks[cpu]):
            if one.what.sort == sort:
                return depth
        return 0

    def leave(self, sort: str, instant: _Handler, at: float, cpu: int, argument: int) -> None:
        if not (depth := self.depth(cpu, sort)):
            instant(at, cpu, argument)
            return
        self.cut(at, cpu, depth + 1)
        signed = argument - (argument >> 31 << 32)
        self.end(at, cpu, f'"result":{signed}' if sort == "syscall" else "")

    def start_sample(self, at: float, cpu: int, number: int) -> None:
        self.cut(at, _SAMPLES)
        self.sample = number
        one = _Slice("sample", '"cat":"sample","name":"sample"')
        self.begin(at, _SAMPLES, one, f'"number":{number},"cpu":{cpu}')

    def stop_sample(self, instant: _Handler, at: float, cpu: int, number: int) -> None:
        if self.stacks[_SAMPLES] and number == self.sample:
            self.end(at, _SAMPLES)
        else:
            instant(at, cpu, number)

    def forget(self, at: float) -> None:
        """The CPUs share the kernel's buffer, so any of them may have switched unseen."""
        for track in self.stacks:
            if track < MOST_CPUS:
                self.cut(at, track)
        for known in (self.running, self.calls, self.wakers, self.senders):
            known.clear()

    def lose(self, at: float, cpu: int, count: int) -> None:
        self.forget(at)
        label = _label("lost", "events lost")
        if not self.gaps:
            self.begin(at, _LOST, _Slice("lost", label))
        self.gaps += 1
        self.put("i", at, _LOST, f'{label},"s":"g","args":{{"count":{count}}}')

    def resume(self, at: float, cpu: int, argument: int) -> None:
        self.forget(at)
        if self.gaps == 1:
            self.end(at, _LOST)
        self.gaps = max(self.gaps - 1, 0)

    def describe(self, track: int, name: str, arguments: dict[str, str | int]) -> None:
        self.put("M", 0, track, f'"name":"{name}","args":{json.dumps(arguments)}')

    def finish(self, at: float) -> None:
        for track in sorted(self.stacks):
            self.cut(at, track)
            self.describe(track, "thread_name", {"name": _TRACK_NAMES.get(track, f"CPU {track}")})
            place = track if track < MOST_CPUS else _SAMPLES - track - 1
            self.describe(track, "thread_sort_index", {"sort_index": place})

    def taken(self) -> bytes:
        text, self.lines = "".join(self.lines), []
        return text.encode()


def notes(trace: Trace) -> list[str]:
    return [printable(note) for note in [COUNTED] * (trace.unit != "ns") + trace.remarks()]


def export(trace: Trace, instructions_as_time: bool = False) -> Iterator[bytes]:
    """Return the document's pieces. A refusal comes before the first is asked for."""
    if trace.unit != "ns" and not instructions_as_time:
        raise InputError(
            f"{trace.path} counts instructions, and trace-event holds only times. "
            "Add --instructions-as-time to have each shown as a microsecond."
        )
    return _pieces(trace)


def _pieces(trace: Trace) -> Iterator[bytes]:
    timed, title = trace.unit == "ns", printable(trace.title or trace.path.name)
    about = {
        "title": title,
        "axis": "microseconds" if timed else "instructions",
        "events": trace.count,
        "lost": trace.lost,
        "whole": trace.whole,
        "notes": notes(trace),
    }
    # Viewers hide otherData, but they show a process's name above its tracks.
    heading = title if timed else f"AXIS IS INSTRUCTIONS, NOT TIME (1 us = 1 instruction): {title}"
    process = {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": heading}}
    yield (
        f'{{"displayTimeUnit":"ns","otherData":{json.dumps(about)},'
        f'"traceEvents":[\n{json.dumps(process)}'
    ).encode()
    writer, at = _Writer(trace), 0.0
    ticks = trace.ticks_per_unit * (1000 if timed else 1)
    for batch in trace.batches():
        for first in range(0, len(batch.time), _AT_ONCE):
            for time, cpu, kind, argument, _ in batch.where(slice(first, first + _AT_ONCE)).rows():
                at = round((time - trace.start) / ticks, 3)
                writer.handler(kind)(at, cpu, argument)
            yield writer.taken()
    writer.finish(at)
    yield writer.taken() + b"\n]}\n"
