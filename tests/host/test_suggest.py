"""kerndrift suggest, on summaries as strace and perf print them and as people save them."""

import gzip
import json
import shlex
import subprocess
import sys
from collections import Counter

import pytest

from kerndrift.cli.commands.suggest import coverage
from kerndrift.spec import catalog
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.suggest import summaries

STRACE = """\
% time     seconds  usecs/call     calls    errors syscall
------ ----------- ----------- --------- --------- ----------------
 90.00    9.000000     3000000         3         1 wait4
  5.00    0.500000          50     10000        12 read
  2.50    0.250000         250      1000           epoll_pwait
  1.95    0.195000        1950       100           getdents64
  0.50    0.050000          50      1000           pread64
  0.05    0.005000         500        10           brk
------ ----------- ----------- --------- --------- ----------------
100.00   10.000000         825     12113        13 total
"""
STRACE_32_BIT = """\
System call usage summary for 32 bit mode:
% time     seconds  usecs/call     calls    errors syscall
------ ----------- ----------- --------- --------- ----------------
 75.00    0.750000          75     10000           mmap2
 25.00    0.250000          50      5000           read
------ ----------- ----------- --------- --------- ----------------
100.00    1.000000          66     15000           total
"""
PERF = """\

 Summary of events:

 my server (7039), 2206 events, 60.0%

   syscall            calls  errors  total       min       avg       max       stddev
                                     (msec)    (msec)    (msec)    (msec)        (%)
   --------------- --------  ------ -------- --------- --------- ---------     ------
   clock_nanosleep        3      0  3000.000  1000.000  1000.000  1000.000      0.00%
   futex                100      7   500.000     0.007     5.000    91.620     96.15%
\t\t\t\tEAGAIN: 7
   write               1000      0   100.000     0.013     0.100     0.690     11.13%


 worker 1 2 (7040), 2002 events, 40.0%

   syscall            calls  errors  total       min       avg       max       stddev
                                     (msec)    (msec)    (msec)    (msec)        (%)
   --------------- --------  ------ -------- --------- --------- ---------     ------
   write               1000      0   300.000     0.013     0.300     0.690     11.13%
   syscall:999            1      1   100.000   100.000   100.000   100.000      0.00%

"""
PERF_WITHOUT_ERRORS = """\
 dd (21293), 204 events, 99.9%

   syscall            calls    total       min       avg       max      stddev
                               (msec)    (msec)    (msec)    (msec)        (%)
   --------------- -------- --------- --------- --------- ---------     ------
   read                 100   250.000     0.001     2.500     9.000      3.10%
"""
PERF_WITHOUT_TOTALS = """\
   syscall            calls      min       avg       max      stddev
                               (msec)    (msec)    (msec)        (%)
   --------------- -------- --------- --------- ---------     ------
   read                 100     0.001     2.500     9.000      3.10%
"""
PERF_IN_TOTAL = """\
 Summary of events:

 total, 200 events

   syscall            calls  errors  total       min       avg       max       stddev
                                     (msec)    (msec)    (msec)    (msec)        (%)
   --------------- --------  ------ -------- --------- --------- ---------     ------
   read                 100      0   250.000     0.001     2.500     9.000      3.10%
"""
STRACE_4 = """\
% time     seconds  usecs/call     calls    errors syscall
------ ----------- ----------- --------- --------- ----------------
100.00    0.250000        2500       100           read
------ ----------- ----------- --------- --------- ----------------
100.00    0.250000                   100           total
"""
STRACE_REORDERED = """\
syscall             errors     calls  longest     seconds
---------------- --------- --------- -------- -----------
read                             100 0.009000    0.250000
---------------- --------- --------- -------- -----------
total                            100 0.009000    0.250000
"""
WORKLOAD = "import os\nf = os.open('/dev/zero', 0)\nfor _ in range(5000): os.pread(f, 65536, 0)"


@pytest.fixture
def suggest(kerndrift):
    def run(*texts, options=()):
        names = [f"{index}.txt" for index in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            (kerndrift.folder / name).write_text(text)
        return kerndrift.json("suggest", *names, *options)

    return run


def shares(advice):
    return {call["name"]: pytest.approx(call["share"]) for call in advice["calls"]}


def rows(data):
    return [row for table in summaries.parse(data, "it") for row in table.rows]


def test_the_table_names_real_benchmarks_and_each_call_once():
    known = coverage()
    named = {name for group in known.groups for name in (*group.benchmarks, *group.also)}
    assert named <= set(catalog.benchmarks())
    calls = Counter(call for group in known.groups for call in group.calls + group.near)
    assert max(calls.values()) == 1
    assert not known.blocking & (set(calls) | known.may_block)


@pytest.mark.parametrize(
    "flags", [["-c"], ["-c", "-w"], ["-C"], ["-c", "-w", "-U", "name,errors,max-time,calls,time"]]
)
def test_real_strace_of_a_real_program(kerndrift, flags):
    shell = f"printf 'no newline' >&2; {shlex.join([sys.executable, '-Sc', WORKLOAD])}; sleep 0.1"
    traced = subprocess.run(
        ["strace", "-f", *flags, "sh", "-c", shell], capture_output=True, check=True
    )
    done = subprocess.run(
        kerndrift.command("suggest", "-", "--json"),
        input=traced.stderr,
        env=kerndrift.env,
        capture_output=True,
        check=True,
    )
    advice = json.loads(done.stdout)
    (pread,) = (call for call in advice["calls"] if call["name"] == "pread64")
    assert 5000 <= pread["calls"] < 5100 and pread["match"] == "near"
    assert {"wait4", "clock_nanosleep"} <= set(advice["left_out"])
    assert sum(advice["shares"].values()) == pytest.approx(1)
    *words, chosen = advice["command"].split()
    assert words == ["kerndrift", "run", "--bench"]
    assert "small-read" in [benchmark.name for benchmark in catalog.select([chosen])]


def test_shares_are_of_the_time_that_was_not_blocking(suggest):
    advice = suggest(STRACE)
    assert (advice["format"], advice["tool"], advice["ranked_by"]) == (1, "strace", "time")
    assert [call["name"] for call in advice["calls"]][:3] == ["read", "epoll_pwait", "getdents64"]
    assert advice["shares"] == {"exact": 0.505, "near": 0.3, "none": 0.195}
    assert [(g["calls"], g["share"], g["suggested"]) for g in advice["groups"]] == [
        (["read", "pread64"], 0.55, True),
        (["epoll_pwait"], 0.25, True),
        (["brk"], 0.005, False),
    ]
    assert (advice["left_out"], advice["uncovered"]) == (["wait4"], ["getdents64"])
    assert advice["command"] == "kerndrift run --bench small-read,med-read,big-read,epoll,big-epoll"
    assert "brk" in suggest(STRACE, options=["--least", "0.5%"])["benchmarks"]


def test_in_words(kerndrift):
    (kerndrift.folder / "s.txt").write_text(STRACE)
    shown = kerndrift("suggest", "s.txt").stdout
    assert shown.endswith(
        "\n  kerndrift run --bench small-read,med-read,big-read,epoll,big-epoll\n"
    )
    assert "\\" not in shown
    for phrase in (
        "55.0% small-read, med-read, big-read read 50.0%, ~pread64 5.0%",
        "No benchmark covers getdents64 19.5%",
        "sole purpose is to block: wait4",
        "Page faults and context switches do not show",
    ):
        assert phrase in " ".join(shown.split())


def table(**columns):
    """Return strace's table of read and close. An underscore in a heading stands for a dash."""
    rows = [[title.replace("_", "-") for title in columns] + ["syscall"]]
    rows += [["-" * 12] * len(rows[0])]
    rows += [[*row] for row in zip(*columns.values(), ("read", "close"), strict=True)]
    return "".join(" ".join(f"{cell:>12}" for cell in row) + "\n" for row in [*rows, rows[1]])


THREE_TO_ONE, IDLE, CALLS = ("0.300000", "0.100000"), ("0.000000", "0.000000"), (10, 90)


@pytest.mark.parametrize(
    ("columns", "column"),
    [
        ({"wall_total": THREE_TO_ONE, "calls": CALLS}, "wall-total"),
        ({"wall_max": ("0.0001", "0.1"), "wall_total": THREE_TO_ONE}, "wall-total"),
        ({"seconds": IDLE, "wall_avg": (1, 1), "wall_total": THREE_TO_ONE}, "wall-total"),
        ({"wall_total": ("0.1", "0.9"), "seconds": THREE_TO_ONE}, "seconds"),
        ({"wall_avg": (30000, 1111), "calls": CALLS}, "wall-avg"),
        ({"usecs/call": (30000, 1111), "calls": CALLS}, "usecs/call"),
        ({"blocked": THREE_TO_ONE, "calls": CALLS}, "blocked"),
        ({"run_seconds": THREE_TO_ONE, "restarts": (0, 7)}, "run-seconds"),
        ({"total_ms": (300, 100), "calls": CALLS}, "total-ms"),
    ],
)
def test_time_columns_are_read_by_their_headings(suggest, columns, column):
    advice = suggest(table(**columns))
    assert (advice["ranked_by"], advice["column"]) == ("time", column)
    assert advice["wall_time"] == column.startswith("wall")
    first = advice["calls"][0]
    assert (first["name"], first["seconds"]) == ("read", pytest.approx(0.3))
    assert first["share"] == pytest.approx(0.75, abs=1e-4)
    assert any(note.startswith("Ranked by") and column in note for note in advice["notes"])


def test_extremes_and_other_counts_are_no_totals_and_clocks_are_not_mixed(suggest):
    for texts in (
        [table(wall_min=THREE_TO_ONE, longest=THREE_TO_ONE, restarts=(3, 1), calls=CALLS)],
        [table(seconds=THREE_TO_ONE, calls=CALLS), table(wall_total=THREE_TO_ONE, calls=CALLS)],
    ):
        advice = suggest(*texts)
        assert advice["ranked_by"] == "calls" and shares(advice)["close"] == 0.9


def test_tables_and_files_add_up(suggest):
    for advice in (suggest(STRACE + STRACE_32_BIT), suggest(STRACE, STRACE_32_BIT)):
        assert shares(advice)["read"] == 0.375 == shares(advice)["mmap2"]
        assert advice["calls"][0]["calls"] == 15000


def test_perf_threads_add_up_and_waiting_is_pointed_out(suggest):
    advice = suggest(PERF)
    assert shares(advice) == {"futex": 0.5, "write": 0.4, "syscall:999": 0.1}
    assert advice["left_out"] == ["clock_nanosleep"]
    assert "waiting, which may be most of futex" in advice["notes"][0]


def test_reads_of_a_server_may_be_of_sockets(suggest):
    assert "tcp-loopback" in suggest(STRACE.replace("getdents64", "accept4"))["benchmarks"]


def test_without_times_calls_are_counted(suggest):
    advice = suggest(STRACE_4.replace("0.250000", "0.000000").replace("100.00", "  0.00"))
    assert (advice["ranked_by"], shares(advice)) == ("calls", {"read": 1})
    assert "ranked by their number" in advice["notes"][0]


@pytest.mark.parametrize(("call", "said"), [("wait4", "only waited"), ("ioctl", "No benchmark st")])
def test_nothing_to_suggest(kerndrift, suggest, call, said):
    assert suggest(STRACE_4.replace("read", call))["command"] is None
    assert said in kerndrift("suggest", "0.txt").stdout


@pytest.mark.parametrize(
    "text",
    [STRACE.partition("\n  0.05")[0], "LOST 12 events!\n" + PERF, PERF.partition("EAGAIN")[2]],
)
def test_a_partial_summary_says_so(suggest, text):
    assert "cut short or lost events" in suggest(text)["notes"][0]


@pytest.mark.parametrize(
    "text", [STRACE_4, STRACE_REORDERED, PERF_WITHOUT_ERRORS, PERF_WITHOUT_TOTALS, PERF_IN_TOTAL]
)
def test_layouts(text):
    assert [(r.name, r.calls, r.seconds) for r in rows(text.encode())] == [("read", 100, 0.25)]


@pytest.mark.parametrize("text", [STRACE + STRACE_32_BIT, PERF], ids=["strace", "perf"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \n\n\t").encode(),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        lambda text: text.replace(".", ",").encode(),
        lambda text: text.replace("\n", "\x1b[0m\n\x1b[1;32m").encode(),
        lambda text: b"\xff\0 caf\xe9\n1 2 3 syscall\nno newline" + text.encode() + b"$ exit\n",
    ],
)
def test_files_as_people_save_them(text, save):
    assert rows(save(text)) == rows(text.encode())


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b" \n", "is empty"),
        (gzip.compress(STRACE.encode(), mtime=0), "is binary"),
        (b'openat(AT_FDCWD, "/etc/passwd", O_RDONLY) = 3\n', "has no summary"),
        (b"\n" * (summaries.LARGEST + 1), "too large"),
        (STRACE.replace("0.500000", "nan").encode(), "line 4 of it"),
        (STRACE.replace("10000", "10,000").encode(), "line 4 of it"),
        (STRACE.replace("read", "\x1b[2J").encode(), "line 4 of it"),
        (PERF.partition("  91.620")[0].encode(), "line 10 of it"),
        (b"calls syscall\n--- ---\n" + b"1 read\n" * summaries.MOST_LINES, "250,000 lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_summaries(data, said):
    with pytest.raises(InputError, match=said) as caught:
        summaries.parse(data, "it")
    assert str(caught.value).isprintable()


def test_refusals(kerndrift):
    percentages = "% time syscall\n------ -------\n100.00 read\n------ -------\n"
    for name, text in {"s": STRACE, "p": PERF, "u": percentages, "e": table(errors=CALLS)}.items():
        (kerndrift.folder / name).write_text(text)
    assert "cannot read nope: No such file" in kerndrift.refusal("suggest", "nope")
    assert "Is a directory" in kerndrift.refusal("suggest", ".")
    assert "a device" in kerndrift.refusal("suggest", "/dev/zero")
    assert "neither times nor" in kerndrift.refusal("suggest", "e")
    assert "one kind at a time" in kerndrift.refusal("suggest", "s", "p")
    assert "cannot rank the calls in s, u" in kerndrift.refusal("suggest", "s", "u")
    assert "--least" in kerndrift.refusal("suggest", "s", "--least", "101")
    assert shares(kerndrift.json("suggest", "u")) == {"read": 1}
