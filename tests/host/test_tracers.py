"""The tracing experiments' declarations, and fetching bpftrace and DTrace."""

import subprocess

import pytest

from kerndrift.host import program_cache
from kerndrift.kernels import Options
from kerndrift.spec import catalog
from kerndrift.workloads import debian_programs
from kerndrift_analysis.base.errors import InputError
from support.bench import results as listed

TRACERS = ("bpftrace", "dtrace")
EXPERIMENTS = [
    *("control", "kprobe", "kretprobe", "tracepoint-entry", "tracepoint-exit", "uprobe"),
    *("uretprobe", "filter", "map", "single-key", "string-key", "two-keys", "kernel-stack"),
    *("user-stack", "histogram", "timing", "multiple", "per-event"),
]


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_set_has_the_papers_experiments_and_is_not_part_of_all(tracer):
    control, *others = chosen = catalog.select([tracer])
    assert [one.name for one in chosen] == [f"{tracer}-{name}" for name in EXPERIMENTS]
    assert not control.control and {one.control for one in others} == {control.name}
    assert not set(chosen) & set(catalog.select(["all"]))


def test_the_binary_alone_says_where_the_tracers_come_from():
    found = listed(*TRACERS)
    assert len(found) == 2 * len(EXPERIMENTS)
    for row in found.values():
        assert row["status"] == "skipped" and "use kerndrift run" in row["reason"]


def test_dtrace_comes_from_sid_with_all_that_it_loads():
    wanted = catalog.benchmarks()["dtrace-control"].programs
    folder = program_cache.folder(debian_programs.fetch(wanted, Options()))
    loader = (folder / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", folder)
    loaded = subprocess.check_output([*loader, "--list", folder / "dtrace"], text=True)
    paths = [line.split()[2] for line in loaded.splitlines() if "=>" in line]
    assert any("libdtrace" in path for path in paths)
    assert all(path.startswith(f"{folder}/") for path in paths)
    assert (folder / "bpf_dlib.o").read_bytes().startswith(b"\x7fELF")


def test_a_package_that_sid_lacks_is_named():
    with pytest.raises(InputError, match="no package kerndrift-absent in sid"):
        debian_programs.fetch("sid kerndrift-absent:usr/bin/absent", Options())
