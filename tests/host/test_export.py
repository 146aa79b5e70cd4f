"""Runs into other programs' formats, read back by those programs where they can be had."""

import csv
import io
import json
import os
import re
import statistics
import subprocess
from xml.etree import ElementTree

import kcidb_io
import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kerndrift_analysis import exports
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.spreadsheets import as_typed
from kerndrift_analysis.base.text import printable
from kerndrift_analysis.formats import records
from kerndrift_analysis.formats.runs import Run
from kerndrift_analysis.imports.lebench import conversion, reading
from support import made_runs
from support.made_runs import metric
from support.tool import ROOT

# It reports medians, and is old enough for Debian 12's Go.
BENCHSTAT = "v0.0.0-20230113213139-801c7ef9e5c5"
JITTER = (1, 1.004, 0.997, 1.002, 0.999, 1.006)
TIMED = {
    "old": {"getpid": 100, "pipe": 900, "nginx": 5000, "brk": 70, "exec": "skipped", "stat": 50},
    "new": {"getpid": 150, "pipe": 600, "nginx": 8000, "brk": 70, "exec": 400, "stat": "failed"},
}
COUNTED = {"old": {"getpid": 100, "big-read": 7000}, "new": {"getpid": 101, "big-read": 7000}}


def result(name, value, seed, counted):
    if value == "failed" and seed:
        value = 50
    if isinstance(value, str):
        return records.Result(name=name, status=value, reason="no # way\nok 9 <&\x01")
    if counted:
        metrics = {"instructions": metric(value, "instructions")}
        metrics["icount"] = metric(value + 9, "instructions")
    else:
        metrics = {"time": metric(value * JITTER[seed], "ns")}
    if name == "nginx":
        rate = metric(1e9 / metrics["time"].value, "requests/s", "higher")
        metrics = {"throughput": rate, "latency": metric(7e6, "ns")} | metrics
    return made_runs.result(name, metrics)


def make(figures, counted=False, boots=6):
    def side(name, row):
        results = [[result(*one, seed, counted) for one in row.items()] for seed in range(boots)]
        return records.Variant(name=name, target="count" if counted else "kvm"), results

    def facts(variant):
        return {"environment": records.Environment(release=variant.name, arch="x86_64")}

    return made_runs.run_of([side(*one) for one in figures.items()], counted, facts)


def store(run, folder):
    (folder / "boots").mkdir(parents=True)
    (folder / "run.json").write_bytes(msgspec.json.encode(run.lock))
    for number, boot in enumerate(run.boots):
        (folder / f"boots/{number}.boot.json").write_bytes(msgspec.json.encode(boot))


def text(name, run, **options):
    return exports.export(name, exports.Source(run, **options)).text


def median(value):
    return statistics.median(value * jitter for jitter in JITTER)


def junit(run, **options):
    return {
        (case.get("classname"), case.get("name")): case[0].tag.replace("system-out", "passed")
        for case in ElementTree.fromstring(text("junit", run, **options)).iter("testcase")
    }


@pytest.fixture(scope="module")
def benchstat():
    """Return the real benchstat's medians, by unit, variant and benchmark."""
    folder = ROOT / f"build/benchstat-{BENCHSTAT}"
    if not (folder / "benchstat").exists():
        command = ["go", "install", f"golang.org/x/perf/cmd/benchstat@{BENCHSTAT}"]
        subprocess.run(command, env=os.environ | {"GOBIN": str(folder)}, check=True, timeout=900)

    def medians(document, *flags):
        command = [folder / "benchstat", "-format", "csv", "-col", "variant", *flags, "-"]
        done = subprocess.run(
            command, input=document, capture_output=True, text=True, check=True, timeout=60
        )
        assert not re.search(r"^-:\d+", done.stderr, re.MULTILINE), done.stderr
        rows, found = list(csv.reader(io.StringIO(done.stdout))), {}
        for number, row in enumerate(rows):
            if row[2:3] == ["CI"]:
                unit, variants = row[1], rows[number - 1]
            elif row and row[0].startswith("Linux/"):
                for variant, cell in zip(variants, row, strict=False):
                    if variant and cell:
                        found[unit, variant, row[0].removeprefix("Linux/")] = float(cell)
        return found

    return medians


def test_benchstat_lists_every_timed_benchmark_with_our_medians(benchstat):
    found = benchstat(text("go", make(TIMED)))
    wanted = {
        (variant, name): median(value) / 1e9
        for variant, row in TIMED.items()
        for name, value in row.items()
        if not isinstance(value, str)
    }
    times = {key[1:]: value for key, value in found.items() if key[0] == "sec/op"}
    assert times == pytest.approx(wanted, rel=1e-9, abs=0)
    assert found["requests/s", "new", "nginx"] == pytest.approx(1e9 / median(8000), rel=1e-5)
    assert found["latency-sec/op", "new", "nginx"] == pytest.approx(0.007)
    assert "Unit requests/s better=higher\n" in text("go", make(TIMED))


def test_benchstat_reads_counts_as_counts_under_any_label(benchstat):
    label = "</script><img src=x onerror=alert(1)>\nBenchmarkX 1 1 ns/op"
    assert benchstat(text("go", make({label: {"my job": 100}}, counted=True))) == {
        ("instructions/op", printable(label), "my_job"): 100,
        ("icount-instructions/op", printable(label), "my_job"): 109,
    }


def test_benchstat_takes_no_name_for_a_cpu_count_and_merges_none(benchstat):
    figures = {"job-2": 1, "job-4": 2, "job_2": 3, "a b": 4, "a_b": 5, "a/gomaxprocs=8": 6}
    document = text("go", make({"old": figures}, counted=True))
    found = benchstat(document, "-filter", "/gomaxprocs:/^$/ .unit:instructions/op")
    assert {name: value for (_, _, name), value in found.items()} == {
        **{"job_2_": 1, "job_4": 2, "job_2": 3},
        **{"a_b_": 4, "a_b": 5, "a/gomaxprocs_8": 6},
    }


def test_kcidb_io_validates_the_submission():
    document = json.loads(text("kcidb", make(TIMED), origin="lab"))
    kcidb_io.schema.V5_3.validate_exactly(document)
    tests = document["tests"]
    assert [test["status"] for test in tests] == [
        *("DONE", "DONE", "DONE", "DONE", "SKIP", "DONE"),
        *("FAIL", "PASS", "FAIL", "PASS", "DONE", "ERROR"),
    ]
    assert tests[6]["number"] == {"value": median(150), "unit": "ns"}
    assert {test["build_id"] for test in tests} == {build["id"] for build in document["builds"]}
    other = json.loads(text("kcidb", make(TIMED, boots=5), origin="lab"))["tests"]
    assert len({test["id"] for test in tests + other}) == 24


def test_junit_and_ktap_fail_what_is_slower_and_pass_nothing_undecided():
    new = {name: tag for (variant, name), tag in junit(make(TIMED)).items() if variant == "new"}
    assert new == {
        "getpid": "failure",
        "pipe": "passed",
        "nginx": "failure",
        "brk": "passed",
        "exec": "skipped",
        "stat": "error",
    }
    assert junit(make(TIMED, boots=1))["new", "getpid"] == "skipped"
    lines = re.findall(r"^ *(?:not )?ok \d+ \w+(?: # \w+)?", text("ktap", make(TIMED)), re.M)
    assert lines[6:] == [
        "ok 1 old",
        "  not ok 1 getpid",
        "  ok 2 pipe",
        "  not ok 3 nginx",
        "  ok 4 brk",
        "  ok 5 exec # SKIP",
        "  not ok 6 stat # ERROR",
        "not ok 2 new",
    ]


def test_a_tolerance_and_a_baseline_decide_what_fails():
    run = make(COUNTED, counted=True)
    assert junit(run, tolerated=0.009)["new", "getpid"] == "failure"
    assert junit(run, tolerated=0.01)["new", "getpid"] == "passed"
    assert set(junit(run, baseline="new").values()) == {"passed"}


def test_one_crash_is_an_error_however_good_the_other_boots():
    run = make(COUNTED, counted=True)
    crash = records.Boot(request=run.boots[0].request, status="failed", benchmarks=())
    assert junit(Run(run.lock, (*run.boots, crash)))["old", "(boot)"] == "error"


def test_figures_of_a_config_that_did_not_take_effect_are_not_passed_on():
    run = make({"k,no-kpti": {"getpid": 100}})
    config = records.Config(name="no-kpti", cmdline="pti=off")
    variant = msgspec.structs.replace(run.lock.variants[0], configs=(config,))
    run = Run(msgspec.structs.replace(run.lock, variants=(variant,)), run.boots)
    document = exports.export("bencher", exports.Source(run))
    assert json.loads(document.text) == {} and "did not take effect" in document.notes[0]
    assert {row["status"] for row in csv.DictReader(io.StringIO(text("csv", run)))} == {"failed"}


def test_tidy_csv_has_every_metric_of_every_boot():
    rows = list(csv.DictReader(io.StringIO(text("csv", make(TIMED)))))
    assert len(rows) == 2 * 6 * 8
    getpid = [row for row in rows if (row["variant"], row["benchmark"]) == ("new", "getpid")]
    assert [float(row["value"]) for row in getpid] == [150 * jitter for jitter in JITTER]
    (failed,) = (row for row in rows if row["status"] == "failed")
    assert (failed["benchmark"], failed["value"]) == ("stat", "")


def test_bencher_and_the_github_action_get_each_direction_right():
    bencher = json.loads(text("bencher", make(TIMED)))
    assert bencher["getpid on old"] == {
        "latency": {"value": median(100), "lower_value": 99.7, "upper_value": 100.6}
    }
    assert set(bencher["nginx on new"]) == {"throughput", "latency", "request-latency"}
    action = {row["name"]: row for row in json.loads(text("github-action-benchmark", make(TIMED)))}
    assert (action["nginx on new"]["value"], action["nginx on new"]["unit"]) == (median(8000), "ns")
    assert action.keys() == bencher.keys() and "stat on new" not in action


def test_our_times_come_back_from_lebench_csv(tmp_path):
    run = make({"=cmd()": {"getpid": 100, "big-read": 5, "pipe": 0.5}})
    (tmp_path / "out.csv").write_text(written := text("lebench", run))
    assert "huge read" not in written and "'=cmd()" in written
    path = tmp_path / "out.csv"
    (boot,) = conversion.convert([reading.read(path, path.read_bytes())], "").run.boots
    assert boot.request.variant.name == "=cmd()"
    assert {result.name: result.metrics["time"].value for result in boot.benchmarks} == {
        "getpid": median(100),
        "big-read": median(5),
        "pipe": median(0.5),
    }


@pytest.mark.parametrize("name", exports.names())
def test_a_count_is_never_given_as_a_time(name):
    run = make(COUNTED, counted=True)
    if name == "lebench":
        with pytest.raises(InputError, match="holds only times"):
            text(name, run)
    elif name in ("callgrind", "folded"):
        with pytest.raises(InputError, match="no call trees"):
            text(name, run)
    else:
        assert "instructions" in text(name, run)
        assert not re.search(r"\b(ns|time|latency|duration)\b", text(name, run))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.text(st.sampled_from("=+-@'\"<&]>#\\, a\n\r\t\x00\x1b\x85\u2028é"), min_size=1))
@example("</script><img src=x onerror=alert(1)>")
@example("=cmd()")
@example("x # SKIP\nok 2 y")
def test_a_label_stays_text(label):
    run = make({"old": {label: 1}, label: {label: 2}}, counted=True, boots=2)
    shown = printable(label)
    cells = list(csv.reader(io.StringIO(text("csv", run))))[-1]
    assert as_typed(cells[0]) == shown and not any(re.match(r"\s*[-=+@]", c) for c in cells)
    assert junit(run)[shown, shown] == "failure"
    ktap = text("ktap", run).splitlines()
    assert len(ktap) == 14 and ktap[-1].startswith("not ok 2 ") and "#" not in ktap[-1]
    assert [len(line.split()) for line in text("go", run).splitlines()[-2:]] == [6, 6]
    submission = kcidb_io.schema.V5_3.validate_exactly(json.loads(text("kcidb", run)))
    assert submission["builds"][1]["comment"] == shown
    assert f"{label} on {label}" in json.loads(text("bencher", run))


def test_the_command_prints_writes_and_spares_the_run(kerndrift, tmp_path):
    store(make(TIMED), tmp_path / "run")
    done = kerndrift("export", "run", "--format", "go")
    assert "left out stat on new" in done.stderr
    assert kerndrift.json("export", "run", "--format", "go")["text"] == done.stdout
    assert kerndrift.json("export", "run", "--format", "go", "--out", "a.txt")["file"] == "a.txt"
    assert (tmp_path / "a.txt").read_text() == done.stdout
    for record in ("run/run.json", "run/boots/0.boot.json"):
        assert "damage" in kerndrift.refusal("export", "run", "--format", "go", "--out", record)
    assert "'junit'" in kerndrift.refusal("export", "run", "--format", "junitt")
