"""A trace's figures, worked out from its bytes with none of kerndrift's code."""

import json
import re
import struct
from collections import Counter, defaultdict
from typing import NamedTuple

SWITCHES = ("sched.SWITCH", "sched.PREEMPT")
HANDLERS = {
    "irq.TIMER": "timer interrupt",
    "irq.WORK": "irq_work",
    "ipi.CALL": "IPI to call a function",
    "ipi.RESCHEDULE": "IPI to reschedule",
}


class Event(NamedTuple):
    time: int
    cpu: int
    name: str
    argument: int
    task: int


class Stored:
    """A trace file, read as docs/trace/trace.md describes it."""

    def __init__(self, path):
        data, at, rows, kinds = path.read_bytes(), 16, [], {}
        self.names = defaultdict(dict)
        while at < len(data):
            kind, cpu, length = struct.unpack_from("<IIQ", data, at)
            body, at = data[at + 16 : at + 16 + length], at + 16 + length
            if kind == 1:
                rows += [(time, cpu, rest) for time, *rest in struct.iter_unpack("<QHHI", body)]
            elif kind == 2:
                facts = json.loads(body)
                kinds |= {(e["subsystem"], e["event"]): e["name"] for e in facts.get("events", ())}
                for group, own in facts.get("names", {}).items():
                    self.names[group] |= {int(number): name for number, name in own.items()}
        rows.sort(key=lambda row: row[0])
        self.events, running = [], {}
        for time, cpu, (*kind, argument) in rows:
            name = kinds[tuple(kind)]
            self.events.append(Event(time - rows[0][0], cpu, name, argument, running.get(cpu, -1)))
            running = {} if name.startswith("trace.") else running
            running |= {cpu: argument} if name in SWITCHES else {}
        starts, stops = (
            {e.argument: e for e in self.named(f"harness.SAMPLE_{n}")} for n in ("START", "STOP")
        )
        self.samples = {n: (starts[n], stops[n]) for n in starts if n in stops}
        self.lengths = {n: stop.time - start.time for n, (start, stop) in self.samples.items()}
        self.median = sorted(self.lengths.values())[(len(self.lengths) - 1) // 2]

    def named(self, *names):
        return [event for event in self.events if event.name in names]

    def task(self, number):
        return {0: "idle", -1: "unknown"}.get(
            number
        ) or f"{self.names['task'].get(number, 'task')} ({number})"

    def handler(self, entry):
        stem, number = entry.name.removesuffix("_ENTER"), entry.argument
        if stem == "irq.SOFT":
            return f"softirq ({self.names['softirq'][number]})"
        own = self.names["irq"].get(number)
        return HANDLERS.get(stem) or f"interrupt {number}" + f" ({own})" * bool(own)

    def causes(self, number):
        """Return each cause's length and times, for a sample whose task stays on its CPU."""
        start, stop = self.samples[number]
        lengths, turns = Counter(), defaultdict(set)
        holder, switched, slept, entries, last = start.task, None, None, [], start.time
        in_handler = defaultdict(list)
        for event in self.events[self.events.index(start) : self.events.index(stop) + 1]:
            if slept is None and event.time > last and (entries or holder != start.task):
                who = f"task {self.task(holder)}" if holder else "waking up"
                cause, turn = (
                    (self.handler(entries[-1]), entries[-1]) if entries else (who, switched)
                )
                lengths[cause] += event.time - last
                turns[cause].add(turn)
            last, own = event.time, in_handler[event.cpu]
            if re.match(r"(irq|ipi)\..*_ENTER", event.name):
                own.append(event)
            elif re.match(r"(irq|ipi)\..*_EXIT", event.name) and own:
                own.pop()
            elif event.name == "sched.WAKE" and event.argument == start.task and slept is not None:
                waker = self.handler(own[-1]) if own else self.task(event.task)
                cause = f"asleep until woken by {waker}"
                lengths[cause] += event.time - slept
                turns[cause].add(event)
                slept = None
            elif event.name in SWITCHES and event.cpu == start.cpu:
                if slept is not None and event.argument == start.task:
                    lengths["asleep"] += event.time - slept
                    turns["asleep"].add(event)
                    slept = None
                elif holder == start.task and event.name == "sched.SWITCH":
                    slept = event.time
                holder, switched = event.argument, event
            entries = in_handler[start.cpu]
        return {cause: (length, len(turns[cause])) for cause, length in lengths.most_common()}


def arrows(trace):
    """Return the ends of each wake-up and of each IPI, in a trace that lost nothing."""
    woken, sent, found = {}, defaultdict(list), ([], [])
    for event in trace.events:
        if event.name == "sched.WAKE":
            woken[event.argument] = event
        elif event.name in SWITCHES:
            if event.name == "sched.PREEMPT":
                woken.pop(event.task, None)
            found[0].extend([(woken.pop(event.argument), event)] if event.argument in woken else [])
        elif event.name == "ipi.SEND":
            sent[event.argument].append(event)
        elif re.match(r"(ipi\.\w+|irq\.WORK)_ENTER", event.name):
            found[1].extend((send, event) for send in sent.pop(event.cpu, ()))
    return found
