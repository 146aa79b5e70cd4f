"""Which of LEBench's tests is which benchmark. They are matched by size, not by name."""

import re
from dataclasses import dataclass

TITLE = "OS Benchmark experiment"
HEADING = "Test Name:"

_THEIRS = "lebench-"
_OURS = re.compile(r"kerndrift:(.+)@([0-9]{1,15})", re.IGNORECASE)


@dataclass(frozen=True)
class Test:
    name: str
    """As LEBench spells it."""
    benchmark: str
    size: int = 0

    @property
    def has_counterpart(self) -> bool:
        return not self.benchmark.startswith(_THEIRS)


_FILE_SIZES = (
    ("small", "small", 1),
    ("mid", "med", 10),
    ("big", f"{_THEIRS}big", 1000),
    ("huge", "big", 10000),
)

TESTS = (
    Test("ref", f"{_THEIRS}ref"),
    Test("cpu", f"{_THEIRS}cpu"),
    Test("getpid", "getpid"),
    Test("context siwtch", "context-switch"),
    *(Test(call, call, 1) for call in ("send", "recv")),
    *(Test(f"big {call}", f"big-{call}", 96000) for call in ("send", "recv")),
    Test("fork", "fork"),
    Test("thr create", "thread-create"),
    Test("big fork", f"{_THEIRS}big-fork", 6000),
    Test("huge fork", "big-fork", 12000),
    *(
        Test(f"{theirs} {call}", f"{ours}-{call.replace(' ', '')}", pages)
        for theirs, ours, pages in _FILE_SIZES
        for call in ("write", "read", "mmap", "munmap", "page fault")
    ),
    *(Test(call, call, 10) for call in ("select", "poll", "epoll")),
    *(Test(f"{call} big", f"big-{call}", 1000) for call in ("select", "poll", "epoll")),
)


def _key(name: str) -> str:
    # Not hyphens: big-read is a benchmark of ours, and ten times the size of its `big read`.
    return re.sub(r"[\s_]", "", name.lower()).replace("siwtch", "switch")


_BY_NAME = {_key(test.name): test for test in TESTS}
_BY_BENCHMARK = {(test.benchmark, test.size): test for test in TESTS}


def by_name(name: str) -> Test:
    """Return the test that a row names. One of unknown size never gets a benchmark's name."""
    if known := _BY_NAME.get(_key(name)):
        return known
    if ours := _OURS.fullmatch(name):
        return Test(name, ours[1], int(ours[2]))
    slug = _THEIRS + "-".join(name.lower().split())
    taken = any(test.benchmark == slug for test in TESTS)
    return Test(name, f"{slug}-unsized" if taken else slug)


def by_benchmark(benchmark: str, size: int) -> Test:
    """Return LEBench's test of that size, or else one whose name `by_name` reads back."""
    own = Test(f"kerndrift:{benchmark}@{size}", benchmark, size)
    return _BY_BENCHMARK.get((benchmark, size), own)
