"""Measure the Trace Event export, for docs/guide/exchange.md. Run it on an idle machine.

.venv/bin/python scripts/export_figures.py TRACE_FILE

A real trace is repeated to one and to ten million events, which takes over a gigabyte in the
temporary folder. It fails if the second needs half as much memory again as the first.
"""

import struct
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from kerndrift_analysis.trace import reader
from measuring import kerndrift

SIZES = 10**6, 10**7
CHUNK = 1024


def _chunk(kind: int, cpu: int, body: bytes) -> bytes:
    body += b" " * (-len(body) % 16)
    return struct.pack("<IIQ", kind, cpu, len(body)) + body


def stretch(trace: reader.Trace, path: Path, count: int) -> None:
    facts = {
        "events": list(trace.definitions.values()),
        "names": trace.names,
        "unit": trace.unit,
        "ticks_per_unit": trace.ticks_per_unit,
    }
    with path.open("wb") as file:
        file.write(reader.MAGIC + struct.pack("<I", reader.FORMAT))
        file.write(_chunk(reader.FACTS, 0, msgspec.json.encode(facts)))
        for turn in range(-(-count // trace.count)):
            for batch in trace.batches():
                events = batch.where(slice(count))
                count -= len(events.time)
                records = np.empty(len(events.time), reader.RECORD)
                records["time"] = events.time + turn * (trace.end - trace.start + 1)
                records["kind"], records["argument"] = events.kind, events.argument
                for cpu in np.unique(events.cpu):
                    own = records[events.cpu == cpu]
                    for at in range(0, len(own), CHUNK):
                        file.write(_chunk(reader.EVENTS, cpu, own[at : at + CHUNK].tobytes()))
        file.write(_chunk(reader.END, 0, b""))


def main(source: str) -> None:
    trace, peaks = reader.read(Path(source)), []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "trace.kdt"), Path(folder, "trace.json")
            stretch(trace, path, count)
            flags = "--format=trace-event", "--instructions-as-time"
            done = kerndrift("export", path, "--out", out, *flags)
            size = out.stat().st_size >> 20
            print(f"{reader.read(path).count:,} events: {done.cost}, file {size:,} MiB")
            peaks.append(done.usage.ru_maxrss)
    if peaks[1] > 1.5 * peaks[0]:
        sys.exit("Memory grows with the trace.")


if __name__ == "__main__":
    main(*sys.argv[1:])
