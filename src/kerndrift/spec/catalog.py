"""The benchmarks that the binary declares, and choosing among them and a plan's own."""

import functools
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import msgspec

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats import labels
from kerndrift_analysis.formats.benchmarks import Benchmark as Benchmark
from kerndrift_analysis.formats.labels import Label
from kerndrift_analysis.formats.records import Task

from ..host.paths import binary
from . import limits, robot_names

COMMANDS = "commands"
SCALING = "scaling"
USUAL_WORKERS = 2

Own = Mapping[str, Sequence[Benchmark]]
"""The benchmarks of each of a plan's commands. Only a C file can have several."""


class _Listing(msgspec.Struct):
    benchmarks: list[Benchmark]
    command: Benchmark
    stressor: Benchmark


@functools.cache
def _listing() -> _Listing:
    command = [str(binary("kerndrift-bench")), "--list", "--json"]
    listing = subprocess.run(command, check=True, capture_output=True).stdout
    return msgspec.json.decode(listing, type=_Listing)


@functools.cache
def benchmarks() -> dict[str, Benchmark]:
    return {row.name: row for row in _listing().benchmarks}


def of_command(is_stressor: bool) -> Benchmark:
    return _listing().stressor if is_stressor else _listing().command


def declared(task: Task) -> Benchmark:
    if task.declared:
        return task.declared
    if task.program and (task.program.run or task.program.kind):
        return of_command(task.program.kind == "stressor")
    return benchmarks()[task.name]


def takes_workers(benchmark: Benchmark) -> bool:
    return benchmark.workers or (benchmark.external and benchmark.set == COMMANDS)


def _matches(patterns: Iterable[str], own: Own) -> Iterator[tuple[list[Benchmark], Label]]:
    """Yield what each pattern stands for, with the parameters that it names."""
    known = [*benchmarks().values(), *(b for group in own.values() for b in group)]
    for typed in (part.strip() for parts in patterns for part in parts.split(",")):
        pattern, workers, size = label = labels.split(typed)
        found = [
            b
            for b in known
            if pattern == b.set
            or fnmatchcase(b.name, pattern)
            or b in own.get(pattern, ())
            or (pattern == "all" and not b.only_by_name)
        ]
        if not found:
            valid = {name for b in known for name in (b.name, b.set)}
            hint = suggest(pattern, valid, "See kerndrift list benchmarks.")
            hint = robot_names.hint(pattern, valid) or hint
            if "/" in pattern:
                hint = (
                    "Only a C file is compiled. Build it, and name it with --command NAME=PROGRAM."
                )
            raise InputError(f"no benchmark or set is named '{pattern}'. {hint}")
        if workers and not any(map(takes_workers, found)):
            raise InputError(f"{pattern} has no workers. Leave out '@{workers}'.")
        limits.require(workers, limits.WORKERS, typed, "workers", "Ask for fewer")
        limits.require(size, limits.SIZE, typed, "as its size", "Ask for less")
        yield found, label


def _require_size(benchmark: Benchmark) -> None:
    if not benchmark.size_unit:
        remedy = "See kerndrift list benchmarks"
        if benchmark.set == COMMANDS:
            remedy = "Put {size} among its arguments" if benchmark.external else "Give it a .size"
        raise InputError(f"{benchmark.name} has no size to set. {remedy}.")


def sweep(
    patterns: Iterable[str],
    own: Own | None = None,
    workers: Sequence[int] = (),
    sizes: Mapping[str, Sequence[int]] | None = None,
) -> list[tuple[Benchmark, Task]]:
    """Return each benchmark that the patterns stand for, with each size and number of workers.

    Of two patterns that give one benchmark its sizes, the later counts.
    """
    own = own or {}
    sized = {b: own_sizes for key, own_sizes in (sizes or {}).items() for b in select([key], own)}
    chosen: dict[Benchmark, set[tuple[int, int, bool]]] = defaultdict(set)
    for benchmark in sized:
        _require_size(benchmark)
    for found, named in _matches(patterns, own):
        for benchmark in found:
            if named.size:
                _require_size(benchmark)
            counts = [named.workers] if named.workers else workers
            counts = (
                counts
                if counts and takes_workers(benchmark)
                else [USUAL_WORKERS * benchmark.workers]
            )
            each = {named.size} if named.size else set(sized.get(benchmark, [0]))
            swept = bool(named.size) or len(each) > 1
            chosen[benchmark] |= {(size, count, swept) for size in each for count in counts}
    return [
        (benchmark, Task(name=benchmark.name, size=size, swept=swept, workers=count))
        for benchmark in (*benchmarks().values(), *(b for group in own.values() for b in group))
        for size, count, swept in sorted(chosen[benchmark])
    ]


def select(patterns: Iterable[str], own: Own | None = None) -> list[Benchmark]:
    """Return what these names, globs and sets stand for: the binary's, then a plan's own."""
    return list(dict.fromkeys(benchmark for benchmark, _ in sweep(patterns, own)))


def lacking_controls(patterns: Iterable[str], own: Own) -> list[str]:
    """Return the controls of the chosen benchmarks that are not chosen themselves."""
    chosen = select(patterns, own)
    names = {benchmark.name for benchmark in chosen}
    return list(dict.fromkeys(b.control for b in chosen if b.control and b.control not in names))
