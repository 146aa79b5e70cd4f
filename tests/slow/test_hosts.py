"""The README's first commands, on bare systems of the Debian releases that it names."""

import json
import shutil
import subprocess

import pytest

from support import debian_root
from support.tool import ROOT

pytestmark = pytest.mark.xdist_group("hosts")


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Return a function that gives a suite's root, with a checkout in it."""
    subprocess.run([ROOT / "run.sh", "setup", "host-test"], check=True)
    folder = tmp_path_factory.mktemp("roots")

    def root_of(suite):
        if not (folder / suite).exists():
            debian_root.make(suite, folder / suite)
            debian_root.copy_checkout(folder / suite)
        return folder / suite

    yield root_of
    shutil.rmtree(folder)


def succeeds(root, *command):
    done = debian_root.run(root, *command, capture_output=True, text=True, timeout=7200)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]
    return done


@pytest.mark.parametrize("suite", ["trixie", "sid"])
def test_run_sh_alone_runs_the_default_plan_with_the_plugin(bare, suite):
    root = bare(suite)
    assert not (root / "usr/bin/cc").is_symlink() and not (root / "usr/bin/python3").is_symlink()
    # With KVM it would time, and so show nothing of the plugin.
    done = succeeds(
        root, "sh", "-c", "! [ -e /dev/kvm ] || mount --bind /dev/null /dev/kvm; ./run.sh"
    )
    assert "Warning" not in done.stderr.rpartition("run.sh: building")[2]
    assert "Debian's QEMU" not in done.stderr

    (run,) = (root / "kerndrift/results").glob("2*")
    assert (run / "report.html").exists() and "getpid" in done.stdout
    boots = [json.loads(path.read_text()) for path in run.glob("boots/*.boot.json")]
    counted = [boot for boot in boots if boot["qemu"]]
    assert len({boot["request"]["variant"]["name"] for boot in counted}) == 5
    for boot in counted:
        assert "profile" in boot["artifacts"]
        assert {row["primary"] for row in boot["benchmarks"]} == {"instructions"}


def test_the_tests_pass_on_debian_13(bare):
    assert " passed" in succeeds(bare("trixie"), "./run.sh", "test").stdout
