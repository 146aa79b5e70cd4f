"""The apps, and users' own commands, on this machine and in guests."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kerndrift.host import program_cache
from kerndrift.host.paths import binary
from kerndrift.kernels import Options
from kerndrift.spec import catalog
from kerndrift.workloads import debian_programs
from support.tool import COUNT, cells, until

LOCAL = ("run", "--target", "local", "--boots", 1)


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def test_apps_report_throughput_and_latency_and_leave_nothing(kerndrift):
    sizes = [f"--size={name}=500" for name in ("redis-*", "apache", "nginx")]
    kerndrift(*LOCAL, "--bench", "apps", *sizes, "--out", "out")
    found = kerndrift.results()
    assert len(found) == 7
    for row in found.values():
        throughput, latency = (row["metrics"][name] for name in ("throughput", "latency"))
        assert row["primary"] == "throughput" and throughput["better"] == "higher"
        assert throughput["value"] > 0 and latency["value"] > 0 and row["batch"] == 500
    commands = subprocess.check_output(["ps", "-eo", "args"], text=True)
    assert kerndrift.env["XDG_CACHE_HOME"] not in commands


@pytest.mark.parametrize("benchmark", ["nginx", "apache"])
def test_a_failed_request_fails_the_benchmark(tmp_path, benchmark):
    program = debian_programs.fetch(catalog.benchmarks()[benchmark].programs, Options())
    task = {
        "name": benchmark,
        "size": 10000,
        "program": {"folder": str(program_cache.folder(program))},
    }
    scratch = Path("/dev/shm") / f"kerndrift-test-{os.getpid()}-{benchmark}"
    scratch.mkdir()
    (tmp_path / "job").write_text(
        json.dumps({"format": 1, "benchmarks": [task], "dir": str(scratch)})
    )
    try:
        command = [binary("kerndrift-bench"), "--job", tmp_path / "job"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as bench:
            until(lambda: list(scratch.glob("*/pid")))
            next(scratch.glob("*/index.html")).unlink()
            result = json.loads(bench.communicate()[0].splitlines()[1])["result"]
        assert result["status"] == "failed" and "of 10000 requests got the page" in result["reason"]
        assert not list(scratch.iterdir())
    finally:
        shutil.rmtree(scratch)


def test_an_app_is_counted_in_the_kernel_for_each_request(kerndrift, kernels):
    flags = ("--size", "redis-get=300", "--boots", 1)
    found = kerndrift.json("explain", "redis-get", kernels[0], f"{kernels[0]},no-kpti", *flags)
    cell, totals = found["comparison"], found["totals"]
    assert cell["unit"] == "kernel instructions" and found["operations"] == 300
    assert cell["base_value"] == pytest.approx(totals["kernel"]["base"] / 300, abs=0.001)
    assert totals["user"]["base"] > 300 * 1000
    assert "tcp_sendmsg_locked" in {row["name"] for row in found["functions"] if row["base"]}
    assert found["events"]["cr3_write"]["base"] > found["events"]["cr3_write"]["new"] + 300 * 4


def test_a_command_is_carried_with_its_libraries_and_files(kerndrift, kernels):
    folder = kerndrift.folder / "my work, é"
    (folder / "lib").mkdir(parents=True)
    (folder / "calls.c").write_text(
        "#include <unistd.h>\nvoid calls(int n) { while (n--) getppid(); }"
    )
    (folder / "main.c").write_text(
        "#include <stdio.h>\nvoid calls(int);\n"
        "int main(int c, char **v) { int n; volatile long spin = 3000000; while (spin--);\n"
        'if (fscanf(fopen(v[1], "r"), "%d", &n) != 1) return 1; calls(n); }'
    )
    for line in (
        "cc -shared -fPIC -o lib/libcalls.so calls.c",
        "cc -no-pie -o prog main.c -Llib -lcalls -Wl,-rpath,$ORIGIN/lib",
    ):
        subprocess.run(line.split(), cwd=folder, check=True)
    (folder / "few").write_text("1000")
    (folder / "many").write_text("11000")
    script(folder / "job", '#!/usr/bin/env sh\n[ "$MODE" = "a b" ] && cat few >/tmp/copy\n')
    (folder / "plan.toml").write_text(
        '[commands]\nfew.run = "./prog few"\nmany.run = ["./prog", "many"]\n'
        'job = { run = "./job", files = ["cat", "few"], env = { MODE = "a b" } }\n'
        "lost.run = \"sh -c 'uniq few; true'\"\n"
    )
    kerndrift.folder = folder
    flags = ("plan.toml", "--kernel", kernels[0], "--boots", 1, "--samples", 1, "--out", "out")
    done = kerndrift(*COUNT, *flags, "--bench", "commands,getpid", status=3)
    assert "uniq: not found. Name what it calls or reads with --file" in " ".join(
        done.stdout.split()
    )
    found = kerndrift.results()
    assert found["job"]["status"] == "ok"
    few, many, getpid = (
        found[name]["metrics"]["instructions"]["value"] for name in ("few", "many", "getpid")
    )
    assert 0.5 < (many - few) / 10000 / getpid < 1.5
    assert few < 3_000_000 < found["few"]["metrics"]["icount"]["value"] - few

    # A count is never reused for other files.
    (folder / "few").write_text("2000")
    again = kerndrift(*COUNT, *flags[:-1], "again", "--bench", "commands,getpid", status=3)
    assert "known already" not in again.stderr


def test_a_command_compares_like_any_benchmark(kerndrift, kernels):
    flags = ("--command", "copy=dd if=/dev/zero of=/dev/null bs=1 count=3000", "--boots", 2)
    document = kerndrift.json(*COUNT, "--kernel", kernels[0], "--config", "audit", *flags)
    assert cells(document)["copy", "audit"]["verdict"] == "slower"


def test_a_commands_daemons_are_ended(kerndrift):
    script(kerndrift.folder / "job", "#!/bin/sh\nsetsid sleep 600 &\necho $! >>pids\n")
    kerndrift(*LOCAL, "--command", "job=./job")
    pids = (kerndrift.folder / "pids").read_text().split()
    assert len(pids) == 6 and not any(Path("/proc", pid).exists() for pid in pids)


def test_a_changed_command_cannot_resume_a_run(kerndrift):
    script(kerndrift.folder / "job", "#!/bin/sh\n")
    flags = (*LOCAL, "--command", "job=./job", "--out", "out")
    kerndrift(*flags)
    assert kerndrift.results()["job"]["metrics"]["time"]["value"] > 0
    assert "known already" in kerndrift(*flags).stderr
    script(kerndrift.folder / "job", "#!/bin/sh\ntrue\n")
    assert "files of job have changed" in kerndrift.refusal(*flags)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--command", "ls"], "Write --command NAME="),
        (["--command", "getpid=true"], "cannot name a command"),
        (["--command", "a/b=true"], "cannot name a command"),
        (["--command", "x="], "is empty"),
        (["--command", "x=no-such-program"], "not on PATH"),
        (["--command", "x=ls | wc"], "no shell runs it"),
        (["--command", "x=echo 'a"], "Mend its quotes"),
        (["--command", "x=true", "--file", "nowhere/data"], "cannot read"),
        (["--command=x=true", "--file=/proc/cpuinfo", "--target=count"], "has its own /proc"),
        (["--file", "data"], "Add --command"),
    ],
)
def test_bad_commands_are_refused(kerndrift, flags, words):
    assert words in kerndrift.refusal(*LOCAL, *flags)
