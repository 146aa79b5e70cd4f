"""C files, sizes, stressors' names and printed figures, on this machine's own kernel."""

import re
import subprocess

import pytest

from kerndrift.host.paths import include_dir
from support.reproducers import DECLARING, program, write

LOCAL = ("run", "--target", "local", "--boots", 1, "--out", "out")
DRY = ("run", "--target", "local", "--dry-run")


def rows(kerndrift):
    (boot,) = kerndrift.boots("out")
    return {(row["name"], row["size"], row["workers"]): row for row in boot["benchmarks"]}


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        (["--size=mprotect=10,1", "--size=mprotect=100"], "mprotect=1 mprotect=10 mprotect=100"),
        (["--bench=poll", "--size=poll=20"], "poll"),
        (["--bench=poll=20,getpid"], "getpid poll=20"),
        (
            ["--bench=brk-threads", "--size", "brk-*=1, 2", "--workers=1"],
            "brk-threads=1@1 brk-threads=2@1",
        ),
        (
            ["--bench=stress-ng.brk.ops_per_sec,stress-ng:pipe --pipe-data-size 1k"],
            "stress-ng:brk stress-ng:pipe",
        ),
    ],
)
def test_what_flags_choose(kerndrift, flags, labels):
    assert kerndrift(*DRY, *flags).stdout.startswith(f"Benchmarks: {labels}\n")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--size=getpid=1,2"], "getpid has no size"),
        (["--size=mprotect=1,000"], "Write 1000"),
        (["--size=mprotect=" + ",".join(map(str, range(1, 99)))], "over the limit of 64"),
        (["--size=mprotect=0"], "bad size in 'mprotect=0'"),
        (["--bench=./repro.cpp"], "Only a C file"),
        (["--bench='./not here.c' 3"], "the C file ./not here.c"),
        (["--bench=./absent.c"], "absent.c"),
        (["--bench=stress-ng:brkk"], "no stressor 'brkk'. Did you mean 'stress-ng:brk'?"),
        (["--bench=stress-ng:brk --brk-nonsense"], "unrecognized option '--brk-nonsense'"),
        (["--bench=stress-ng:brk --cpu 1"], "Leave out --cpu"),
        (["--bench=stress-ng:brk --brk-ops=5"], "--size stress-ng:brk=N"),
        (["--bench=will-it-scale.brk1"], "is brk-processes or brk-threads."),
        (["--bench=will-it-scale.page_fault1.threads"], "is anon-fault-threads."),
        (["--bench=will-it-scale.per_process_ops"], "Add the test"),
        (["--command=x=true", "--figure=y=(1)"], "'y', which is no command"),
        (["--command=x=true", "--figure=x=1"], "has 0 groups"),
        (["--command=x=true", "--figure=x=("], "no regular expression"),
        (["--bench=getpid", "--cflags=-O0"], "belong to a command"),
    ],
)
def test_a_slip_gets_one_line(kerndrift, flags, said):
    assert said in kerndrift(*DRY, *flags, status=2).stderr.splitlines()[-1]


def test_every_size_of_a_benchmark_does_more_work(kerndrift):
    names = ["mprotect", "anon-fault", "cow-fault", "pipe", "stat"]
    largest = {"pipe": 60_000}
    sizes = [f"--size={name}=1,{largest.get(name, 600)}" for name in names]
    kerndrift(*LOCAL, f"--bench={','.join(names)}", *sizes, "--samples=30")
    found = rows(kerndrift)
    for name in names:
        small, large = (
            found[name, size, 0]["metrics"]["time"]["min"] for size in (1, largest.get(name, 600))
        )
        assert large > 2 * small


def test_a_compile_error_is_the_compilers_own(kerndrift):
    flags = write(kerndrift.folder, broken="int main(void)\n{\n\treturn nothing;\n}\n")
    said = kerndrift(*LOCAL, *flags, status=2).stderr
    assert re.search(r"broken\.c:3:\d+: error: .*nothing", said) and "return nothing;" in said
    assert said.splitlines()[-1].startswith("kerndrift: cannot compile broken.c.")


def test_a_file_of_benchmarks_runs_with_sizes_and_workers_and_is_kept(kerndrift):
    (kerndrift.folder / "own header.h").write_text("/* kept too */\n")
    flags = write(kerndrift.folder, repro='#include "own header.h"\n' + DECLARING)
    kerndrift(*LOCAL, *flags, "--size=./repro.c=1,50", "--workers=1", "--samples=50")
    found = rows(kerndrift)
    forms = [("calls", 0), ("calls-processes", 1), ("calls-threads", 1)]
    assert found.keys() == {(name, size, n) for name, n in forms for size in (1, 50)}
    assert {row["status"] for row in found.values()} == {"ok"}
    kept = kerndrift.folder / "out/sources/repro"
    assert sorted(path.name for path in kept.iterdir()) == ["own header.h", "repro.c"]
    assert (kept / "repro.c").read_text().endswith(DECLARING)


def test_only_the_marked_part_is_timed_and_a_misuse_is_named(kerndrift):
    flags = write(
        kerndrift.folder,
        mprotect=program("usleep(50000); kerndrift_start(); usleep(2000); kerndrift_stop(4);"),
        endless=program("kerndrift_start();"),
        nested=program("kerndrift_start(); kerndrift_start(); kerndrift_stop(1);"),
        uneven=program("for (int n = 1; n < 3; n++) { kerndrift_start(); kerndrift_stop(n); }"),
        unmarked=program("if (argc > 1) kerndrift_start();"),
    )
    kerndrift(*LOCAL, *flags, status=3)
    found = kerndrift.results()
    assert found["mprotect.c"]["batch"] == 4
    assert 500_000 <= found["mprotect.c"]["metrics"]["time"]["min"] < 12_500_000
    assert "without calling kerndrift_stop()" in found["endless"]["reason"]
    assert "called again before" in found["nested"]["reason"]
    assert "1 operations, and then 2" in found["uneven"]["reason"]
    assert "without calling kerndrift_start()" in found["unmarked"]["reason"]


@pytest.mark.parametrize("compiler", [["gcc", "-std=gnu99"], ["clang", "-xc++"]])
def test_the_header_compiles_cleanly_and_does_nothing_outside_a_run(tmp_path, compiler):
    write(
        tmp_path,
        alone=program("(void)argv; kerndrift_start(); kerndrift_stop(1); return argc + 6;"),
    )
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{include_dir()}"]
    subprocess.run([*compiler, *strict, "alone.c"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 7


def test_printed_figures_get_a_unit_and_a_direction_and_the_output_is_kept(kerndrift):
    body = r"""for (int i = 0; i < 30000; i++) puts("chatter");
        puts("did 1,250.5 ops/s"); fputs("wait 7\n", stderr);"""
    flags = write(kerndrift.folder, load=program(body, marked=False))
    figures = [r"--figure=load=did (\S+) ops/s", r"--figure=load,ms,lower=wait (?P<Wait>\d+)"]
    mute = ["--command=mute=echo nothing", r"--figure=mute=took (\d+) ns"]
    done = kerndrift(*LOCAL, *flags, *figures, *mute, status=3)
    found = kerndrift.results()
    metrics = {n: (m["value"], m["unit"], m["better"]) for n, m in found["load"]["metrics"].items()}
    assert found["load"]["primary"] == "printed" and "time" in metrics
    assert metrics["printed"] == (1250.5, "ops/s", "higher")
    assert metrics["printed:wait"] == (7, "ms", "lower")
    assert r"nothing that it printed matches 'took (\d+) ns'" in " ".join(done.stdout.split())
    (output,) = (kerndrift.folder / "out/boots").glob("*.output.txt")
    assert "==> mute, run 1 <==\nnothing\n" in output.read_text()
    shown = kerndrift("compare", "out", "--metric=printed:wait", status=3).stdout
    assert re.search(r"(?m)^load +7 ", shown)


@pytest.mark.parametrize(
    ("printed", "pattern", "value"),
    [
        ("1,234.5 ops", "([0-9.]+) ops", None),
        ("1.5e-3 s", "([0-9.]+) s", None),
        ("took 12.5 ms", r"took (\d+)", None),
        ("100,200", r"^\d+,(\d+)", 200),
        ("took 12. Then 1.5e-3 s", r"(\S+) s", 0.0015),
    ],
)
def test_part_of_a_number_is_no_figure(kerndrift, printed, pattern, value):
    kerndrift(
        *LOCAL,
        f"--command=x=echo {printed}",
        f"--figure=x,lower={pattern}",
        status=0 if value else 3,
    )
    row = kerndrift.results()["x"]
    assert row["metrics"]["printed"]["value"] == value if value else "finds only" in row["reason"]
    assert ("200 units" in kerndrift("report", "out", "--short").stdout) == (value == 200)


def test_a_stressor_is_timed_for_each_bogo_operation(kerndrift):
    kerndrift(*LOCAL, "--bench=stress-ng:get", "--size=stress-ng:get=300", "--samples=1")
    row = kerndrift.results()["stress-ng:get"]
    assert row["status"] == "ok" and row["revision"] >= 1500 and row["metrics"]["time"]["value"] > 0
