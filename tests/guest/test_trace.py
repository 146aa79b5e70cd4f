"""kerndrift trace, on this machine's kernel and in guests."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kerndrift.targets.boot.process import MemoryFile
from kerndrift.targets.boot.trace_frames import TraceFrames
from kerndrift_analysis.trace import reader
from support.tool import ROOT

SPINNER = """
import ctypes, os, sys
os.sched_setaffinity(0, {int(sys.argv[1])})
ctypes.CDLL(None).prctl(15, b"planted")
print(flush=True)
while True: pass
"""
INITIAL_PID_NAMESPACE = 0xEFFFFFFC
WITHOUT_BPF = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")


def events_of(path):
    trace = reader.read(path)
    return trace, reader.Events(*np.concatenate([np.array(b) for b in trace.batches()], axis=1))


def may_trace_here():
    """Root may; anyone else has the same checks in guests, and here what it says instead."""
    return os.geteuid() == 0 and os.path.exists("/sys/kernel/btf/vmlinux")  # noqa: PTH110


def test_a_process_planted_on_the_benchmarks_cpu_is_named(kerndrift):
    command = [sys.executable, "-c", SPINNER, str(max(os.sched_getaffinity(0)))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as spinner:
        try:
            spinner.stdout.readline()
            found = kerndrift.json("trace", "med-read", "--samples=30000", "--top=40", "--out=out")
        finally:
            spinner.kill()
    assert found["samples"] == 30000 and found["whole"] and found["unit"] == "ns"
    if not may_trace_here():
        assert "kernel's events were not recorded" in found["notes"][0]
        return
    # The other tests compete too, so it need not be the only one.
    tasks = [cause["name"] for cause in found["causes"][:4] if cause["kind"] == "task"]
    (name,) = (task for task in tasks if task.startswith("planted ("))
    # A trace has the kernel's own PIDs, which are not those of a container.
    if Path("/proc/self/ns/pid").stat().st_ino == INITIAL_PID_NAMESPACE:
        assert name == f"planted ({spinner.pid})"
    assert any(one["causes"] and one["causes"][0]["name"] == name for one in found["slowest"])
    assert f"task {name}" in kerndrift("trace", "out").stdout


@pytest.mark.parametrize("which", [0, -1])
def test_in_a_counted_guest_the_competitor_is_the_cause(faulty, kernels, which):
    flags = (f"--kernel={kernels[which]}", "--target=count", "--samples=150", "--out=out")
    found = faulty.json("trace", "test-crowded", *flags)
    cause = found["causes"][0]
    assert found["unit"] == "instructions" and cause["name"].startswith("intruder (")
    assert cause["times"] == found["slow"] > 0 and cause["duration"] > 0.95 * found["excess"]
    for sample in found["slowest"][: found["slow"]]:
        own = sample["duration"] - sum(one["duration"] for one in sample["causes"])
        assert own == pytest.approx(found["median"], rel=0.1)
    text = faulty("trace", "out/trace.kdt").stdout
    assert "instructions" in text and " ms" not in text and "µs" not in text


def test_the_kernels_events_are_on_the_samples_clock(kerndrift, kernels):
    flags = (f"--kernel={kernels[-1]}", "--target=count", "--samples=300", "--out=out")
    kerndrift("trace", "small-pagefault", *flags)
    trace, events = events_of(kerndrift.folder / "out/trace.kdt")
    starts, stops, faults = (
        events.time[np.isin(events.kind, trace.kinds(name))]
        for name in ("harness.SAMPLE_START", "harness.SAMPLE_STOP", "fault.USER")
    )
    assert set(np.searchsorted(faults, stops) - np.searchsorted(faults, starts)) == {1}
    calls = events.argument[np.isin(events.kind, trace.kinds("syscall.ENTER"))]
    assert [trace.names["syscall"][number] for number in calls].count("munmap") >= 300
    (boot,) = kerndrift.boots("out")
    assert list(stops - starts) == boot["benchmarks"][0]["metrics"]["icount"]["raw"]


def test_two_cpus_show_wake_ups_and_ipis(kerndrift, kernels, kvm_boots):
    flags = (f"--kernel={kernels[-1]}", "--target=kvm", "--samples=200", "--out=out")
    found = kerndrift.json("trace", "tlb-shootdown", *flags)
    assert found["counts"]["ipi.SEND"] >= 200 <= found["counts"]["ipi.CALL_ENTER"]
    assert found["counts"]["sched.WAKE"] and found["counts"]["irq.TIMER_ENTER"]
    assert reader.read(kerndrift.folder / "out/trace.kdt").cpus == 2


def test_without_the_privilege_the_rest_is_recorded_and_it_says_so(kerndrift):
    prefix = WITHOUT_BPF if os.geteuid() == 0 else ()
    done = kerndrift("trace", "getpid", "--samples=500", "--json", prefix=prefix)
    found = json.loads(done.stdout)
    assert found["samples"] == 500 and not found["has_kernel"] and not found["causes"]
    assert (
        "kernel's events were not recorded: loading BPF programs is forbidden" in found["notes"][0]
    )


def test_lost_events_are_counted_and_shown(kerndrift):
    flags = ("--samples=3000", "--buffer=64", "--flush-at=0", "--subsystems=none")
    found = kerndrift.json("trace", "getpid", *flags)
    marks = sum(count for name, count in found["counts"].items() if name.startswith("harness."))
    assert marks + found["lost"] == 2 * 3000 + 4
    assert f"{found['lost']:,} events were lost" in found["notes"][-1]


def test_a_benchmark_that_crashes_keeps_its_trace(faulty):
    found = faulty.json("trace", "test-crash", "--out=out", status=3)
    assert "killed by signal 11" in found["failures"][0] and found["counts"]["harness.SETUP"] == 1


def test_an_ordinary_run_loads_and_records_nothing(kerndrift):
    watch = ("strace", "-f", "-o", "calls", "-e", "trace=bpf,memfd_create,clone3")
    bench = [ROOT / "build/kerndrift-bench", "--samples=5", "getpid"]
    subprocess.run([*watch, *bench], cwd=kerndrift.folder, check=True, capture_output=True)
    calls = (kerndrift.folder / "calls").read_text()
    assert "memfd_create" in calls
    assert not [word for word in ("bpf(", "kerndrift-trace", "CLONE_THREAD") if word in calls]


def test_a_traced_run_is_not_mistaken_for_an_ordinary_one(kerndrift):
    kerndrift("trace", "getpid", "--samples=50", "--out=traced")
    kerndrift("run", "--target=local", "--bench=getpid", "--samples=50", "--boots=1", "--out=plain")
    notes = kerndrift.json("compare", "plain", "traced")["notes"]
    assert any("measured while tracing" in note for note in notes)
    assert "holds results already" in kerndrift.refusal("trace", "getpid", "--out=traced")
    shutil.copy(kerndrift.folder / "plain/run.json", kerndrift.folder / "other.kdt")
    assert "is no trace" in kerndrift.refusal("trace", "other.kdt")


def test_a_traces_frames_leave_no_memory_behind():
    received, frame = [], b'{"trace":"eJxLBAAAYgBi"}\r'
    with MemoryFile() as output:
        divider = TraceFrames(output.fd, received.append)
        stream = b'{"start":1}\n' + frame * 40_000 + b'{"end":true}\n'
        for start in range(0, len(stream), 70_001):
            os.write(output.fd, stream[start : start + 70_001])
            divider.take(output.read(start))
            assert os.fstat(output.fd).st_blocks * 512 <= 8192
        assert divider.finish(b"") == b'{"start":1}\n{"end":true}\n'
    assert b"".join(received) == b"a" * 40_000


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["getpit"], "Did you mean 'getpid'?"),
        (["core"], "is several benchmarks"),
        (["getpid", "--subsystems=shed"], "Did you mean 'sched'?"),
        (["getpid", "--buffer=1000"], "a power of two"),
        (["getpid", "--target=count"], "Name one with --kernel"),
        (["getpid", "--kernel=debian:all"], "is several kernels"),
        (["none.kdt"], "cannot read none.kdt"),
        (["tcp://127.0.0.1"], "bad address"),
    ],
)
def test_bad_input_is_refused(kerndrift, arguments, said):
    assert said in kerndrift.refusal("trace", *arguments)
