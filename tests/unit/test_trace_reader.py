"""The trace reader and the summary, on traces whose truth is known."""

import os
import random
import struct
from collections import Counter

import pytest

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.trace import reader, samples, summary_text
from support import fuzz_trace_reader
from support.made_traces import END, KINDS, START, chunk, facts, head, made

seeded = pytest.mark.parametrize("seed", range(8))


@pytest.fixture
def read(tmp_path):
    def reading(data):
        (tmp_path / "trace.kdt").write_bytes(data)
        return reader.read(tmp_path / "trace.kdt")

    return reading


def rows_of(trace):
    return [row for batch in trace.batches() for row in batch.rows()]


def scattered(chance, count):
    """Return a file of overlapping chunks, its events in order, and the byte where each ends."""
    names = ["sched.SWITCH", "sched.PREEMPT", "app.STEP", "fault.USER"] * 5
    names += ["trace.LOST", "trace.RESUMED"]
    lanes, running, rows = {}, {}, []
    for time in sorted(chance.sample(range(10**6), count)):
        cpu, name, value = chance.randrange(3), chance.choice(names), chance.randrange(40)
        rows.append((time, cpu, KINDS[name], value, running.get(cpu, reader.UNKNOWN_TASK)))
        lanes.setdefault((cpu, chance.randrange(1 + count // 20)), []).append((time, name, value))
        if name.startswith("sched."):
            running[cpu] = value
        elif name.startswith("trace."):
            running.clear()
    parts = [(c, own[at : at + 7]) for (c, _), own in lanes.items() for at in range(0, len(own), 7)]
    chance.shuffle(parts)
    data, ends = head(), {}
    for cpu, own in parts:
        ends |= {row[0]: len(data) + 32 + 16 * place for place, row in enumerate(own)}
        data += chunk(cpu, own) + facts(names={"task": {cpu + 1: "late"}}) * (chance.random() < 0.3)
    return data + END, rows, ends


@seeded
def test_batches_hold_each_event_once_in_order_with_its_task(read, monkeypatch, seed):
    monkeypatch.setattr(reader, "_BATCH", 1 + seed * 9)
    monkeypatch.setattr(reader, "_PIECE", 1 + seed)
    data, rows, _ = scattered(random.Random(seed), 600)
    trace = read(data)
    assert rows_of(trace) == rows
    sizes = [len(batch.time) for batch in trace.batches()]
    assert len(sizes) > 1 and all(sizes)
    assert (trace.count, trace.start, trace.end) == (600, rows[0][0], rows[-1][0])
    assert trace.lost == sum(row[3] for row in rows if row[2] == KINDS["trace.LOST"]) > 0


def test_a_trace_cut_at_any_byte_opens_up_to_its_last_whole_event(read):
    data, rows, ends = scattered(random.Random(0), 25)
    path = read(data).path
    for size in range(len(data), -1, -1):
        os.truncate(path, size)
        trace = reader.read(path)
        assert [row[:4] for row in rows_of(trace)] == [r[:4] for r in rows if ends[r[0]] <= size]
        assert trace.whole == (size == len(data)) and not trace.damage
        assert any("cut short" in remark for remark in trace.remarks()) != trace.whole


@seeded
def test_following_a_growing_file_ends_as_one_read_does(read, seed):
    chance = random.Random(seed)
    data, rows, _ = scattered(chance, 200)
    grown = read(b"")
    with grown.path.open("ab", buffering=0) as file:
        while file.tell() < len(data):
            file.write(data[file.tell() :][: chance.randrange(1, 60)])
            grown.refresh()
    once = read(data)
    assert rows_of(grown) == rows
    public = [name for name in vars(once) if not name.startswith("_")]
    assert [getattr(grown, name) for name in public] == [getattr(once, name) for name in public]


def test_what_cannot_be_read_is_refused_by_name(read, tmp_path):
    with pytest.raises(InputError, match=r"trace\.kdt has format 2, .* up to 1\. Upgrade"):
        read(reader.MAGIC + struct.pack("<I", 2))
    with pytest.raises(InputError, match="is no trace"):
        read(b"{}")
    with pytest.raises(InputError, match="is no file"):
        reader.read(tmp_path)
    trace = read(made("1 0 app.STEP"))
    trace.path.write_bytes(START)
    for use in (trace.refresh, lambda: rows_of(trace)):
        with pytest.raises(InputError, match="shrank"):
            use()
    trace.path.unlink()
    with pytest.raises(InputError, match="cannot read"):
        rows_of(trace)


@pytest.mark.parametrize("damage", [b"\xff" * 16, facts(unit="furlongs")])
def test_damage_is_placed_and_what_precedes_it_is_kept(read, damage):
    sound = made("1 0 app.STEP", end=b"")
    trace = read(sound + damage + chunk(0, [(2, "app.STEP", 0)]))
    assert trace.count == 1 and f"At byte {len(sound):,}" in trace.remarks()[0]


class Played:
    """Plays task 10 on two CPUs, and keeps account of what it waited for."""

    def __init__(self, chance):
        self.chance, self.time, self.cpu = chance, 0, 0
        self.story, self.truth = ["0 0 sched.SWITCH 10", "0 1 sched.SWITCH 30"], Counter()

    def then(self, spent, event, argument=0, away=False):
        ticks = self.chance.randrange(1, 1000)
        self.time += ticks
        self.truth[spent] += ticks
        self.story.append(f"{self.time} {self.cpu ^ away} {event} {argument}")

    def nested(self, outer=None):
        self.then(outer, "irq.SOFT_ENTER", 1)
        self.then("softirq (TIMER)", "irq.DEVICE_ENTER", 5)
        self.then("interrupt 5 (disk)", "ipi.CALL_ENTER", away=True)
        self.then("interrupt 5 (disk)", "ipi.CALL_EXIT", away=True)
        self.then("interrupt 5 (disk)", "irq.DEVICE_EXIT", 5)
        self.then("softirq (TIMER)", "irq.SOFT_EXIT", 1)

    def come_back(self, spent, moves):
        self.then(spent, "sched.PREEMPT", 10, away=moves)
        self.cpu ^= moves
        self.then(None, "sched.PREEMPT", 30, away=True)

    def preempted(self):
        self.then(None, "sched.PREEMPT", 20)
        self.nested("hog (20)")
        self.come_back("hog (20)", self.chance.random() < 0.5)

    def sleeps(self):
        by_timer, moves = self.chance.random() < 0.5, self.chance.random() < 0.5
        asleep = f"asleep until woken by {'timer interrupt' if by_timer else 'partner (30)'}"
        waiting = "waking up on another CPU" if moves else "hog (20)"
        self.then(None, "sched.SWITCH", 20)
        self.then(asleep, "irq.TIMER_ENTER" if by_timer else "app.STEP", away=True)
        self.then(asleep, "sched.WAKE", 10, away=True)
        self.then(waiting, "irq.TIMER_EXIT" if by_timer else "app.STEP", away=True)
        self.come_back(waiting, moves)


@seeded
def test_causes_add_up(read, monkeypatch, seed):
    monkeypatch.setattr(reader, "_BATCH", 1 + seed * 30)
    play, truths = Played(random.Random(seed)), {}
    for number in range(20):
        play.then(None, "harness.SAMPLE_START", number)
        play.truth = truths[number] = Counter()
        for act in play.chance.choices([play.nested, play.preempted, play.sleeps], k=number % 5):
            act()
        play.then(None, "harness.SAMPLE_STOP", number)
        play.truth = Counter()
    found = {}
    for sample in samples.summarise(read(made(";".join(play.story))), top=20).slowest:
        causes = {cause.name: cause.duration for cause in sample.causes}
        found[sample.number] = causes | {None: sample.duration - sum(causes.values())}
    assert found == truths


HOGGED = """100 0 harness.SAMPLE_START; 110 0 sched.PREEMPT 20; 190 0 sched.PREEMPT 10
    200 0 harness.SAMPLE_STOP"""


@pytest.mark.parametrize(
    "gap, incomplete",
    [
        ("120 1 trace.LOST 4; 130 1 trace.RESUMED", True),
        ("50 1 trace.LOST 4; 300 1 trace.RESUMED", True),
        ("50 1 trace.LOST 4", True),
        # The switch to the sample's task may be among the lost.
        ("50 1 trace.LOST 4; 60 1 trace.RESUMED", True),
        ("50 1 trace.LOST 4; 60 1 trace.RESUMED; 70 0 sched.SWITCH 10", False),
        ("210 1 trace.LOST 4; 220 1 trace.RESUMED", False),
    ],
)
def test_no_cause_is_named_across_a_gap(read, gap, incomplete):
    summary = samples.summarise(read(made(f"0 0 sched.SWITCH 10; {HOGGED}; {gap}")))
    (sample,) = summary.slowest
    assert sample.incomplete == incomplete
    assert [(c.name, c.duration) for c in sample.causes] == [("hog (20)", 80)] * (not incomplete)
    assert ("unknown: events were lost" in "".join(summary_text.lines(summary))) == incomplete


def test_a_sample_whose_kernel_events_were_cut_off_is_not_called_uninterrupted(read):
    later = "300 0 fault.USER; 400 0 harness.SAMPLE_START 1; 900 0 harness.SAMPLE_STOP 1"
    summary = samples.summarise(read(made(f"0 0 sched.SWITCH 10; {HOGGED}; {later}", end=b"")))
    assert [(one.number, one.incomplete) for one in summary.slowest] == [(1, True), (0, False)]


def test_uninterrupted_is_said_only_where_switches_and_interrupts_were_recorded(read):
    story = "0 0 irq.TIMER_EXIT; 1 0 harness.SAMPLE_START; 9 0 harness.SAMPLE_STOP"
    for more, said in (("", "8 ns with no recorded event"), ("0 0 sched.SWITCH 10", "uninterr")):
        assert said in "".join(summary_text.lines(samples.summarise(read(made(f"{more};{story}")))))


def test_what_is_interrupted_counts_once(read):
    turn = "sched.PREEMPT 20", "irq.SOFT_ENTER 1", "irq.TIMER_ENTER", "irq.TIMER_EXIT"
    turn += "irq.SOFT_EXIT 1", "sched.PREEMPT 10"
    story = "sched.SWITCH 10", "harness.SAMPLE_START", *turn * 3, "harness.SAMPLE_STOP"
    trace = read(made(";".join(f"{time} 0 {event}" for time, event in enumerate(story))))
    assert [cause.times for cause in samples.summarise(trace).slowest[0].causes] == [3, 3, 3]


def test_a_number_may_be_used_again_and_a_lone_mark_is_no_sample(read):
    marks = "START 0", "STOP 0", "START 1", "STOP 2", "START 0", "STOP 0"
    story = ";".join(f"{at * at} 0 harness.SAMPLE_{mark}" for at, mark in enumerate(marks))
    found = samples.summarise(read(made(story))).slowest
    assert [(one.start, one.duration) for one in found] == [(16, 9), (0, 1)]


def test_the_usual_wait_for_a_child_is_no_cause_though_each_child_is_new(read):
    story = ["0 0 sched.SWITCH 10"]
    for number in range(9):
        at, hogged = 10000 * (number + 1), 1000 * (number == 4)
        story += f"{at} 0 harness.SAMPLE_START {number}", f"{at + 1} 0 sched.PREEMPT {100 + number}"
        story += f"{at + 91} 0 sched.SWITCH 20", f"{at + 91 + hogged} 0 sched.PREEMPT 10"
        story += [f"{at + 100 + hogged} 0 harness.SAMPLE_STOP {number}"]
    summary = samples.summarise(read(made(";".join(story))))
    assert [(cause.name, cause.duration) for cause in summary.causes] == [("hog (20)", 1000)]
    assert (summary.slow, summary.excess) == (1, 1000)


def test_the_causes_of_slow_samples_never_exceed_their_delay(read):
    story = ["0 0 sched.SWITCH 10"]
    for number, (leaves, spent) in enumerate([("SWITCH", 100), ("PREEMPT", 500), ("SWITCH", 100)]):
        at = 1000 * (number + 1)
        story += f"{at} 0 harness.SAMPLE_START {number}", f"{at + 1} 0 sched.{leaves} 20"
        story += [f"{at + 1 + spent} 0 sched.PREEMPT 10"]
        story += [f"{at + 2 + spent} 0 harness.SAMPLE_STOP {number}"]
    summary = samples.summarise(read(made(";".join(story))))
    assert [(cause.name, cause.duration) for cause in summary.causes] == [("hog (20)", 400)]
    assert summary.excess == 400


@seeded
def test_events_in_any_order_are_summarised_and_exported(tmp_path, seed):
    script = bytes([seed % 4]) + random.Random(seed).randbytes(6000)
    fuzz_trace_reader.try_one(tmp_path / "trace.kdt", script)
    assert reader.read(tmp_path / "trace.kdt").count == 2000
