"""Trace files made to order, and what must hold of the export of any."""

import json
import math
import re
import struct
from collections import defaultdict

from kerndrift_analysis.trace import reader
from support.tool import ROOT

START = reader.MAGIC + struct.pack("<I", reader.FORMAT)
END = struct.pack("<IIQ", reader.END, 0, 0)
_DECLARED = (ROOT / "src/trace/kerndrift.events").read_text()
KINDS = {
    f"{subsystem}.{event}": number | place << 16
    for number, (subsystem, body) in enumerate(
        re.findall(r"(?s)subsystem (\w+) {(.*?)}", _DECLARED)
    )
    for place, event in enumerate(re.findall(r"event ([A-Z_]+) ", body))
} | {"app.STEP": 100}
NAMES = {
    "task": {10: "bench", 20: "hog", 30: "partner"},
    "irq": {5: "disk"},
    "softirq": {1: "TIMER"},
    "syscall": {0: "read"},
}


def facts(**told):
    text = json.dumps(told).encode()
    text += b" " * (-len(text) % 16)
    return struct.pack("<IIQ", reader.FACTS, 0, len(text)) + text


def head(**told):
    events = [{"subsystem": k & 0xFFFF, "event": k >> 16, "name": n} for n, k in KINDS.items()]
    usual = {"events": events, "unit": "ns", "ticks_per_unit": 1, "names": NAMES}
    return START + facts(**usual | told)


def chunk(cpu, rows):
    """Rows are of time, the event's name and argument."""
    body = b"".join(struct.pack("<QII", time, KINDS[name], value) for time, name, value in rows)
    return struct.pack("<IIQ", reader.EVENTS, cpu, len(body)) + body


def parsed(story):
    """A story is `TIME CPU EVENT [ARGUMENT]`, with semicolons or lines between."""
    rows = ([*line.split(), "0"] for line in re.split("[;\n]", story) if line.strip())
    return [(int(row[0]), int(row[1]), row[2], int(row[3])) for row in rows]


def made(story, end=END, **told):
    chunks = (chunk(cpu, [(time, name, value)]) for time, cpu, name, value in parsed(story))
    return head(**told) + b"".join(chunks) + end


def slices_of(document):
    """Return track, depth, name, start and end of each slice, having checked that they nest."""
    stacks, found, arrows = defaultdict(list), [], defaultdict(list)
    events = document["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    timed = (e for e in events if e["ph"] != "M")
    for event in sorted(timed, key=lambda e: (e["ts"], -e.get("dur", 0))):
        track, start = tracks[event["tid"]], event["ts"]
        if event["ph"] in "sf":
            arrows[event["id"]].append(event)
        elif event["ph"] == "X":
            stack, end = stacks[track], start + event["dur"]
            while stack and stack[-1] <= start + math.ulp(start):
                stack.pop()
            assert start <= end and (not stack or end <= stack[-1] + 2 * math.ulp(end))
            found.append((track, len(stack), event["name"], start, end))
            stack.append(end)
    for start, finish in arrows.values():
        assert (start["ph"], finish["ph"]) == ("s", "f")
    return sorted(found)
