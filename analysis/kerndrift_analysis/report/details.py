"""What a cell opens on, packed by benchmark. The page sets any two variants against each other."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ..base.errors import InputError
from ..compare.sides import Side
from ..explain.calltree import Function
from ..explain.explanation import counters, middle_first
from ..formats import profiles
from ..formats.profiles import Profile, canonical
from ..formats.records import Result
from .levels import Figures, figures
from .maps import Map
from .metrics import Lens

_MOST_CURVES = 5


class Tree(Struct, frozen=True):
    """The middle boot's profile, as columns."""

    parents: list[int]
    functions: list[int]
    """Twice a function's number, plus one for a piece that a compiler split off."""
    instructions: list[int]
    events: dict[int, dict[str, int]]
    ranges: dict[int, tuple[int, int]]
    """By function, where the seeds disagree: its least and most instructions."""


class Measured(Struct, frozen=True, kw_only=True):
    figures: dict[str, Figures]
    curves: list[Sequence[float]]
    """The quantiles of a few boots, from the fastest boot to the slowest."""
    curve_unit: str
    counters: dict[str, float]
    operations: int
    tree: Tree | None


class Benchmark(Struct):
    functions: list[tuple[str, bool]] = []
    """Each with whether it is the kernel's."""
    sides: list[Measured] = []


class _Numbering(dict[tuple[str, bool], int]):
    """From a symbol to its entry in Tree.functions."""

    def __init__(self) -> None:
        self.functions: dict[Function, int] = {}

    def __missing__(self, symbol: tuple[str, bool]) -> int:
        function = Function(canonical(symbol[0]), symbol[1])
        number = self.functions.setdefault(function, len(self.functions))
        self[symbol] = 2 * number + ("." in symbol[0])
        return self[symbol]


def _totals(profile: Profile, numbers: _Numbering) -> dict[int, int]:
    totals: dict[int, int] = defaultdict(int)
    for node in profile.nodes:
        totals[numbers[node.function, node.in_kernel] >> 1] += node.instructions
    return totals


def _tree(ranked: list[Profile], numbers: _Numbering) -> Tree:
    nodes = ranked[0].nodes
    ranges = {}
    if others := [profile for profile in ranked[1:] if profile.nodes != nodes]:
        seeds = [_totals(profile, numbers) for profile in (ranked[0], *others)]
        for function, _ in {
            item for other in seeds[1:] for item in other.items() ^ seeds[0].items()
        }:
            counts = [totals.get(function, 0) for totals in seeds]
            ranges[function] = min(counts), max(counts)
    return Tree(
        [node.parent for node in nodes],
        [numbers[node.function, node.in_kernel] for node in nodes],
        [node.instructions for node in nodes],
        {place: node.events for place, node in enumerate(nodes) if node.events},
        ranges,
    )


def _curves(results: list[Result]) -> tuple[list[Sequence[float]], str]:
    drawn = [
        metric
        for result in results
        for name in [result.primary if result.metrics[result.primary].quantiles else "time"]
        if (metric := result.metrics.get(name)) and metric.quantiles
    ]
    drawn.sort(key=lambda metric: metric.value)
    if len(drawn) > _MOST_CURVES:
        drawn = [drawn[n * (len(drawn) - 1) // (_MOST_CURVES - 1)] for n in range(_MOST_CURVES)]
    # Every second one of 51 is still evenly spaced from the minimum to the maximum.
    halved = [m.quantiles[::2] if len(m.quantiles) == 51 else m.quantiles for m in drawn]
    return list(halved), drawn[0].unit if drawn else ""


def _measured(side: Side, name: str, lenses: Sequence[Lens], tree: Tree | None) -> Measured:
    results = side.results(name)
    good = [result for result in results if result.status == "ok"]
    curves, unit = _curves(good)
    return Measured(
        figures={lens.name: found for lens in lenses if (found := figures(results, lens))},
        curves=curves,
        curve_unit=unit,
        counters=counters(good),
        operations=max((result.batch for result in good), default=1),
        tree=tree,
    )


def details(heat: Map) -> tuple[list[Benchmark], list[str]]:
    """Return an entry for each benchmark, and a note for each profile that cannot be read."""
    notes = []

    def read(path: Path) -> dict[str, Profile]:
        try:
            return profiles.read(path)
        except InputError as error:
            notes.append(str(error))
            return {}

    found = [Benchmark() for _ in heat.benchmarks]
    numberings = [_Numbering() for _ in heat.benchmarks]
    for side in heat.sides:
        read_once = functools.cache(read)
        for name, benchmark, numbers in zip(heat.benchmarks, found, numberings, strict=True):
            ranked = middle_first(side, name, read_once)
            tree = _tree(ranked, numbers) if ranked else None
            benchmark.sides.append(_measured(side, name, heat.lenses, tree))
    for benchmark, numbers in zip(found, numberings, strict=True):
        benchmark.functions = [
            (str(function), function.in_kernel) for function in numbers.functions
        ]
    return found, notes
