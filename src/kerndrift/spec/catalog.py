"""The benchmarks that the binary declares."""

import functools
import subprocess
from collections.abc import Iterable
from fnmatch import fnmatchcase

import msgspec

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Task

from ..host.paths import binary

COMMANDS = "commands"


class Benchmark(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    set: str
    summary: str
    revision: int
    size: int
    size_unit: str
    memory_per_size: int
    two_cpus: bool
    samples: int
    count_samples: int
    seconds: int
    count_size: int
    external: bool
    programs: str
    control: str
    only_by_name: bool


class _Listing(msgspec.Struct):
    benchmarks: list[Benchmark]
    command: Benchmark


@functools.cache
def _listing() -> _Listing:
    command = [str(binary("kerndrift-bench")), "--list", "--json"]
    listing = subprocess.run(command, check=True, capture_output=True).stdout
    return msgspec.json.decode(listing, type=_Listing)


@functools.cache
def benchmarks() -> dict[str, Benchmark]:
    return {row.name: row for row in _listing().benchmarks}


def declared(task: Task) -> Benchmark:
    return _listing().command if task.program and task.program.run else benchmarks()[task.name]


def select(patterns: Iterable[str], commands: Iterable[str] = ()) -> list[Benchmark]:
    """Return what these names, globs and sets stand for: the binary's, then a plan's commands."""
    own = (msgspec.structs.replace(_listing().command, name=n, set=COMMANDS) for n in commands)
    known = [*benchmarks().values(), *own]
    chosen: set[Benchmark] = set()
    for pattern in (part.strip() for typed in patterns for part in typed.split(",")):
        found = {b for b in known if pattern == b.set or fnmatchcase(b.name, pattern)}
        found |= {b for b in known if pattern == "all" and not b.only_by_name}
        if not found:
            valid = {name for b in known for name in (b.name, b.set)}
            hint = suggest(pattern, valid, "See kerndrift list benchmarks.")
            raise InputError(f"no benchmark or set is named '{pattern}'. {hint}")
        chosen |= found
    return [benchmark for benchmark in known if benchmark in chosen]


def lacking_controls(patterns: Iterable[str], commands: Iterable[str] = ()) -> list[str]:
    """Return the controls of the chosen benchmarks that are not chosen themselves."""
    chosen = select(patterns, commands)
    names = {benchmark.name for benchmark in chosen}
    return list(dict.fromkeys(b.control for b in chosen if b.control and b.control not in names))
