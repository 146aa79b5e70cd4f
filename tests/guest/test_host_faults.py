"""What this machine does to a boot is never the kernel's failure, and its limits are named."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kerndrift.targets import QemuFailed, Watch
from kerndrift.targets.boot import process as _process
from kerndrift.targets.boot.process import MemoryFile
from kerndrift_analysis.base.errors import HostFault
from support.tool import until

LOCAL = ("run", "--target", "local", "--bench", "getpid", "--boots", 1, "--samples", 100)
# Each guest with the word `victim` takes the first line of the file `fates`, if there is one.
WRAPPER = """#!/bin/sh
case "$*" in *victim*)
    fate=$(head -n 1 {fates}); sed -i 1d {fates}; eval "$fate"
esac
exec {qemu} "$@"
"""
VICTIM = "append=kerndrift.victim=1"
KILL = "kill -KILL $$"
# To QEMU, a kernel that resets the machine is a clean exit. The plain boot follows the fast one.
RESETS = ("exit 0", "exit 0")


@pytest.fixture
def fates(kerndrift):
    """Return a way to say what the shell does before it becomes each of the next victims' QEMU."""
    path, wrapper = kerndrift.folder / "fates", kerndrift.folder / "qemu"
    qemu = shutil.which("qemu-system-x86_64")
    wrapper.write_text(WRAPPER.format(fates=shlex.quote(str(path)), qemu=qemu))
    wrapper.chmod(0o755)
    kerndrift.env["KERNDRIFT_QEMU"] = str(wrapper)
    return lambda *lines: path.write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture
def pair(kernels):
    variants = ("--variant", f"{kernels[0]},{VICTIM}", "--variant", kernels[0])
    return ("run", "--target", "count", *variants, "--bench", "getpid", "--boots", 1, "--jobs", 1)


def follow(script, *arguments, seconds=60):
    """Follow a real QEMU that never starts its guest. The shell's $$ becomes its process."""
    qemu = "qemu-system-x86_64 -nodefaults -display none -S -machine pc -accel tcg"
    with MemoryFile() as out, MemoryFile() as console:
        console.append_only()
        # Once the monitor has greeted, QEMU handles signals itself.
        up = f"until [ -s {out.path} ]; do sleep 0.1; done"
        monitor = f"-chardev file,id=m,append=on,path={out.path} -mon m"
        line = f'({up}; {script}) & exec {qemu} {monitor} "$@"'
        command = ["sh", "-c", line, "sh", *arguments]
        return _process.follow(command, out, console, [], [60, seconds], Watch())


@pytest.mark.parametrize("name", ["KILL", "TERM", "HUP", "INT"])
def test_a_signal_from_outside_is_named(name):
    with pytest.raises(HostFault, match=f"killed by signal {signal.Signals[f'SIG{name}']:d} "):
        follow(f"kill -{name} $$")


def test_a_stopped_qemu_is_no_hang_and_a_silent_one_is():
    with pytest.raises(HostFault, match="stopped"):
        follow("kill -STOP $$", seconds=3)
    ending = follow("kill -STOP $$; sleep 1; kill -CONT $$", seconds=3)
    assert ending.waited and ending.paused
    assert follow(":", seconds=1).waited


def test_a_qemu_that_cannot_start_gives_its_reason():
    with pytest.raises(QemuFailed, match="no-such-device"):
        follow("exit", "-device", "no-such-device")
    with pytest.raises(QemuFailed, match="Cannot allocate memory"):
        follow("exit", "-m", "500T", "-cpu", "max,phys-bits=52")


def test_an_image_that_qemu_refuses_is_the_kernels_fault(tmp_path):
    (tmp_path / "image").write_bytes(b"\xff" * 9000)
    assert follow("exit", "-kernel", tmp_path / "image").status == 1


def test_a_killed_boot_leaves_no_record_and_is_resumed(kerndrift, pair, fates):
    fates(KILL, KILL)
    done = kerndrift(*pair, "--out", "my run", status=3)
    assert "not the kernel's: QEMU was killed by signal 9" in done.stderr.splitlines()[-1]
    assert "--out 'my run'\n" in done.stderr and not done.stdout
    (kept,) = kerndrift.boots("my run")
    assert kept["status"] == "ok"

    fates(KILL)
    done = kerndrift(*pair, "--out", "my run", "--json")
    assert "1 of 2 boots are known" in done.stderr and "is booted again" in done.stderr
    assert not json.loads(done.stdout)["failures"] and kept in kerndrift.boots("my run")


def test_which_stored_failures_are_tried_again(kerndrift, pair, fates):
    def attempt(*flags, status):
        return kerndrift(*pair, "--boots", 2, "--out", "out", *flags, status=status)

    def fail_one(reason):
        files = sorted((kerndrift.folder / "out/boots").glob("*.boot.json"))
        path = next(path for path in files if "victim" in path.read_text())
        failed = {"status": "failed", "reason": f"did not start: {reason}", "benchmarks": []}
        path.write_text(json.dumps(json.loads(path.read_text()) | failed))

    fates(*RESETS)
    assert "did not start" in attempt(status=3).stdout
    assert "4 of 4 boots are known" in attempt(status=3).stderr
    assert "3 of 4 boots are known" in attempt("--fresh", status=0).stderr
    # As the first release stored a killed QEMU, and one without memory.
    for reason in ("it ended early", "qemu-system-x86_64: cannot set up guest memory 'pc.ram'"):
        fail_one(reason)
        assert "again where it failed" in attempt(status=0).stderr
        assert [boot["status"] for boot in kerndrift.boots("out")] == ["ok"] * 4


def test_a_heading_counts_the_boots_that_gave_a_figure(kerndrift, kernels, fates):
    fates(*RESETS)
    flags = ("--variant", f"{kernels[0]},{VICTIM}", "--bench", "getpid", "--boots", 2, "--jobs", 1)
    done = kerndrift("run", "--target", "count", *flags, status=3)
    assert "the middle of 1 boot " in " ".join(done.stdout.split())


def test_a_bisect_neither_skips_nor_blames_a_killed_point(kerndrift, kernels, fates):
    slow, fast = (f"{kernels[0]},append=pti={state}" for state in ("on", "off"))
    middle = f"{slow} kerndrift.victim=1"
    command = ("bisect", "getpid", "--good", slow, "--bad", fast, "--between", middle)
    command += ("--target", "count", "--jobs", 1, "--out", "out")
    fates(*[KILL] * 20)
    done = kerndrift(*command, status=3)
    assert "this machine's fault" in done.stderr and "Skipping" not in done.stderr
    fates()
    found = kerndrift.json(*command)
    assert (found["last_good"], found["first_bad"]) == (middle, fast)


def children(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in files for child in path.read_text().split()]


@pytest.mark.parametrize(("depth", "name"), [(1, "KILL"), (1, "TERM"), (1, "STOP"), (2, "KILL")])
def test_the_local_binary_is_run_again_after_a_signal(kerndrift, depth, name):
    # The command holds its boot up until the signal is sent.
    script = 'test -e "$0/sent" || { touch "$0/up"; until test -e "$0/sent"; do sleep 0.1; done; }'
    words = json.dumps(["sh", "-c", script, str(kerndrift.folder)])
    (kerndrift.folder / "plan.toml").write_text(f"[commands.waits]\nrun = {words}\n")
    flags = ("--target", "local", "--bench", "waits", "--boots", 1, "--samples", 2, "--out", "out")
    options = {"cwd": kerndrift.folder, "env": kerndrift.env, "text": True}
    command = kerndrift.command("run", "plan.toml", *flags)
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as process:
        try:
            while not (kerndrift.folder / "up").exists():
                assert process.poll() is None
                time.sleep(0.05)
            victim = process.pid
            for _ in range(depth):
                (victim,) = children(victim)
            os.kill(victim, signal.Signals[f"SIG{name}"])
            if name == "STOP":
                until(lambda: ") T " in Path(f"/proc/{victim}/stat").read_text())
                os.kill(victim, signal.SIGCONT)
                time.sleep(1)
        finally:
            (kerndrift.folder / "sent").touch()
        assert "is booted again" in process.communicate()[1]
    assert process.returncode == 0
    (boot,) = kerndrift.boots("out")
    assert boot["benchmarks"][0]["status"] == "ok"


def limited(kibibytes):
    return {"prefix": ("prlimit", f"--fsize={kibibytes << 10}"), "PYTHONDONTWRITEBYTECODE": "1"}


def test_a_limit_on_file_size_names_what_met_it(kerndrift, kernels):
    count = ("run", "--target", "count", "--kernel", kernels[0], "--bench", "getpid", "--boots", 1)
    kerndrift(*count, "--out", "whole")
    # A guest that is restored has no large input.
    Path(kerndrift.env["XDG_CACHE_HOME"], "kerndrift/snapshots").unlink()
    for arguments, limit, what in (
        ((*count, "--fresh"), 0, r"results/\S+"),
        ((*count, "--fresh"), 256, "a boot's input, a memory file"),
        (("report", "whole", "--out", "page.html"), 1, r"\S+/page.html"),
        (("explain", "getpid", "whole", "--folded", "stacks"), 0, r"\S+/stacks"),
    ):
        last = kerndrift(*arguments, status=3, **limited(limit)).stderr.splitlines()[-1]
        assert re.match(f"kerndrift: cannot write {what}.*File too large. Raise ulimit -f", last)
    redirected = ("sh", "-c", 'exec prlimit --fsize=9 "$@" >figures', "sh")
    for unbuffered in ("", "1"):
        export = ("export", "whole", "--format", "csv")
        done = kerndrift(*export, status=3, prefix=redirected, PYTHONUNBUFFERED=unbuffered)
        assert f"{kerndrift.folder}/figures: File too large" in done.stderr


def test_output_that_meets_the_limit_is_the_hosts_fault():
    # As QEMU does, this writer goes on when a write fails.
    script = """
import resource
from kerndrift.targets import Watch
from kerndrift.targets.boot import process as _process
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
with _process.MemoryFile() as out, _process.MemoryFile() as console:
    command = ["sh", "-c", f"trap '' XFSZ; yes >{out.path}; exit 0"]
    _process.follow(command, out, console, [], [60], Watch())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "HostFault: cannot write the boot's output, a memory file, past 4 KiB" in done.stderr


def test_commands_of_one_second_get_a_folder_each(kerndrift):
    script = """
import sys
from datetime import datetime
from unittest import mock
from kerndrift.cli.main import main
from kerndrift.run import runfolder
runfolder.datetime = mock.Mock(now=lambda: datetime(2030, 1, 1))
sys.exit(main())
"""
    kerndrift.command = lambda *arguments: [sys.executable, "-c", script, *map(str, arguments)]
    kerndrift.refusal(*LOCAL, "--config", "no-such-config")
    assert not list(kerndrift.folder.iterdir())
    options = {"cwd": kerndrift.folder, "env": kerndrift.env}
    processes = [subprocess.Popen(kerndrift.command(*LOCAL), **options) for _ in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    folders = list(kerndrift.folder.glob("results/2030-*"))
    assert [len(kerndrift.boots(folder)) for folder in folders] == [1] * 3
    assert (kerndrift.folder / "results/.gitignore").exists()
