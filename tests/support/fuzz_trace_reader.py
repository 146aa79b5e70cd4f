"""Fuzz the trace reader, the summary and the export: only InputError may escape, and none hang.

PYTHONPATH=tests .venv/bin/python -m support.fuzz_trace_reader [SECONDS | FILE_THAT_FAILED]

It installs atheris into build/ the first time, and keeps there what it has learnt.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / "build/fuzz-trace-reader"
STORY = """0 0 sched.SWITCH 10; 1 0 harness.SAMPLE_START; 2 0 syscall.ENTER; 3 0 sched.SWITCH 20
    4 1 sched.WAKE 10; 5 1 ipi.SEND; 6 0 ipi.CALL_ENTER; 7 0 ipi.CALL_EXIT; 8 0 sched.PREEMPT 10
    9 0 syscall.EXIT; 20 0 harness.SAMPLE_STOP; 21 0 trace.LOST 3; 22 0 trace.RESUMED"""


def from_script(script):
    """Return a valid trace with an event for every three bytes, to get beyond the parser."""
    from support.made_traces import END, KINDS, chunk, head

    names, time, lanes = list(KINDS), 0, ([], [], [])
    for which, step, value in zip(script[1::3], script[2::3], script[3::3], strict=False):
        time += (step >> 2) ** 3
        lanes[step % 3].append((time, names[which % len(names)], value % 4 * (1, 10)[value >> 7]))
    chunks = b"".join(chunk(cpu, rows) for cpu, rows in enumerate(lanes))
    return head(unit=("ns", "instructions")[script[0] >> 1 & 1]) + chunks + END * (script[0] & 1)


def try_one(path, data):
    import msgspec

    from kerndrift_analysis.base.errors import InputError
    from kerndrift_analysis.trace import reader, samples, summary_text, trace_event
    from support.made_traces import slices_of

    is_script = data and data[0] < 4
    path.write_bytes(from_script(data) if is_script else data)
    try:
        trace = reader.read(path)
    except InputError:
        assert not is_script
        return
    assert sum(len(batch.time) for batch in trace.batches()) == trace.count
    summary = samples.summarise(trace)
    "".join(summary_text.lines(summary)).encode()
    msgspec.json.encode(summary)
    for sample in summary.slowest:
        rounding = 0.1 * len(sample.causes) + 1e-9 * sample.duration
        assert sum(cause.duration for cause in sample.causes) <= sample.duration + rounding
    slices_of(json.loads(b"".join(trace_event.export(trace, instructions_as_time=True))))


def main(what="600"):
    packages, corpus = HOME / "packages", HOME / "corpus"
    sys.path[:0] = str(ROOT / "analysis"), str(packages)
    if not (packages / "atheris").exists():
        install = "-m", "pip", "install", "--quiet", "--target", packages, "atheris"
        subprocess.run([sys.executable, *install], check=True)
        invalidate_caches()
    import atheris

    with atheris.instrument_imports(include=["kerndrift_analysis"]):
        for name in ("summary_text", "trace_event"):
            import_module(f"kerndrift_analysis.trace.{name}")
    from support.made_traces import KINDS, START, facts, made, parsed

    corpus.mkdir(exist_ok=True)
    offsets = [{"cpu": 1, "ticks": -4, "error": 9, "applied": True}]
    script = [byte for _, _, name, _ in parsed(STORY) for byte in (list(KINDS).index(name), 9, 1)]
    (corpus / "story").write_bytes(made(STORY))
    (corpus / "facts").write_bytes(START + facts(title="t", cpus=2, notes=["n"], offsets=offsets))
    (corpus / "script").write_bytes(bytes([1, *script]))
    work = [f"-max_total_time={what}", str(corpus)] if what.isdigit() else [what]
    options = "-timeout=20", "-max_len=4096", f"-artifact_prefix={HOME}/"
    with tempfile.TemporaryFile() as file:
        # libFuzzer ends the process without unwinding, so the file must have no name to remove.
        path = Path(f"/proc/self/fd/{file.fileno()}")
        atheris.Setup([sys.argv[0], *options, *work], partial(try_one, path))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
