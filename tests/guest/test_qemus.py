"""Counting under each QEMU that Debian has, and where this machine's own falls short."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from kerndrift.kernels import Options
from kerndrift.kernels.mirror import apt, package_index
from kerndrift.kernels.sources import debian
from support.counting import counted
from support.tool import ROOT

SAME = ("getpid", "small-read", "small-pagefault", "test-known")
STAND_IN = """#!/bin/sh
case " $* " in {case} esac
exec {qemu} "$@"
"""
NO_PLUGINS = '*" -plugin "*) echo "$0: -plugin: invalid option" >&2; exit 1;;'
TOO_OLD = '*" --version "*) echo "QEMU emulator version 6.2.0"; exit;;'


def suites_by_qemu():
    """Return the suite with the newest QEMU of each major version from 7 on, oldest first."""
    lists = package_index.current(Options(), insist=lambda: True).lists
    packages = apt.scan(lists, "qemu-system-x86")
    packages.sort(key=lambda package: debian.version_key(package.version))
    newest = {int(p.version.partition(":")[2].partition(".")[0]): p.suite for p in packages}
    return {major: suite for major, suite in newest.items() if major >= 7}


def test_every_qemu_of_the_mirror_gives_the_same_profile_that_adds_up(faulty, kernels):
    own, _ = counted(faulty, kernels[0], "own")
    suites = suites_by_qemu()
    assert len(suites) > 1
    for major, suite in suites.items():
        other, _ = counted(faulty, kernels[0], suite, KERNDRIFT_QEMU=f"debian:{suite}")
        assert other.qemu.startswith(f"{major}.")
        for name in SAME:
            first, second = own.result(name), other.result(name)
            assert first.metrics["instructions"].value == second.metrics["instructions"].value
            assert first.events == second.events, (suite, name)


def stand_in(kerndrift, case):
    """Put a QEMU first on PATH that is this machine's, but for one case of its arguments."""
    path = kerndrift.folder / "bin/qemu-system-x86_64"
    path.parent.mkdir()
    path.write_text(STAND_IN.format(case=case, qemu=shutil.which(path.name)))
    path.chmod(0o755)
    kerndrift.env["PATH"] = f"{path.parent}:{kerndrift.env['PATH']}"


@pytest.mark.parametrize(
    ("case", "why"),
    [(NO_PLUGINS, "invalid option"), (TOO_OLD, "older than 7.2")],
    ids=["no plugins", "old"],
)
def test_debians_qemu_takes_over_from_one_that_cannot_count(kerndrift, kernels, case, why):
    stand_in(kerndrift, case)
    # In a user namespace without a mapping, even root has no privilege.
    done = kerndrift("explain", "getpid", kernels[0], "--boots", 1, prefix=("unshare", "--user"))
    (line,) = (line for line in done.stderr.splitlines() if "so Debian's QEMU" in line)
    assert why in line
    assert "entry_SYSCALL_64" in done.stdout


def test_a_machine_without_qemu_gets_debians(kerndrift, kernels):
    folder = kerndrift.folder / "bin"
    folder.mkdir()
    for name in ("env", "apt-get", "apt-config"):
        (folder / name).symlink_to(shutil.which(name))
    options = ("--target", "count", "--bench", "getpid", "--boots", 1, "--out", "run")
    done = kerndrift("run", "--kernel", kernels[0], *options, PATH=str(folder))
    assert "has no qemu-system-x86_64" in done.stderr
    assert kerndrift.boots("run")[0]["benchmarks"][0]["primary"] == "instructions"


def test_with_no_qemu_that_has_plugins_a_run_says_what_is_lost(kerndrift, kernels):
    stand_in(kerndrift, NO_PLUGINS)
    Path(kerndrift.env["XDG_CACHE_HOME"], "kerndrift/programs").unlink()
    options = ("--target", "count", "--bench", "getpid", "--boots", 1, "--out", "run", "--offline")
    done = kerndrift("run", "--kernel", kernels[0], *options)
    assert "invalid option" in done.stderr and "no explain" in done.stderr
    (result,) = kerndrift.boots("run")[0]["benchmarks"]
    assert (result["primary"], result["events"]) == ("icount", None)
    line = kerndrift.refusal("explain", "getpid", kernels[0], "--offline")
    assert "invalid option" in line and "Go online" in line


def test_an_unknown_suite_is_named(kerndrift, kernels):
    flags = ("run", "--kernel", kernels[0], "--target", "count")
    assert "'sid'?" in kerndrift.refusal(*flags, KERNDRIFT_QEMU="debian:sidd")


def test_the_plugin_needs_nothing_recent_of_glibc():
    """A fetched QEMU brings its own, which may be older than this machine's."""
    for plugin in (ROOT / "build").glob("kerndrift-plugin*.so"):
        needs = subprocess.check_output(["objdump", "-p", os.fspath(plugin)], text=True).split()
        versions = [word.removeprefix("GLIBC_") for word in needs if word.startswith("GLIBC_")]
        assert versions and all(int(version.split(".")[1]) <= 36 for version in versions)
