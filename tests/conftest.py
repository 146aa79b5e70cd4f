"""The fixtures that tests of every folder use."""

import signal

import pytest

from kerndrift.kernels import Options, sources
from kerndrift.kernels.sources import debian
from support.tool import ROOT, Tool, own_cache

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


pytest_plugins = ["support.kvm_stand_in", "support.wheels"]


def pytest_itemcollected(item):
    if item.path.parent.name == "slow":
        item.add_marker("slow")


@pytest.fixture(scope="session")
def kernels():
    """The pinned names of the oldest and the newest Debian kernel, whichever those are today."""
    options = Options()
    lines = debian.lines(options)
    return [sources.resolve(f"debian:{line}", options)[0].pinned for line in (lines[0], lines[-1])]


@pytest.fixture
def kerndrift(tmp_path):
    with own_cache() as env:
        yield Tool(tmp_path, env)


@pytest.fixture
def faulty(kerndrift):
    """kerndrift with the benchmarks of tests/c/faulty_ops.c."""
    kerndrift.env["KERNDRIFT_PROGRAMS"] = str(ROOT / "build/tests")
    return kerndrift
