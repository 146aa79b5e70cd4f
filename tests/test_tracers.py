"""The tracing experiments through real bpftrace and DTrace."""

import subprocess

import pytest

from kerndrift.host import program_cache
from kerndrift.kernels import Options
from kerndrift.spec import catalog
from kerndrift.workloads import debian_programs
from kerndrift_analysis.base.errors import InputError
from test_bench import results as listed
from test_boots import COUNT
from test_kvm import kvm_boots  # noqa: F401
from test_workloads import results

TRACERS = ("bpftrace", "dtrace")
EXPERIMENTS = [
    *("control", "kprobe", "kretprobe", "tracepoint-entry", "tracepoint-exit", "uprobe"),
    *("uretprobe", "filter", "map", "single-key", "string-key", "two-keys", "kernel-stack"),
    *("user-stack", "histogram", "timing", "multiple", "per-event"),
]
SILENT = EXPERIMENTS[: EXPERIMENTS.index("map")]
ONCE = ("--boots", 1, "--jobs", 1, "--boot-timeout", 300, "--out", "out")


def check_proof(row):
    assert row["status"] == "ok", row
    experiment, tallies = row["name"].partition("-")[2], row["tallies"]
    assert tallies["expected"] == 200 * {"control": 0, "timing": 2}.get(experiment, 1)
    assert tallies["firings"] >= tallies["expected"] and tallies["dropped"] == 0
    if experiment not in SILENT:
        assert tallies["recorded"] >= tallies["events"] > 200


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_set_has_the_papers_experiments_and_is_not_part_of_all(tracer):
    control, *others = chosen = catalog.select([tracer])
    assert [one.name for one in chosen] == [f"{tracer}-{name}" for name in EXPERIMENTS]
    assert not control.control and {one.control for one in others} == {control.name}
    assert not set(chosen) & set(catalog.select(["all"]))


def test_the_binary_alone_says_where_the_tracers_come_from():
    found = listed(*TRACERS)
    assert len(found) == 2 * len(EXPERIMENTS)
    for row in found.values():
        assert row["status"] == "skipped" and "use kerndrift run" in row["reason"]


def test_dtrace_comes_from_sid_with_all_that_it_loads():
    wanted = catalog.benchmarks()["dtrace-control"].programs
    folder = program_cache.folder(debian_programs.fetch(wanted, Options()))
    loader = (folder / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", folder)
    loaded = subprocess.check_output([*loader, "--list", folder / "dtrace"], text=True)
    paths = [line.split()[2] for line in loaded.splitlines() if "=>" in line]
    assert any("libdtrace" in path for path in paths)
    assert all(path.startswith(f"{folder}/") for path in paths)
    assert (folder / "bpf_dlib.o").read_bytes().startswith(b"\x7fELF")


def test_a_package_that_sid_lacks_is_named():
    with pytest.raises(InputError, match="no package kerndrift-absent in sid"):
        debian_programs.fetch("sid kerndrift-absent:usr/bin/absent", Options())


@pytest.mark.slow
@pytest.mark.parametrize("tracer", TRACERS)
def test_every_experiment_proves_its_probes_and_costs_more_than_none(kerndrift, kernels, tracer):
    kerndrift(*COUNT, "--kernel", kernels[-1], "--bench", tracer, *ONCE)
    found = results(kerndrift)
    assert len(found) == len(EXPERIMENTS)
    if tracer == "dtrace":
        for row in (found.pop("dtrace-uprobe"), found.pop("dtrace-uretprobe")):
            assert row["status"] == "skipped" and "static executables" in row["reason"]
    for row in found.values():
        check_proof(row)
        assert row["tallies"]["firings"] == row["tallies"]["expected"]
    count = {name: row["metrics"]["instructions"]["value"] for name, row in found.items()}
    rising = [count[f"{tracer}-{name}"] for name in ("control", "kprobe", "two-keys", "multiple")]
    assert rising == sorted(set(rising)) and rising[0] == min(count.values())


@pytest.mark.slow
def test_a_silent_probe_fails_and_what_a_kernel_lacks_is_skipped(kerndrift, kernels, tmp_path):
    (tmp_path / "disarmed.toml").write_text(
        'summary = "Disarm kprobes"\n[knobs]\n"/sys/kernel/debug/kprobes/enabled" = "0"\n'
    )
    flags = (*COUNT, "--bench", "bpftrace-kprobe", *ONCE)
    kerndrift(*flags, "--variant", f"{kernels[0]},disarmed.toml", status=3)
    row = results(kerndrift)["bpftrace-kprobe"]
    assert row["status"] == "failed" and "fired 0 times, not 100" in row["reason"]

    (tmp_path / "hidden.toml").write_text('summary = "No debugfs"\ncmdline = "debugfs=off"\n')
    flags = (*COUNT, "--bench", "dtrace-kprobe", *ONCE[:-1], "hidden")
    kerndrift(*flags, "--variant", f"{kernels[0]},hidden.toml")
    row = results(kerndrift, "hidden")["dtrace-kprobe"]
    assert row["status"] == "skipped" and "tracefs under debugfs" in row["reason"]


@pytest.mark.slow
@pytest.mark.usefixtures("kvm_boots")
def test_a_timed_boot_starts_each_tracer_once_and_drops_nothing(kerndrift, kernels):
    names = [f"{tracer}-per-event" for tracer in TRACERS]
    flags = ("--kernel", kernels[0], "--bench", ",".join(names), "--samples", 600)
    kerndrift("run", "--target", "kvm", *flags, *ONCE)
    found = results(kerndrift)
    for name in names:
        # Every start would add its own 200 expected firings.
        check_proof(found[name])
        assert found[name]["tallies"]["events"] > 800
