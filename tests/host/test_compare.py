"""kerndrift compare, on records made by hand."""

import json
import re
import subprocess

import msgspec
import pytest

from kerndrift.host.paths import binary
from kerndrift_analysis.base.text import percent
from kerndrift_analysis.formats import records
from support import made_runs

JITTER = (1, 1.002, 0.998, 1.001, 0.999, 1)


@pytest.fixture
def write(tmp_path):
    """Write a run from {variant: {benchmark: figure}}."""

    def write(name, figures, target="count", boots=6, result=None, **machine):
        counted = target == "count"
        metric, unit = ("icount", "instructions") if counted else ("time", "ns")
        own = records.Environment(**{"cpu": "Haswell", "microcode": "0x1"} | machine)
        guest = {"environment": records.Environment(cpu="guest"), "host": own}
        kernel = None if target == "local" else records.Kernel(name="k", sha256="0" * 64)

        def measured(benchmark, value, seed):
            if isinstance(value, str):
                return records.Result(name=benchmark, status="failed", reason=value)
            metrics = {metric: made_runs.metric(value * (counted or JITTER[seed]), unit)}
            return made_runs.result(benchmark, metrics, **{"revision": 1} | (result or {}))

        def side(name, row):
            results = [[measured(*one, seed) for one in row.items()] for seed in range(boots)]
            return records.Variant(name=name, target=target, kernel=kernel), results

        facts = guest if target == "kvm" else {"environment": own}
        run = made_runs.run_of([side(*one) for one in figures.items()], counted, lambda _: facts)
        folder = tmp_path / name
        (folder / "boots").mkdir(parents=True)
        (folder / "run.json").write_bytes(msgspec.json.encode(run.lock))
        for number, boot in enumerate(run.boots):
            path = folder / f"boots/{number // boots}-{boot.request.seed}.boot.json"
            path.write_bytes(msgspec.json.encode(boot))
        return folder

    return write


def getpid(**figures):
    return {name: {"getpid": value} for name, value in figures.items()}


def steps(document):
    return [(row["base"], row["new"], row["verdict"]) for row in document["comparisons"]]


def flowed(text):
    return " ".join(text.split())


def test_a_cell_has_the_documented_fields(kerndrift, write):
    (cell,) = kerndrift.json("compare", write("run", getpid(a=200, b=210)))["comparisons"]
    wanted = {"benchmark": "getpid", "base": "a", "new": "b", "metric": "icount"}
    wanted |= {"unit": "instructions", "base_value": 200, "new_value": 210, "change": 0.05}
    wanted |= {"interval": [0.05, 0.05], "verdict": "slower", "reason": ""}
    assert {key: cell[key] for key in wanted} == wanted


def test_the_baseline_is_the_first_the_previous_or_a_name(kerndrift, write):
    run = write("run", getpid(old=100, mid=150, new=120))
    for baseline, wanted in {
        "first": [("old", "mid", "slower"), ("old", "new", "slower")],
        "previous": [("old", "mid", "slower"), ("mid", "new", "faster")],
        "new": [("new", "old", "faster"), ("new", "mid", "slower")],
    }.items():
        assert steps(kerndrift.json("compare", run, "--baseline", baseline)) == wanted
    assert "Did you mean 'previous'?" in kerndrift.refusal("compare", run, "--baseline", "previos")


def test_fail_above_trips_only_on_a_proven_slowdown_over_the_limit(kerndrift, write):
    run = write("run", getpid(a=100, b=110, c=50))
    over = kerndrift("compare", run, "--fail-above", "9%", status=1)
    assert "getpid is at +10%" in over.stderr
    kerndrift("compare", run, "--fail-above", 10, status=0)
    kerndrift("compare", write("once", getpid(a=100, b=200), "kvm", 1), "--fail-above", 9, status=0)


def test_a_slowdown_exactly_at_the_limit_is_not_above_it(kerndrift, write):
    assert not kerndrift("compare", write("run", getpid(a=100, b=107)), "--fail-above", 7).stderr


def test_one_timed_boot_a_side_says_how_many_more_are_needed(kerndrift, write):
    run = write("run", getpid(a=100, b=200), "kvm", boots=1)
    assert steps(kerndrift.json("compare", run)) == [("a", "b", "inconclusive")]
    assert re.search(r"\d more boots? a side", flowed(kerndrift("compare", run).stdout))


@pytest.mark.parametrize("target", ["local", "kvm"])
@pytest.mark.parametrize("fact", ["microcode", "bios", "cpu"])
def test_a_changed_machine_is_not_blamed_on_the_kernel(kerndrift, write, fact, target):
    base = write("monday", getpid(k=100), target, **{fact: "early"})
    new = write("tuesday", getpid(k=150), target, **{fact: "late"})
    line = kerndrift.refusal("compare", base, new, "--fail-above", 5)
    assert "the machine changed" in line and f"{fact} early to late" in line
    forced = kerndrift.json("compare", base, new, "--force")
    assert steps(forced) == [("k", "k", "slower")]
    assert any("the machine changed" in note for note in forced["notes"])


@pytest.mark.parametrize("target", ["local", "kvm"])
def test_a_changed_governor_is_pointed_out(kerndrift, write, target):
    base = write("base", getpid(k=100), target, governor="performance")
    new = write("new", getpid(k=150), target, governor="powersave")
    assert "governor performance to powersave" in flowed(kerndrift("compare", base, new).stdout)


def amend(run, pattern, part, **fields):
    """Change a part of the boots that match, or with None the boots themselves."""
    for path in (run / "boots").glob(f"{pattern}.boot.json"):
        boot = json.loads(path.read_text())
        (boot[part] if part else boot).update(fields)
        path.write_text(json.dumps(boot))


@pytest.mark.parametrize("pattern", ["1-*", "1-3"])
@pytest.mark.parametrize(
    ("part", "fields", "words"),
    [
        ("clock", {"source": "clock_gettime"}, "the clocks differ: rdtsc to "),
        ("environment", {"cpus": 4}, "b against a: also differs in CPU count 0 to "),
        ("environment", {"cpu": "other"}, "also differs in cpu guest to "),
        ("environment", {"microcode": "0x9"}, "also differs in microcode unknown to "),
        ("host", {"cpus": 4}, "the host also differs in CPU count 0 to "),
        ("host", {"microcode": "0x9"}, "whatever the kernel did: microcode 0x1 to "),
        ("host", {"core_kind": "little"}, "whatever the kernel did: kind of core big to "),
        (None, {"vcpus": [3, 1]}, "under the guest's unpinned to "),
    ],
)
def test_what_differs_beside_the_kernel_is_named(kerndrift, write, pattern, part, fields, words):
    run = write("run", getpid(a=100, b=150), "kvm", core_kind="big")
    amend(run, pattern, part, **fields)
    (note,) = kerndrift.json("compare", run, "--force")["notes"]
    assert words in note and ("among the boots of b" in note) == (pattern == "1-3")


def test_a_plain_boot_on_one_side_is_named_in_the_report_too(kerndrift, write):
    run = write("run", getpid(a=100, b=150))
    amend(run, "1-*", None, slow_boot="it hung")
    assert "b took the plain way: it hung" in flowed(kerndrift("compare", run).stdout)
    kerndrift("report", run, "--out", "report.md")
    assert "took the plain way" in (kerndrift.folder / "report.md").read_text()


def test_a_kind_of_core_that_was_not_told_matters_only_on_another_cpu(kerndrift, write):
    untold = write("untold", getpid(k=100), "local", pinned_cpu=23)
    same = write("same", getpid(k=100), "local", pinned_cpu=23, core_kind="little")
    other = write("other", getpid(k=60), "local", pinned_cpu=15, core_kind="big")
    assert not kerndrift.json("compare", untold, same)["refusals"]
    assert "kind of core unknown to big" in kerndrift.refusal("compare", untold, other)


@pytest.mark.parametrize("pattern", ["1-*", "0-*"])
def test_no_verdict_rests_on_the_overhead_of_another_clock(kerndrift, write, pattern):
    before = {"dearer": 100, "masked": 100, "long": 10_000, "steady": 10_000}
    after = {"dearer": 125, "masked": 100, "long": 12_000, "steady": 10_025}
    run = write("run", {"a": before, "b": after}, "kvm")

    def verdicts():
        return [verdict for _, _, verdict in steps(kerndrift.json("compare", run))]

    assert verdicts() == ["slower", "unchanged", "slower", "slower"]
    amend(run, pattern, "clock", source="clock_gettime", overhead=26)
    assert verdicts() == ["inconclusive", "inconclusive", "slower", "unchanged"]
    assert "the clocks differ, which alone may" in flowed(kerndrift("compare", run).stdout)


def test_counts_compare_across_machines(kerndrift, write):
    base, new = write("base", getpid(k=100)), write("new", getpid(k=100), host="b", bios="2")
    assert steps(kerndrift.json("compare", base, new)) == [("k", "k", "unchanged")]


def test_counts_are_not_compared_with_times_unless_forced(kerndrift, write):
    runs = write("counted", getpid(k=100)), write("timed", getpid(k=100), "kvm")
    assert "in instructions and the other in ns" in kerndrift.refusal("compare", *runs)
    (cell,) = kerndrift.json("compare", *runs, "--force")["comparisons"]
    assert cell["unit"] == "instructions against ns"


def test_differing_benchmark_code_warns(kerndrift, write):
    base = write("base", getpid(k=100))
    assert not kerndrift.json("compare", base, base)["notes"]
    new = write("new", getpid(k=100), result={"revision": 2}, binary_sha256="other")
    shown = flowed(kerndrift("compare", base, new).stdout)
    assert "different revisions of its code (1, 2)" in shown and "different builds" in shown


def test_differing_sizes_are_not_compared(kerndrift, write):
    runs = (write(f"run{n}", {"k": {"poll": n}}, result={"size": n}) for n in (10, 20))
    (cell,) = kerndrift.json("compare", *runs)["comparisons"]
    assert cell["verdict"] == "missing" and "10 and 20" in cell["reason"]


def test_a_failure_shows_its_reason_beside_the_other_verdicts(kerndrift, write):
    run = write("run", {"a": {"fork": 9, "poll": 100}, "b": {"fork": "no memory", "poll": 150}})
    shown = kerndrift("compare", run, status=3).stdout
    assert re.search(r"^fork .*FAIL", shown, re.M) and re.search(r"^poll .*\+50%", shown, re.M)
    assert "b: fork failed: no memory" in shown


def test_eleven_kernels_fit_eighty_columns_in_one_table(kerndrift, write):
    lines = ["5.10", "6.1", "6.12", "6.16", "6.17", "6.18", "6.19", "7.0", "7.1", "7.2", "7.3"]
    figures = {
        f"debian:{line}": {"read-after-munmap": 100 + 40 * n, "getpid": 9000 - n}
        for n, line in enumerate(lines)
    }
    shown = kerndrift("compare", write("run", figures, boots=6)).stdout
    assert max(map(len, shown.splitlines())) <= 80 and "\x1b" not in shown and "…" not in shown
    (row,) = re.findall(r"^read-after-munmap +(.*)", shown, re.M)
    assert row.split() == [f"+{40 * n}%" for n in range(1, 11)]
    assert re.search(r"^benchmark +(.*)", shown, re.M)[1].split() == lines[1:]


def test_columns_that_do_not_fit_go_on_below(kerndrift, write):
    figures = getpid(**{f"release-cand-{n}": 100 + 10 * n for n in range(11)})
    shown = kerndrift("compare", write("run", figures)).stdout
    assert max(map(len, shown.splitlines())) <= 80
    rows = re.findall(r"^getpid +(.*)", shown, re.M)
    assert len(rows) > 1 and " ".join(rows).split() == [f"+{n}0%" for n in range(1, 11)]


@pytest.mark.parametrize(("figure", "words"), [(1400, "40% more"), (600, "40% fewer")])
def test_the_summary_leads_with_the_large_change(kerndrift, write, figure, words):
    base = {f"trifle-{n}": 1000 for n in range(12)} | {"poll": 1000}
    run = write("run", {"a": base, "b": dict.fromkeys(base, 1001) | {"poll": figure}})
    sentences = re.findall(
        r"\S+ takes \S+ (?:more|fewer) instructions on", kerndrift("compare", run).stdout
    )
    assert sentences[0] == f"poll takes {words} instructions on" and len(sentences) > 1


@pytest.mark.parametrize(
    ("change", "text"),
    [(0, "0%"), (1e-7, "+.01%"), (-0.004, "-0.4%"), (0.0996, "+10%"), (9.99, "+999%"), (11, "12x")],
)
def test_a_change_takes_five_columns_and_never_rounds_to_zero(change, text):
    assert percent(change) == text


def test_names_stay_text(kerndrift, write):
    name, benchmark = "[red]\x1b[2J\n", "[/b]:cat:\x07"
    run = write("run", {"a": {benchmark: 100, "x": 1}, name: {benchmark: 200, "x": "\x1b]0;hi"}})
    shown = kerndrift("compare", run, status=3).stdout
    assert r"[red]\x1b[2J\n" in shown and r"[/b]:cat:\x07" in shown
    assert shown.replace("\n", "").isprintable()
    assert steps(kerndrift.json("compare", run, status=3))[0] == ("a", name, "slower")


def test_a_terminal_without_accents_still_gets_the_table(kerndrift, write):
    run = write("run", {"a": {"getpid": 100}, "été": {"getpid": 200}})
    assert (
        r"more instructions on \xe9t\xe9"
        in kerndrift("compare", run, PYTHONIOENCODING="ascii").stdout
    )


@pytest.mark.parametrize("file", ["run.json", "boots/0-0.boot.json"])
def test_a_newer_or_damaged_file_is_refused_by_name(kerndrift, write, file):
    run = write("run", getpid(a=100, b=100))
    text = (run / file).read_text()
    (run / file).write_text(json.dumps({"format": records.FORMAT + 1}))
    assert re.search(rf"{file} has format .* Upgrade", kerndrift.refusal("compare", run))
    (run / file).write_text(text[:-9])
    assert f"{file} is not a kerndrift result" in kerndrift.refusal("compare", run)


def test_the_folder_above_a_run_points_to_it(kerndrift, write):
    write("results/monday", getpid(a=100))
    assert "Did you mean results/monday?" in kerndrift.refusal("compare", "results")


def test_the_binarys_own_output_can_be_compared(kerndrift, tmp_path):
    command = [binary("kerndrift-bench"), "getpid", "--json"]
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_bytes(subprocess.check_output(command))
    document = kerndrift.json("compare", "a.json", "b.json")
    assert steps(document) == [("a.json", "b.json", "inconclusive")]
    assert any("one real boot a side" in note for note in document["notes"])
