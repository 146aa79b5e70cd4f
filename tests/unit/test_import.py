"""LEBench's CSV into a run."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kerndrift.host.paths import binary
from kerndrift_analysis import exports
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.imports.lebench import conversion, names, reading

HEAD = "OS Benchmark experiment\nTest Name:,old,new,\n"
CLEAN = f"""{HEAD}\
    getpid          kbest:,0.000000075,0.000000420,
    getpid        average:,0.000000080,0.000000426,
context siwtch          kbest:,0.000002700,0.000004100,
  big fork          kbest:,0.001300000,0.001900000,
 huge fork          kbest:,0.002600000,0.003200000,
 huge fork       average:,0.005000000,0.007200000,
 huge fork    Child kbest:,0.002700000,0.003100000,
 huge fork Child average:,0.005100000,0.007300000,
  big read          kbest:,0.000290000,0.000330000,
 huge read          kbest:,0.020154983,0.019443377,"""


def imported(folder, *texts):
    paths = [folder / f"{number}.csv" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return conversion.convert([reading.read(path, path.read_bytes()) for path in paths], "")


def results(done):
    return {
        (boot.request.variant.name.lower(), result.name): result
        for boot in done.run.boots
        for result in boot.benchmarks
    }


def edited(change):
    return "\n".join(",".join(change(line.split(","))) for line in CLEAN.splitlines())


def test_compare_shows_the_change_by_size_and_calls_it_inconclusive(kerndrift, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    assert kerndrift.json("import", "in.csv", "--out", "run")["variants"] == ["old", "new"]
    cells = kerndrift.json("compare", "run", "--fail-above", "1")["comparisons"]
    assert {c["benchmark"]: (c["base_value"], c["new_value"]) for c in cells} == {
        "getpid": (75, 420),
        "context-switch": (2700, 4100),
        "lebench-big-fork": (1_300_000, 1_900_000),
        "big-fork": (2_600_000, 3_100_000),
        "lebench-big-read": (290_000, 330_000),
        "big-read": (20_154_983, 19_443_377),
    }
    assert {(c["verdict"], c["interval"], c["unit"]) for c in cells} == {
        ("inconclusive", None, "ns")
    }
    assert cells[0]["change"] == pytest.approx(4.6)


def test_every_counterpart_has_the_size_of_our_benchmark():
    listed = subprocess.check_output([binary("kerndrift-bench"), "--list", "--json"], timeout=30)
    ours = {b["name"]: b["size"] for b in json.loads(listed)["benchmarks"] if b["set"] == "core"}
    assert {test.benchmark: test.size for test in names.TESTS if test.has_counterpart} == ours


def test_child_and_average_rows_are_kept(tmp_path):
    metrics = results(imported(tmp_path, CLEAN))["new", "big-fork"].metrics
    assert {name: metric.value / 1e5 for name, metric in metrics.items()} == {
        "time": 31,
        "parent": 32,
        "child": 31,
        "time_mean": 72,
        "parent_mean": 72,
        "child_mean": 73,
    }


def test_a_test_of_unknown_size_never_takes_a_known_name(tmp_path):
    rows = ("pipe kbest:,1e-6,1e-6", "big-read kbest:,1e-6,1e-6", "big read kbest:,1e-6,1e-6")
    tests = imported(tmp_path, HEAD + "\n".join(rows)).tests
    wanted = ["lebench-pipe", "lebench-big-read-unsized", "lebench-big-read"]
    assert [test.benchmark for test in tests] == wanted


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.upper(),
        CLEAN.replace("0.000000075", "7.50E-08").replace("0.000000420", '"4,2E-07"'),
        CLEAN.replace("siwtch", "switch"),
        "Results of 2019,3\n" + CLEAN + "\nmeasured at night",
        edited(lambda cells: ["", *(f'"{cell}"' for cell in cells)]),
        edited(lambda cells: [*cells[1:3], cells[0]]),
        edited(lambda cells: [*cells, "checked"]),
    ],
    ids=range(12),
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, text):
    assert results(imported(tmp_path, text)) == results(imported(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.000000075", "75 ns", "line 3: '75 ns' is not a time"),
        ("0.000000075", "-0.1", "line 3: '-0.1' is not a time"),
        ("0.000000075", "75", "line 3: getpid cannot have taken 75 seconds"),
        ("0.000000075", "1e-99", "line 3: getpid cannot have taken"),
        ("0.000000075", "0.00", "line 3: '0.00' was rounded to zero"),
        ("0.000000420", "0,000000420", "line 3: '0' was rounded to zero"),
        ("0.000000420,", "0.000000420,0.1", "line 3: column 4 has no kernel"),
        ("0.000000075", '"0.000000075', "line 3: a cell has several lines"),
        ("getpid        average", "getpid kbest", "line 4: a second row for getpid"),
        ("getpid        average", "getpid median", "line 4: 'getpid median:' is no test's name"),
        ("OS Benchmark experiment", "cpu kbest:,1", "line 1: no 'Test Name:' line is above"),
        ("Test Name:", "Name", "has no line 'Test Name:,KERNEL'"),
        ("new,", "k," * 300, "line 2: over the limit of 256 kernels"),
        (CLEAN, HEAD, "holds no figures"),
        (CLEAN, CLEAN + "\n" * 2**20, "over the limit of 1 MiB"),
    ],
    ids=range(15),
)
def test_bad_input_is_refused_with_its_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, CLEAN.replace(old, new))


def test_what_is_left_out_or_doubtful_is_noted(tmp_path):
    text = CLEAN.replace("0.000000075", "").replace("0.019443377", "1.94E-02") + "\nthe end"
    done = imported(tmp_path, text)
    assert results(done)["old", "getpid"].status == "skipped"
    wanted = ("line 13: left out 'the end'", "rounded 1.94E-02", "old has no K-best for getpid")
    assert all(words in note for words, note in zip(wanted, done.notes, strict=True))


def test_kernels_of_one_label_are_kept_apart(tmp_path):
    again = CLEAN.replace("old,new", "old,old (2)").replace("0.000000075", "0.000000099")
    done = imported(tmp_path, CLEAN, again)
    assert [v.name for v in done.run.lock.variants] == ["old", "new", "old (3)", "old (2)"]
    assert results(done)["old (3)", "getpid"].metrics["time"].value == 99
    assert "kept apart as 'old (3)'" in done.notes[0]
    assert results(imported(tmp_path, f"{CLEAN}\n{again}")) == results(done)


def test_nothing_is_overwritten_and_bad_input_leaves_nothing(kerndrift, tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    assert "cannot read absent" in kerndrift.refusal("import", "in.csv", "absent", "--out", "run")
    assert not (tmp_path / "run").exists()
    assert "lebench-big-read" in kerndrift("import", "in.csv", "--out", "run").stdout
    before = kerndrift.boots("run")
    (tmp_path / "in.csv").write_text(CLEAN.replace("75", "76"))
    assert "not empty" in kerndrift.refusal("import", "in.csv", "--out", "run")
    assert kerndrift.boots("run") == before


def test_against_our_own_times_it_needs_force_and_earns_no_verdict(kerndrift, tmp_path):
    (tmp_path / "in.csv").write_text(f"{HEAD}getpid kbest:,0.1,0.1")
    kerndrift("import", "in.csv", "--out", "run")
    (tmp_path / "ours").mkdir()
    boot = subprocess.check_output([binary("kerndrift-bench"), "--json", "getpid"], timeout=60)
    for number in range(6):
        (tmp_path / f"ours/{number}.json").write_bytes(boot)
    assert "unknown machine" in kerndrift.refusal("compare", "run", "ours")
    (cell,) = kerndrift.json("compare", "run", "ours", "--force")["comparisons"]
    assert cell["verdict"] == "inconclusive" and cell["change"] < -0.9


LABELS = st.text("=+-@'\" ,;a#<é", min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    label=LABELS,
    rows=st.dictionaries(st.sampled_from(names.TESTS), st.integers(1, 10**10), min_size=1),
)
def test_any_nanoseconds_and_label_survive_import_and_export(tmp_path_factory, label, rows):
    folder = tmp_path_factory.mktemp("trip")
    lines = ['Test Name:,"{}"'.format(label.replace('"', '""')), ""]
    lines += [f"{test.name} kbest:,{ns // 10**9}.{ns % 10**9:09}" for test, ns in rows.items()]
    first = imported(folder, "\n".join(lines))
    (boot,) = first.run.boots
    assert [result.metrics["time"].value for result in boot.benchmarks] == list(rows.values())
    again = imported(folder, exports.export("lebench", exports.Source(first.run)).text)
    assert again.run == first.run
