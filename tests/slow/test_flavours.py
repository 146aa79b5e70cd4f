"""Debian's generic, cloud and realtime kernels boot and run the core set."""

import re
from contextlib import suppress

import pytest

from kerndrift.kernels import Options
from kerndrift.kernels.mirror import PackageGone, apt, package_index
from kerndrift.kernels.sources import debian


def images(flavour):
    """Return the signed images of a flavour in all suites, oldest first."""
    lists = package_index.current(Options(), insist=lambda: True).lists
    pattern = rf"linux-(?:image|binary)-\d+\.\d+\.\d\S*(?<!-cloud)(?<!-rt)-{flavour}"
    # From 6.19 on, linux-image only depends on the package with the image.
    found = [package for package in apt.scan(lists, pattern) if package.size > 1e6]
    return sorted(found, key=lambda package: debian.version_key(package.version))


def boots(kerndrift, package, benchmarks):
    deb = debian.fetch_package(package.name, Options(), package.version)
    flags = ("--target", "count", "--bench", benchmarks, "--out", package.name)
    kerndrift("run", "--kernel", deb, *flags)
    for boot in kerndrift.boots(package.name):
        assert boot["environment"]["release"] in package.name
        assert {row["primary"] for row in boot["benchmarks"]} == {"instructions"}
    return kerndrift.boots(package.name)


@pytest.mark.parametrize("age", [0, -1], ids=["oldest", "newest"])
@pytest.mark.parametrize("flavour", ["amd64", "cloud-amd64", "rt-amd64"])
def test_each_flavour_runs_the_core_set(kerndrift, flavour, age):
    assert boots(kerndrift, images(flavour)[age], "core")


def test_the_last_realtime_kernel_of_each_line_boots_the_fast_way(kerndrift):
    packages = images("rt-amd64")
    lines = [re.match(r"\d+\.\d+", package.version)[0] for package in packages]
    booted = set()
    for line, package in zip(reversed(lines), reversed(packages), strict=True):
        # A mirror may list a package that it no longer holds.
        with suppress(PackageGone):
            if line not in booted:
                assert not any(boot["slow_boot"] for boot in boots(kerndrift, package, "getpid"))
                booted.add(line)
    assert booted == set(lines)
