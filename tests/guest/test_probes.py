"""The set probes in real guests, and the cost per event of anything that has a control."""

import json

import pytest

from kerndrift.spec import catalog
from kerndrift_analysis.formats import profiles
from support.browser import chromium, opened, settled
from support.tool import ROOT, Tool, own_cache

COUNT = ("run", "--target=count", "--boots=1", "--jobs=1", "--out=out")

OPERATIONS = 512 + 65  # with the warm-up
PROBES = [benchmark.name for benchmark in catalog.select(["probes"]) if benchmark.control]


def by_benchmark(document):
    return {one["benchmark"]: one for one in document["overheads"]}


@pytest.fixture(scope="module")
def measured(tmp_path_factory, kernels):
    with own_cache() as env:
        tool = Tool(tmp_path_factory.mktemp("probes"), env)
        yield tool, tool.json(*COUNT, "--kernel", kernels[-1], "--bench=probes")


def test_every_probe_fires_as_expected_and_costs_something(measured):
    tool, document = measured
    found, rows = by_benchmark(document), tool.results()
    assert list(found) == PROBES and len(PROBES) == 20
    control = rows["probe-control"]["metrics"]["instructions"]["value"]
    for name, one in found.items():
        assert (
            one["firings"] == one["expected"] == OPERATIONS * (2 if name == "probe-timing" else 1)
        )
        assert one["dropped"] == 0
        assert one["cost"] == rows[name]["metrics"]["instructions"]["value"] - control > 0
        assert one["slowdown"] == pytest.approx(one["cost"] / control)
    for order in (
        (
            "fentry",
            "kprobe",
            "filter",
            "map",
            "single-key",
            "string-key",
            "kernel-stack",
            "multiple",
        ),
        ("kprobe", "kretprobe", "uprobe", "uretprobe"),
    ):
        costs = [found[f"probe-{name}"]["cost"] for name in order]
        assert costs == sorted(set(costs)), order


def test_traps_and_generated_code_are_counted_and_named(measured):
    tool, _ = measured
    (path,) = (tool.folder / "out/boots").glob("*.profile.json.gz")
    found = profiles.read(path)
    for name in PROBES:
        profile = found[name]
        functions = {node.function for node in profile.nodes if node.instructions}
        assert "[generated code]" in functions and "[kernel]" not in functions, name
        assert ("asm_exc_int3" in functions) == (name in ("probe-uprobe", "probe-uretprobe"))
        # A key with stale bytes in it would make a new entry in some samples only.
        usual = profile.samples[profile.typical].instructions
        assert sum(sample.instructions == usual for sample in profile.samples) >= 28, name
        assert not profile.samples[profile.typical].interrupts, name


def test_a_probe_that_does_not_fire_fails(kerndrift, kernels):
    (kerndrift.folder / "off.toml").write_text('[knobs]\n"/sys/kernel/debug/kprobes/enabled" = "0"')
    flags = ("--variant", f"{kernels[0]},off.toml", "--bench=probe-kprobe,probe-fentry")
    found = by_benchmark(kerndrift.json(*COUNT, *flags, status=3))
    assert found["probe-kprobe"]["status"] == "failed" and found["probe-kprobe"]["cost"] is None
    assert f"fired 0 times, not {OPERATIONS}" in found["probe-kprobe"]["reason"]
    assert found["probe-fentry"]["cost"] > 0


def test_what_a_kernel_forbids_is_skipped(kerndrift, kernels):
    flags = ("--cmdline=lockdown=confidentiality", "--bench=probe-kprobe,probe-tracepoint-exit")
    shown = kerndrift(*COUNT, "--kernel", kernels[0], *flags).stdout
    rows = kerndrift.results()
    assert rows["probe-control"]["status"] == "ok"
    assert rows["probe-kprobe"]["status"] == rows["probe-tracepoint-exit"]["status"] == "skipped"
    assert "will not attach kprobe/vfs_read" in shown and "no system call tracepoints" in shown


def test_other_processes_dropped_events_and_a_kill(kerndrift, kernels):
    program = ROOT / "build/tests/probe-user"
    kerndrift(*COUNT, "--kernel", kernels[0], f"--command=user={program}", "--samples=1")
    assert kerndrift.results()["user"]["status"] == "ok"


def test_run_brings_a_control_along(kerndrift):
    def chosen(names):
        shown = kerndrift("run", "--target=local", "--dry-run", "--bench", names).stdout
        return shown.splitlines()[0].split()[1:]

    assert chosen("probe-kprobe,getpid") == ["getpid", "probe-control", "probe-kprobe"]
    assert chosen("probe-control") == ["probe-control"]


def test_large_sets_outside_all_are_listed_in_a_line(kerndrift):
    shown = kerndrift("list", "benchmarks").stdout
    assert all(name in shown for name in PROBES)
    assert "bpftrace-kprobe" not in shown and "benchmarks bpftrace" in " ".join(shown.split())
    alone = kerndrift("list", "benchmarks", "bpftrace").stdout
    assert "bpftrace-kprobe" in alone and "getpid" not in alone
    assert len(kerndrift.json("list", "benchmarks")["benchmarks"]) == len(catalog.benchmarks())
    assert "Leave out 'core'" in kerndrift.refusal("list", "configs", "core")


def near(level):
    return [level * (1 + n / 2000) for n in (0, 1, -1, 2, -2, 0)]


def made_up(folder, kernels):
    """Write a timed run from {kernel: {benchmark: a status, or a figure or None for each boot}}."""
    (folder / "boots").mkdir(parents=True)
    variants = [
        {"name": name, "target": "kvm", "kernel": {"name": name, "sha256": f"{n:064}"}}
        for n, name in enumerate(kernels)
    ]
    tasks = [{"name": name} for name in next(iter(kernels.values()))]
    lock = {"format": 1, "variants": variants, "benchmarks": tasks}
    (folder / "run.json").write_text(json.dumps(lock))

    def result(name, values, seed):
        control = name.split("-")[0] + "-control"
        row = {"name": name, "control": "" if name == control else control}
        if isinstance(values, str):
            return row | {"status": values, "reason": "for a reason"}
        time = {"unit": "ns", "better": "lower", "converged": True, "value": values[seed]}
        tallies = {"firings": 10, "expected": 10, "dropped": 2 * name.endswith("lossy")}
        return row | {
            "status": "ok",
            "primary": "time",
            "metrics": {"time": time},
            "tallies": tallies,
        }

    for number, variant in enumerate(variants):
        for seed in range(6):
            rows = [result(n, v, seed) for n, v in kernels[variant["name"]].items() if v[seed]]
            request = {"variant": variant, "benchmarks": [], "settings": {}, "seed": seed}
            clock = {"source": "rdtsc", "unit": "ns", "ticks_per_unit": 1, "step": 0, "overhead": 0}
            boot = {"format": 1, "request": request, "environment": {"host": "lab"}, "clock": clock}
            path = folder / f"boots/{number}-{seed}.boot.json"
            path.write_text(json.dumps(boot | {"benchmarks": rows}))


TRACERS = {
    "one-control": near(200),
    "one-dear": near(300),
    "one-free": near(200),
    "one-noisy": [140, 320, 180, 280, 120, 260],
    "one-lossy": near(400),
    "two-control": near(100),
    "two-dear": near(350),
    "two-free": "skipped",
    "bpf_a-control": near(10),
    "bpf_a-price": near(20),
}


def lines(done):
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def test_one_variant_has_a_column_for_each_tracer(kerndrift):
    made_up(kerndrift.folder / "run", {"k1": TRACERS})
    found = by_benchmark(kerndrift.json("compare", "run"))
    assert {name: one["verdict"] for name, one in found.items()} == {
        **dict.fromkeys(("one-dear", "one-lossy", "two-dear"), "slower"),
        **{"one-free": "unchanged", "one-noisy": "inconclusive", "two-free": "missing"},
    }
    dear = found["two-dear"]
    assert dear["cost"] == pytest.approx(250) and dear["interval"][0] <= 2.5 <= dear["interval"][1]
    shown = lines(kerndrift("compare", "run"))
    for line in ("experiment one two", "dear 100 +50% 250 +250%", "free 0 = skip"):
        assert line in shown
    assert "lossy 200 +100%!" in shown and "one-lossy: dropped 12 events" in shown
    markdown = kerndrift("report", "run", "--format=md").stdout
    assert "| `dear` | 100 (+50%) | 250 (+250%) |" in markdown


def test_variants_and_runs_are_columns(kerndrift):
    dearer = TRACERS | {"one-dear": near(500)}
    made_up(kerndrift.folder / "both", {"k1": TRACERS, "k2": dearer})
    made_up(kerndrift.folder / "old", {"k1": TRACERS})
    made_up(kerndrift.folder / "new", {"k1": dearer})
    for runs, heading in ((["both"], "k1 k2"), (["old", "new"], "k1 (base) k1 (new)")):
        shown = lines(kerndrift("compare", *runs))
        assert f"benchmark {heading}" in shown and "one-dear 100 +50% 300 +150%" in shown
    assert {one["run"] for one in kerndrift.json("compare", "old", "new")["overheads"]} == {0, 1}


def test_a_cost_needs_its_control_in_the_same_boots(kerndrift):
    figures = {
        # The machine slows down, and the control is no longer measured.
        "one-control": [100, 100, 100, None, None, None],
        "one-drifts": [100, 100, 100, 900, 900, 900],
        "one-late": [None, None, None, 900, 900, 900],
        "two-control": "failed",
        "two-dear": near(350),
        "three-alone": near(100),
    }
    made_up(kerndrift.folder / "run", {"k1": figures})
    found = by_benchmark(kerndrift.json("compare", "run", status=3))
    assert found["one-drifts"]["cost"] == 0 and found["one-drifts"]["boots"] == 3
    assert "never timed in the same boot" in found["one-late"]["reason"]
    assert found["two-dear"]["status"] == "failed" and found["two-dear"]["cost"] is None
    assert found["three-alone"]["reason"] == "its control three-control: not measured"


def test_the_report_has_a_page_of_probes(kerndrift):
    made_up(kerndrift.folder / "run", {"<b>k1": TRACERS, "k2": TRACERS})
    kerndrift("report", "run")
    with chromium() as browser, opened(browser, kerndrift.folder / "run/report.html") as page:
        page.get_by_role("link", name="Probes").click()
        page.wait_for_function("() => location.hash.includes('overheads')")
        settled(page)
        shown = " ".join(page.locator("table.overheads:visible").inner_text().split())
        assert shown.startswith("Benchmark <b>k1 k2 one-dear 100 +50% 100 +50%")
        page.get_by_text("k2 in full").click()
        row = page.locator("details[open] tr", has_text="one-lossy")
        assert row.inner_text().split()[-4:] == ["60", "60", "12", "slower"]
