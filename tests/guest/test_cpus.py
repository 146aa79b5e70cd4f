"""The counted guest's CPUs, what is simulated of them, and the snapshots of booted guests."""

import csv
import io
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from kerndrift.kernels import Options, sources, store
from support.tool import COUNT, cells

SRSO_OFF = "spec_rstack_overflow=off"


def counted(kerndrift, kernel, out, *options, **env):
    kerndrift(*COUNT, "--kernel", kernel, "--boots=1", "--fresh", "--out", out, *options, **env)
    return kerndrift.boots(out)[0]


@pytest.mark.parametrize(
    ("cpu", "flags", "spectre_v2", "events"),
    [
        ("haswell", "erms pti", "etpoline", {"cr3_write", "verw"}),
        ("icelake", "erms fsrm smap", "BHI: SW loop", set()),
        ("zen3", "erms fsrm smap", "etpoline", {"return_thunk", "verw"}),
    ],
)
def test_the_kernel_treats_each_cpu_as_the_real_one(
    kerndrift, kernels, cpu, flags, spectre_v2, events
):
    boot = counted(kerndrift, kernels[-1], "out", "--cpu", cpu, "--bench=getpid,small-read")
    assert set(flags.split()) <= set(boot["environment"]["cpu_flags"].split())
    assert spectre_v2 in boot["environment"]["mitigations"]["spectre_v2"]
    results = kerndrift.results()
    assert results["getpid"]["events"].keys() & {"cr3_write", "verw", "return_thunk"} == events
    assert results["getpid"]["events"]["syscall"] == 1
    assert 4096 <= results["small-read"]["events"]["rep_bytes"] < 4400
    assert boot["request"]["variant"]["cpu"]["geometry"]["l1i_kib"] == 32


def test_one_answer_in_every_command(kerndrift, kernels):
    options = "--cpu=zen3", "--kernel", kernels[-1], "--append", SRSO_OFF, "--bench=poll"
    shown = " ".join(kerndrift("run", *options, "--out=out").stdout.split())
    assert "Change in modelled ns" in shown and "by the model zen3" in shown
    assert "faster in modelled time" in shown

    (released,) = cells(kerndrift.json("compare", "out")).values()
    (asked,) = cells(kerndrift.json("compare", "out", "--metric=modelled")).values()
    model = released["modelled"]
    assert (released["unit"], asked["unit"], model["model"]) == (
        "instructions",
        "modelled ns",
        "zen3",
    )
    assert [asked[key] for key in ("base_value", "new_value", "interval", "verdict")] == [
        model[key] for key in ("base_ns", "new_ns", "interval", "verdict")
    ]
    assert model["change"] < 2 * released["change"] < 0 and model["interval"][1] < 0
    assert "Change in instructions" in kerndrift("compare", "out", "--metric=instructions").stdout

    sides = [f"out:{released[side]}" for side in ("base", "new")]
    split = kerndrift.json("explain", "poll", *sides)["modelled"]
    for side in ("base_ns", "new_ns"):
        assert sum(part[side] for part in split["parts"]) == pytest.approx(model[side])
        assert sum(one[side] for one in split["functions"]) == pytest.approx(model[side], rel=0.01)
    largest = min(split["parts"], key=lambda part: part["new_ns"] - part["base_ns"])
    assert largest["name"] == "costly events"
    assert "return_thunk" in kerndrift("explain", "poll", *sides).stdout.partition("The same")[0]

    assert "modelled ns (model zen3)" in kerndrift("report", "out", "--format=md").stdout
    assert "L2 misses" in kerndrift("report", "out", "--format=md", "--metric=l2_misses").stdout
    exported = kerndrift("export", "out", "--format=csv", "--metric=modelled").stdout
    primary = [row for row in csv.DictReader(io.StringIO(exported)) if row["primary"] == "true"]
    assert model["base_ns"] in [pytest.approx(float(row["value"])) for row in primary]
    assert "modelled ns" in kerndrift("export", "out", "--format=ktap", "--metric=modelled").stdout

    ends = "--good", f"{kernels[-1]},append={SRSO_OFF}", "--bad", kernels[-1]
    found = kerndrift("bisect", "poll", "--cpu=zen3", *ends).stdout
    assert "modelled ns" in found and "spec_rstack_overflow" in found


def test_a_working_set_shows_in_modelled_time_and_not_in_instructions(kerndrift, kernels):
    """The loop chases pointers through so many lines: 16 KiB, and 4 MiB."""
    small, large = (
        counted(kerndrift, kernels[-1], n, "--bench=cpu-no-walk", f"--size=cpu-no-walk={n}")
        for n in ("256", "65536")
    )
    inside, outside = (
        {name: metric["value"] for name, metric in boot["benchmarks"][0]["metrics"].items()}
        for boot in (small, large)
    )
    assert inside["instructions"] == outside["instructions"]
    assert (
        inside["l1d_misses"] < 5 and 950 < outside["l2_stalls"] < 1050 and not outside["l3_misses"]
    )


def test_a_commands_userspace_is_part_of_its_modelled_time(kerndrift, kernels):
    source = kerndrift.folder / "spin.c"
    source.write_text("int main(void) { for (volatile int i = 0; i < 1000000; i++); }")
    subprocess.run(["cc", "-O1", "-static", "-o", source.with_suffix(""), source], check=True)
    counted(kerndrift, kernels[-1], "out", "--command=spin=./spin", "--samples=4")
    split = kerndrift.json("explain", "spin", "out")["modelled"]
    work = {term["name"]: term["new"] for term in split["parts"][0]["terms"]}
    assert work["user_instructions"] > 4e6 > work["instruction"]
    assert split["functions"][0]["name"] == "[user]"


def test_a_restored_guest_counts_as_one_that_has_just_booted(kerndrift, kernels):
    folder = Path(kerndrift.env["XDG_CACHE_HOME"], "kerndrift/snapshots")
    folder.unlink()

    def results(out):
        return counted(kerndrift, kernels[0], out, "--bench=fork,context-switch", "--samples=16")[
            "benchmarks"
        ]

    cold = results("cold")
    (snapshot,) = folder.iterdir()
    first = snapshot.stat().st_ino
    assert results("restored") == cold and snapshot.stat().st_ino == first

    snapshot.write_bytes(snapshot.read_bytes()[:-1000])
    options = "--kernel", kernels[0], "--boots=1", "--bench=getpid", "--fresh"
    assert "is damaged" in kerndrift(*COUNT, *options).stderr
    assert list(folder.iterdir()) == [snapshot] and snapshot.stat().st_ino != first
    assert "is damaged" not in kerndrift(*COUNT, *options).stderr

    snapshot.unlink()
    assert results("booted-again") == cold


def test_counts_do_not_depend_on_when_qemus_main_thread_wakes(kerndrift, kernels):
    Path(kerndrift.env["XDG_CACHE_HOME"], "kerndrift/snapshots").unlink()
    options = "--bench=fork,context-switch", "--samples=32"
    quiet = counted(kerndrift, kernels[0], "quiet", *options)["benchmarks"]
    shutil.rmtree(Path(kerndrift.env["XDG_CACHE_HOME"], "kerndrift/snapshots"))
    woken = 0
    with ThreadPoolExecutor(1) as pool:
        boot = pool.submit(counted, kerndrift, kernels[0], "woken", *options)
        while not boot.done():
            for guest in kerndrift.guests():
                # The main thread reads SIGIO from a signalfd. Without that, SIGIO would end it.
                with suppress(OSError):
                    descriptors = map(os.readlink, Path(f"/proc/{guest}/fd").iterdir())
                    for _ in range(2000 * ("anon_inode:[signalfd]" in descriptors)):
                        os.kill(int(guest), signal.SIGIO)
                        woken += 1
    assert woken and boot.result()["benchmarks"] == quiet


def test_a_run_keeps_the_model_of_its_own_cpu(kerndrift, kernels):
    mine = kerndrift.folder / "mine.toml"
    mine.write_text('like = "haswell"\nghz = 1\n[cpu.geometry]\naddress_spaces = 0\n')
    options = "--bench=getpid", "--config=no-kpti", "--kernel", kernels[-1], "--out=out"
    kerndrift("run", "--cpu", mine, *options)
    mine.unlink()
    (walks,) = cells(kerndrift.json("compare", "out", "--metric=page_walks")).values()
    assert walks["base_value"] >= 3 and walks["new_value"] < 0.1
    (cell,) = cells(kerndrift.json("compare", "out")).values()
    assert cell["modelled"]["model"] == "mine"
    assert cell["modelled"]["base_ns"] == cell["modelled"]["base_cycles"]


def test_a_history_is_read_in_modelled_time(kerndrift, kernels):
    plan = kerndrift.folder / "nightly.toml"
    plan.write_text(
        'kernels = ["./bzImage"]\nbenchmarks = ["small-mmap"]\ncpu = "haswell"\nboots = 2\n'
    )
    for day, name in enumerate(kernels, 1):
        (kernel,) = sources.resolve(name, Options())
        shutil.copy(store.image(kernel), kerndrift.folder / "bzImage")
        kerndrift("nightly", plan, f"--date=2030-01-0{day}", status=day - 1)
    (released,) = kerndrift.json("history", "history")["findings"]
    (step,) = kerndrift.json("history", "history", "--metric=modelled")["findings"]
    assert (released["unit"], step["unit"], step["verdict"]) == (
        "instructions",
        "modelled ns",
        "slower",
    )
    shown = kerndrift("history", "history")
    assert "modelled ns" in shown.stdout and "by the model haswell" in shown.stderr
    both = kerndrift("report", "history", "--format=md").stdout
    assert 0 < both.index("in modelled time, an estimate") < both.index("history, in instructions")
    assert f"{step['change']:+.0%}" in both and f"{released['change']:+.0%}" in both
    exact = kerndrift("report", "history", "--format=md", "--metric=instructions").stdout
    assert "modelled ns" not in exact


def test_memory_above_the_devices_is_found(kerndrift, kernels):
    """With 4 GB, the kernel takes its pages from the part that QEMU puts above 4 GiB."""
    counted(kerndrift, kernels[0], "out", "--bench=med-read", "--memory=4000")
    metrics = kerndrift.results()["med-read"]["metrics"]
    assert 1000 < metrics["l1d_misses"]["value"] < 1400
    assert metrics["icount"]["value"] < metrics["instructions"]["value"] + 500


def test_refusals(kerndrift):
    assert "Did you mean" in kerndrift.refusal("run", "--cpu=zen")
    assert "--target count" in kerndrift.refusal("run", "--cpu=zen3", "--target=local")
    assert "Did you mean" in kerndrift.refusal("run", "--metric=modeled")
    assert ".toml" in kerndrift.refusal("calibrate", "--out=model.json")
    assert "local, kvm" in kerndrift.refusal("calibrate", "--target=count")
    assert [cpu["name"] for cpu in kerndrift.json("list", "cpus")["cpus"]] == [
        "haswell",
        "icelake",
        "zen3",
    ]
