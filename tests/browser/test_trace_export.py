"""The Trace Event export, as scripts and the performance panel of Chromium's DevTools read it."""

import json
import tracemalloc
from collections import Counter

import pytest

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.trace import reader, trace_event
from support.browser import chromium
from support.made_traces import END, chunk, head, made, slices_of

# A read sleeps on CPU 0, is woken by the disk's interrupt there, and returns on CPU 1.
STORY = """0 0 sched.SWITCH 10; 0 1 sched.SWITCH 0; 1 0 harness.SAMPLE_START 7; 2 0 syscall.ENTER
    3 0 sched.SWITCH 20; 4 0 irq.SOFT_ENTER 1; 5 0 irq.DEVICE_ENTER 5; 6 0 sched.WAKE 10
    7 0 ipi.SEND 1; 8 0 irq.DEVICE_EXIT 5; 9 0 irq.SOFT_EXIT 1; 10 1 ipi.RESCHEDULE_ENTER
    11 1 ipi.RESCHEDULE_EXIT; 12 1 sched.PREEMPT 10; 13 1 fault.USER 3
    14 1 syscall.EXIT 4294967294; 15 1 harness.SAMPLE_STOP 7; 16 1 app.STEP 42
    17 1 sched.WAKE 30; 18 0 trace.LOST 9; 19 0 trace.RESUMED; 20 0 sched.SWITCH 30
    21 0 syscall.EXIT"""
SLICES = [
    ("CPU 0", 0, "bench (10)", 0, 3),
    ("CPU 0", 0, "hog (20)", 3, 18),
    ("CPU 0", 0, "partner (30)", 20, 21),
    ("CPU 0", 1, "read", 2, 3),
    ("CPU 0", 1, "softirq (TIMER)", 4, 9),
    ("CPU 0", 2, "interrupt 5 (disk)", 5, 8),
    ("CPU 1", 0, "bench (10)", 12, 18),
    ("CPU 1", 0, "idle", 0, 12),
    ("CPU 1", 1, "IPI to reschedule", 10, 11),
    ("CPU 1", 1, "read", 12, 14),
    ("Lost events", 0, "events lost", 18, 19),
    ("Samples", 0, "sample", 1, 15),
]
FORMAT = "--format", "trace-event"
MARKUP = '</script><img src=x onerror=alert(1)>"\\é'
IMPORT = """async text => {
    const Trace = await import("./models/trace/trace.js");
    const model = Trace.TraceModel.Model.createWithAllHandlers();
    await model.parse(JSON.parse(text).traceEvents);
    const data = model.parsedTrace().data ?? model.parsedTrace();
    // What overlaps another slice is left out of the tree.
    const drawn = Trace.Handlers.Threads.threadsInTrace(data).flatMap(thread => thread.entries
        .filter(event => event.ph === "X" && thread.entryToNode.has(event))
        .map(e => [thread.name, thread.entryToNode.get(e).depth, e.name, e.ts, e.ts + e.dur]));
    return JSON.stringify({
        warnings: [...data.Warnings.perWarning.keys()],
        process: data.Meta.processNames.get(1).args.name,
        slices: drawn,
        flows: data.Flows.flows.map(flow => flow.map(event => [event.name, event.ts])),
    });
}"""


@pytest.fixture(scope="module")
def viewer():
    """The performance panel's importer. Debian's Chromium cannot load chrome://tracing."""
    with chromium() as browser:
        page, said = browser.new_page(), []
        page.goto("devtools://devtools/bundled/trace_app.html")
        page.on(
            "console", lambda line: line.type in ("error", "warning") and said.append(line.text)
        )

        def imported(text):
            said.clear()
            found = json.loads(page.evaluate(IMPORT, text))
            return found | {"warnings": found["warnings"] + said}

        yield imported


def exported(folder, story=STORY, **told):
    (folder / "trace.kdt").write_bytes(made(story, **{"ticks_per_unit": 0.001} | told))
    return b"".join(trace_event.export(reader.read(folder / "trace.kdt"))).decode()


def test_slices_nest_and_the_rest_are_instants(tmp_path):
    document = json.loads(exported(tmp_path))
    assert slices_of(document) == SLICES
    events = document["traceEvents"]
    assert [(e["name"], *e["args"].values()) for e in events if e["ph"] == "i"] == [
        ("sched.WAKE", 10),
        ("ipi.SEND", 1),
        ("fault.USER", 3),
        ("app.STEP", 42),
        ("sched.WAKE", 30),
        ("events lost", 9),
        ("syscall.EXIT", 0),
    ]
    assert [e.get("args") for e in events if e["name"] == "read"] == [
        {"cut": True},
        {"resumed": True, "result": -2},
    ]
    assert (document["otherData"]["lost"], document["otherData"]["axis"]) == (9, "microseconds")


def test_an_arrow_ends_only_where_it_could_have_led(tmp_path):
    story = """0 0 sched.SWITCH 10; 1 1 sched.WAKE 10; 2 0 sched.PREEMPT 20; 3 0 sched.SWITCH 10
        4 0 ipi.SEND 0; 5 1 ipi.SEND 0; 6 0 irq.TIMER_ENTER; 7 0 irq.TIMER_EXIT
        8 0 ipi.CALL_ENTER; 9 0 ipi.CALL_EXIT; 10 0 irq.WORK_ENTER; 11 0 ipi.SEND 1"""
    events = json.loads(exported(tmp_path, story))["traceEvents"]
    assert [e["ts"] for e in events if e["ph"] in "sf"] == [5, 8, 4, 10]


def test_chromium_finds_the_slices_and_arrows(tmp_path, viewer):
    found = viewer(exported(tmp_path))
    assert not found["warnings"]
    assert sorted(map(tuple, found["slices"])) == SLICES
    assert sorted(found["flows"]) == [
        [["ipi.SEND", 7], ["IPI to reschedule", 10]],
        [["sched.WAKE", 6], ["bench (10)", 12]],
    ]
    # So that no warnings means something.
    unpaired = exported(tmp_path).replace('"X"', '"B"', 1).replace('"X"', '"E"', 1)
    assert viewer(unpaired)["warnings"]


def test_chromium_drops_no_slice_that_ends_with_another_at_a_fraction(tmp_path, viewer):
    turns = (f"{at} 0 sched.PREEMPT {at % 3}; {at + 3} 0 syscall.ENTER" for at in range(0, 7000, 7))
    text = exported(tmp_path, ";".join(turns) + "; 7000 0 app.STEP", ticks_per_unit=1)
    found = viewer(text)["slices"]
    assert sorted(map(tuple, found)) == slices_of(json.loads(text))
    assert Counter(depth for _, depth, *_ in found)[0] == 1000


def test_names_stay_text(tmp_path, viewer):
    found = viewer(exported(tmp_path, title=MARKUP, names={"task": {20: MARKUP + "\n\x1b"}}))
    assert found["process"] == MARKUP and not found["warnings"]
    assert rf"{MARKUP}\n\x1b (20)" in [one[2] for one in found["slices"]]


def test_a_real_kernel_s_trace_is_exported_and_is_still_a_run(kerndrift, kernels, viewer):
    where = "--kernel", kernels[-1], "--target", "count", "--samples", 50, "--out", "t"
    summary = kerndrift.json("trace", "context-switch", *where)
    assert "--instructions-as-time" in kerndrift.refusal("export", "t", *FORMAT, "--out", "t.json")
    assert not (kerndrift.folder / "t.json").exists()
    done = kerndrift("export", "t", *FORMAT, "--instructions-as-time")
    assert "instructions, not time" in done.stderr
    assert json.loads(done.stdout)["otherData"]["axis"] == "instructions"
    found = viewer(done.stdout)
    assert not found["warnings"] and found["process"].startswith("AXIS IS INSTRUCTIONS")
    lengths = [end - start for track, _, _, start, end in found["slices"] if track == "Samples"]
    assert len(lengths) == summary["samples"] == 50
    assert max(lengths) == pytest.approx(summary["slowest"][0]["duration"], abs=0.01)
    assert Counter(flow[0][0] for flow in found["flows"])["sched.WAKE"] >= 50
    assert len(found["slices"]) == done.stdout.count('"ph":"X"')
    assert "context-switch" in kerndrift("export", "t", "--format", "csv").stdout
    assert "damage" in kerndrift.refusal("export", "t", "--format", "csv", "--out", "t/trace.kdt")


def test_the_command_takes_a_file_or_a_folder(kerndrift):
    text = exported(kerndrift.folder)
    assert kerndrift("export", "trace.kdt", *FORMAT, "--out", "/dev/stdout").stdout == text
    told = kerndrift.json("export", ".", *FORMAT, "--out", "out/t.json")
    assert (kerndrift.folder / told["file"]).read_text() == text
    assert told["notes"] == ["9 events were lost, because a buffer was full."]
    assert "damage" in kerndrift.refusal("export", ".", *FORMAT, "--out", "trace.kdt")
    assert "holds no trace" in kerndrift.refusal("export", "out", *FORMAT)
    assert "Add --out" in kerndrift.json("export", ".", *FORMAT, status=2)["error"]
    assert "only" in kerndrift.refusal("export", ".", "--format", "go", "--instructions-as-time")


def test_a_failure_half_way_leaves_the_old_file(tmp_path):
    exported(tmp_path)
    trace, out = reader.read(tmp_path / "trace.kdt"), tmp_path / "out.json"
    trace.path.unlink()
    out.write_text("old")
    with pytest.raises(InputError):
        write_atomically(out, trace_event.export(trace))
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "old"


def test_memory_does_not_grow_with_events_or_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH", 1000)
    monkeypatch.setattr(trace_event, "_MOST_REMEMBERED", 100)
    names, peaks = ("sched.SWITCH", "syscall.ENTER", "sched.WAKE", "ipi.SEND"), []
    for count in (4000, 40000):
        spans = (range(at, at + 1000) for at in range(0, count, 1000))
        chunks = (chunk(0, [(at, names[at % 4], at) for at in span]) for span in spans)
        (tmp_path / "trace.kdt").write_bytes(head() + b"".join(chunks) + END)
        pieces = trace_event.export(reader.read(tmp_path / "trace.kdt"))
        tracemalloc.start()
        assert sum(piece.count(b"\n") for piece in pieces) > count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
