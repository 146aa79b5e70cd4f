"""Users' programs, built against an installed trace library and read back."""

import errno
import os
import shlex
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from kerndrift_analysis.trace import reader
from support.tool import ROOT
from support.trace_example import build_example

SOURCES = ROOT / "tests/support/trace"
NO_RSEQ = "GLIBC_TUNABLES=glibc.pthread.rseq=0"
STRICT = ("-O2", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror")


def run(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, text=True, timeout=600)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    run("make", "--silent", "install", f"PREFIX={folder}/my prefix", cwd=ROOT)
    run(folder / "my prefix/bin/kerndrift-events", SOURCES / "app.events", "app.h", cwd=folder)
    flags = (*STRICT, "-I.", "-Imy prefix/include", "-Lmy prefix/lib", "-lkerndrift-trace")
    for name in ("writers", "steps", "host"):
        run("cc", "-o", name, SOURCES / f"{name}.c", *flags, "-pthread", cwd=folder)
    shared = ("-shared", "-fPIC", "-pedantic", "-o", "plugin.so", SOURCES / "plugin.cc")
    run("clang", *shared, *flags, cwd=folder)
    return folder


@pytest.fixture
def step(built, tmp_path):
    """Give lines to tests/support/trace/steps.c, and return the result of the last."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (tmp_path / "console").open("w") as console,
        subprocess.Popen(built / "steps", cwd=tmp_path, stderr=console, **pipes) as program,
    ):

        def call(*lines):
            for line in lines:
                print(line, file=program.stdin, flush=True)
                result = int(program.stdout.readline())
                assert result >= 0 or line == lines[-1]
            return result

        yield call
    assert program.returncode == 0


def steps_in(path):
    trace = reader.read(path)
    chosen = (one.argument[np.isin(one.kind, trace.kinds("app.STEP"))] for one in trace.batches())
    return [int(number) for numbers in chosen for number in numbers]


def connect(step):
    return socket.create_connection(("127.0.0.1", step("port")), timeout=60)


def saved(client, path):
    with client, client.makefile("rb") as stream:
        path.write_bytes(stream.read())
    return path


def check_writers(folder, own, other, ring):
    joiners = f"{other} 20 & {own} 30 && wait $!"
    printed = run("sh", "-c", f"{own} 0 {ring} {shlex.quote(joiners)}", cwd=folder)
    written = dict(map(int, line.split()) for line in printed.splitlines())
    trace = reader.read(folder / "app.kdt")
    time, cpu, kind, argument, _ = np.concatenate(list(trace.batches()), axis=1)
    assert trace.whole and len(written) == 12 and all(written.values())
    read = 0
    for writer, count in written.items():
        its = kind == 1 | writer << 16
        read += its.sum()
        assert len(np.unique(argument[its])) == its.sum() and (argument[its] < count).all()
        # A torn event would have the time of another lap.
        for number in np.unique(cpu):
            here = its & (cpu == number)
            assert (np.diff(time[here][np.argsort(argument[here])]) >= 0).all()
    assert read + trace.lost == sum(written.values()) and read > 64
    assert read + np.isin(kind, trace.kinds("trace.LOST", "trace.RESUMED")).sum() == trace.count
    assert trace.lost == 0 or ring < sum(written.values())
    return trace


@pytest.mark.parametrize("ring", [16, 1024, 1 << 20])
@pytest.mark.parametrize("own, other", [("", ""), (NO_RSEQ, NO_RSEQ), ("", NO_RSEQ)])
def test_events_written_are_read_or_counted(built, tmp_path, own, other, ring):
    program = shlex.quote(str(built / "writers"))
    check_writers(tmp_path, f"{own} {program}", f"{other} {program}", ring)


def test_it_works_on_arm64(built, tmp_path):
    sources = (*ROOT.glob("src/trace/*.c"), SOURCES / "writers.c")
    folders = (f"-I{folder}" for folder in (built, ROOT / "build", ROOT / "src/trace"))
    compiler = ("aarch64-linux-gnu-gcc", "-D_GNU_SOURCE", "-static", *STRICT)
    run(*compiler, *folders, *sources, "-pthread", cwd=tmp_path)
    check_writers(tmp_path, *["qemu-aarch64-static ./a.out"] * 2, 1024)


def test_the_summary_shows_the_losses(built, kerndrift):
    program = shlex.quote(str(built / "writers"))
    lost = check_writers(kerndrift.folder, program, program, 16).lost
    assert lost and f"{lost:,} events were lost" in kerndrift("trace", "app.kdt").stdout


def test_the_manuals_example_works_alone_and_under_kerndrift(kerndrift):
    command = kerndrift.folder / "kerndrift"
    command.write_text(f'#!/bin/sh\nexec {shlex.join(kerndrift.command())} "$@"\n')
    command.chmod(0o755)
    path = f"{kerndrift.folder}:{os.environ['PATH']}"
    assert "app.BEGIN" in build_example(kerndrift.folder, **kerndrift.env | {"PATH": path})
    assert kerndrift.json("trace", "app.kdt")["counts"] == {"app.BEGIN": 1000, "app.END": 1000}
    parts = [kerndrift.json("trace-library", part)["words"] for part in ("cflags", "libs", "flags")]
    assert parts[0] + parts[1] == parts[2]

    (kerndrift.folder / "app.kdt").unlink()
    joined = kerndrift.json("trace", "app", "--command", "app=./app", "--samples", "5")
    assert joined["counts"]["app.BEGIN"] == joined["counts"]["app.END"] >= 5000
    assert not (kerndrift.folder / "app.kdt").exists()


def test_cplusplus_in_a_shared_object_that_is_unloaded(built):
    run("./host", cwd=built)
    assert steps_in(built / "app.kdt") == [7]


def test_a_file_grows_with_each_flush_and_another_may_follow(step, tmp_path):
    step("open one.kdt", "write 3", "flush", "write 2")
    assert steps_in(tmp_path / "one.kdt") == [0, 1, 2]
    assert step("close", "write 1", "open two.kdt", "write 1", "close") == 0
    assert [steps_in(tmp_path / f"{n}.kdt") for n in ("one", "two")] == [[0, 1, 2, 3, 4], [6]]


def test_a_forked_child_that_leaves_has_a_trace_of_its_own(step, tmp_path):
    step("every 1", "open one.kdt", "fork", "write 1", "close", "open two.kdt", "write 1", "close")
    assert step("exit", "close") == 0
    assert [steps_in(tmp_path / f"{n}.kdt") for n in ("one", "two")] == [[0], [1]]


def test_the_console_shows_names(step, tmp_path):
    assert step("open console", "write 2", "close") == 0
    lines = sorted(line.split() for line in (tmp_path / "console").read_text().splitlines())
    assert [line[3:] for line in lines] == [["app.STEP", "0"], ["app.STEP", "1"]]


def test_a_full_disk_is_reported_and_the_start_stays_readable(step, tmp_path):
    assert step("open /dev/full") == -errno.ENOSPC
    assert step("open missing/app.kdt") == -errno.ENOENT
    assert step("open app.kdt", "room 20001", "write 5000", "flush") == -errno.EFBIG
    assert step("write 500000", "close") == -errno.EFBIG
    assert 500 < len(steps_in(tmp_path / "app.kdt")) < 1250
    assert not reader.read(tmp_path / "app.kdt").whole


def test_a_trace_that_is_gone_or_is_none_cannot_be_joined(built, tmp_path):
    (tmp_path / "other").write_bytes(bytes(9 << 20))
    for name, error in (("gone", errno.ENOENT), ("other", errno.EPROTO)):
        options = {"cwd": tmp_path, "env": {"KERNDRIFT_TRACE": name}, "input": b"open app.kdt\n"}
        assert int(subprocess.check_output(built / "steps", **options)) == -error


def test_events_wait_for_a_late_client_on_loopback(step, tmp_path):
    assert step("open tcp:0", "write 3", "flush") == -errno.ENOTCONN
    assert f" 0100007F:{step('port'):04X} 00000000:0000 0A " in Path("/proc/net/tcp").read_text()
    client = connect(step)
    client.sendall(b"\n")
    assert step("write 100", "close") == 0
    assert steps_in(saved(client, tmp_path / "got.kdt")) == list(range(103))


def test_the_next_client_takes_over_from_one_that_left(step, tmp_path):
    step("open tcp:127.0.0.1:0")
    with connect(step):
        assert step("write 2", "flush") == 0
    client = connect(step)
    assert step("write 2", "close") == 0
    assert steps_in(saved(client, tmp_path / "got.kdt")) == [2, 3]


def test_kerndrift_receives_a_trace(step, kerndrift):
    port = step("every 5", "open tcp:0", "write 10", "port")
    command = kerndrift.command("trace", f"tcp://127.0.0.1:{port}", "--out", "got")
    options = {"cwd": kerndrift.folder, "env": kerndrift.env, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as client:
        while step("flush") and client.poll() is None:
            time.sleep(0.05)
        assert step("write 5", "close") == 0
        assert b"app.STEP" in client.stdout.read()
    assert client.returncode == 0 and kerndrift.json("trace", "got")["counts"] == {"app.STEP": 15}
