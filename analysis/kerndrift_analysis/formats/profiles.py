"""Profiles: where an operation's instructions went, by call path."""

import gzip
import re
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ..base import inputs
from . import stored
from .records import FORMAT, Figure, Tally

ARTIFACT = "profile.json.gz"
DEFERRED = "[deferred]"
"""The node under which RCU callbacks, softirqs and kernel threads work for the operation."""


class Node(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One function on one call path. The figures leave out its callees."""

    parent: int
    """The index of an earlier node, or -1."""
    function: str
    in_kernel: bool
    instructions: Tally
    calls: Tally
    events: dict[str, Tally]
    waited: Tally = 0
    """Guest nanoseconds with nothing to run, while a task slept here."""
    simulated: dict[str, Figure] = {}
    """By metric. These are not rounded to whole numbers, as a rare miss can cost much."""


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """Its parts add up to the sample's `icount`, less what it waited."""

    instructions: int
    interrupts: int
    """The instructions of interrupts and of kernel threads."""
    repeats: int
    """The executions of `rep` instructions beyond each one's first."""
    foreign: int = 0
    """What an app or a command ran in userspace."""


class Line(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A cache line that moves between CPUs, or the same line of many objects of one kind."""

    sharing: Literal["true", "false"]
    transfers: Figure
    kind: Literal["static", "per-cpu", "slab", "page", "node", "user", "unknown"]
    symbol: str = ""
    cache: str = ""
    """The slab cache, by the name of the first that was made if others are `merged` with it."""
    merged: bool = False
    struct: str = ""
    offset: int | None = None
    """Of the line in its variable or object. For user memory, its address."""
    written: tuple[str, ...] = ()
    used: tuple[str, ...] = ()
    """The members or variables that one CPU wrote, and that the next one went on to use."""
    writers: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    """The functions that wrote it last and those that fetched it, most often first. One that only
    locks or copies is given as `CALLER > NAME`."""


class Address(Struct, frozen=True, array_like=True, gc=False):
    """One instruction of the kernel, and how often it ran in the mean sample."""

    address: Annotated[str, Meta(pattern=r"^[0-9a-f]{1,16}$")]
    function: str
    times: Figure


class Profile(Struct, frozen=True, omit_defaults=True):
    typical: int
    """The sample at the lower quartile."""
    samples: tuple[Sample, ...]
    nodes: tuple[Node, ...]
    """The mean of all samples if the result is `averaged`, and else the typical one."""
    lines: tuple[Line, ...] = ()
    """Of the mean sample, those that move most often first."""
    addresses: tuple[Address, ...] = ()
    """Only if the boot's settings asked for them."""

    def __post_init__(self) -> None:
        if not all(-1 <= node.parent < index for index, node in enumerate(self.nodes)):
            raise ValueError("a node comes before its parent")
        if not 0 <= self.typical < max(1, len(self.samples)):
            raise ValueError("the typical sample does not exist")


class ProfileFile(Struct, frozen=True):
    """The profiles of one boot, by benchmark."""

    format: int
    benchmarks: dict[str, Profile]

    def __post_init__(self) -> None:
        # The plugin gives such a profile for a benchmark that did not run, but none is stored.
        for name, profile in self.benchmarks.items():
            if not profile.samples:
                raise ValueError(f"{name} has no samples")


def encode(profiles: dict[str, Profile]) -> bytes:
    return gzip.compress(
        msgspec.json.encode(ProfileFile(FORMAT, profiles)), compresslevel=3, mtime=0
    )


def decode(data: bytes) -> dict[str, Profile]:
    """For what `encode` has just made. `read` checks what was stored."""
    return msgspec.json.decode(gzip.decompress(data), type=ProfileFile).benchmarks


def read(path: Path) -> dict[str, Profile]:
    with inputs.reading(f"the profile {path}", "Measure again"):
        return stored.read(path, ProfileFile, stored.SMALL_OBJECT).benchmarks


class _Tree(Struct, frozen=True):
    nodes: tuple[Node, ...]
    lines: tuple[Line, ...] = ()


class _Trees(Struct, frozen=True):
    benchmarks: dict[str, _Tree]


def read_trees(path: Path) -> dict[str, Profile]:
    """As `read`, but without the samples, which take as long to decode as all the rest."""
    with inputs.reading(f"the profile {path}", "Measure again"):
        found = stored.read(path, _Trees, stored.SMALL_OBJECT).benchmarks
        try:
            return {name: Profile(0, (), one.nodes, one.lines) for name, one in found.items()}
        except ValueError as error:
            raise inputs.Unreadable(str(error)) from error


def canonical(symbol: str) -> str:
    """Drop what compilers add (.isra.0, .constprop.1, .cold), and allocation profiling's."""
    return re.sub(r"(?<=.)(_noprof)?(\..*)?$", "", symbol) or "[unnamed]"


def function_names(listing: str) -> frozenset[str]:
    """Return the canonical names of the functions in a System.map or in /proc/kallsyms."""
    return frozenset(n.removesuffix("_noprof") for n in re.findall(r" [tTwW] ([^.\s]+)", listing))


def deferred(profile: Profile) -> int:
    """Return the instructions of the work that the operation left to others."""
    below: list[bool] = []
    for node in profile.nodes:
        below.append(node.function == DEFERRED or (node.parent >= 0 and below[node.parent]))
    return sum(node.instructions for node in compress(profile.nodes, below))
