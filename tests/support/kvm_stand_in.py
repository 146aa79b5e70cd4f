"""A QEMU that takes what target kvm asks for, and emulates it."""

import json
import shutil
import sys

import pytest

WRAPPER = """#!{python}
import json, os, pathlib, sys, time

words = sys.argv[1:]
if "kvm" in words:
    parameters = words.index("-append") + 1
    with open({log!r}, "a") as log:
        print(json.dumps(words[parameters]), file=log)
    if os.environ.get("KVM_HANGS"):
        time.sleep(600)
    words[words.index("kvm")], words[words.index("host,+invtsc")] = "tcg", "Haswell-noTSX"
    # Spare the emulator the kernel's unpacking and self-tests.
    image = words.index("-kernel") + 1
    words[image] = str(pathlib.Path(words[image]).with_name("vmlinux"))
    words[parameters] += " cryptomgr.notests no_timer_check"
os.execv({qemu!r}, [{qemu!r}, *words])
"""
# How long the trial guest is given suits real KVM, and neither a busy emulator nor a known hang.
MAIN = """
import os, sys
from kerndrift.cli.main import main
from kerndrift.targets import kvm
assert kvm._TRIAL_SECONDS
kvm._TRIAL_SECONDS = 1 if os.environ.get("KVM_HANGS") else 300
sys.exit(main())
"""


@pytest.fixture
def kvm_boots(kerndrift, tmp_path):
    """Install the stand-in, and return a reader of the parameters of each guest asked of it."""
    wrapper, log = tmp_path / "qemu", tmp_path / "kvm.log"
    qemu = shutil.which("qemu-system-x86_64")
    wrapper.write_text(WRAPPER.format(python=sys.executable, log=str(log), qemu=qemu))
    wrapper.chmod(0o755)
    kerndrift.env["KERNDRIFT_QEMU"] = str(wrapper)
    kerndrift.command = lambda *arguments: [sys.executable, "-c", MAIN, *map(str, arguments)]
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]
