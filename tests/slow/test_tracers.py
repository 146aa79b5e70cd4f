"""The tracing experiments through real bpftrace and DTrace."""

import pytest

from support.tool import COUNT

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
def test_every_experiment_proves_its_probes_and_costs_more_than_none(kerndrift, kernels, tracer):
    kerndrift(*COUNT, "--kernel", kernels[-1], "--bench", tracer, *ONCE)
    found = kerndrift.results()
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


def test_a_silent_probe_fails_and_what_a_kernel_lacks_is_skipped(kerndrift, kernels, tmp_path):
    (tmp_path / "disarmed.toml").write_text(
        'summary = "Disarm kprobes"\n[knobs]\n"/sys/kernel/debug/kprobes/enabled" = "0"\n'
    )
    flags = (*COUNT, "--bench", "bpftrace-kprobe", *ONCE)
    kerndrift(*flags, "--variant", f"{kernels[0]},disarmed.toml", status=3)
    row = kerndrift.results()["bpftrace-kprobe"]
    assert row["status"] == "failed" and "fired 0 times, not 100" in row["reason"]

    (tmp_path / "hidden.toml").write_text('summary = "No debugfs"\ncmdline = "debugfs=off"\n')
    flags = (*COUNT, "--bench", "dtrace-kprobe", *ONCE[:-1], "hidden")
    kerndrift(*flags, "--variant", f"{kernels[0]},hidden.toml")
    row = kerndrift.results("hidden")["dtrace-kprobe"]
    assert row["status"] == "skipped" and "tracefs under debugfs" in row["reason"]


@pytest.mark.usefixtures("kvm_boots")
def test_a_timed_boot_starts_each_tracer_once_and_drops_nothing(kerndrift, kernels):
    names = [f"{tracer}-per-event" for tracer in TRACERS]
    flags = ("--kernel", kernels[0], "--bench", ",".join(names), "--samples", 600)
    kerndrift("run", "--target", "kvm", *flags, *ONCE)
    found = kerndrift.results()
    for name in names:
        # Every start would add its own 200 expected firings.
        check_proof(found[name])
        assert found[name]["tallies"]["events"] > 800
