"""What a cell opens on, packed by benchmark."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from ..base.errors import InputError
from ..compare.lenses import Lens
from ..compare.sides import Side
from ..explain import lines
from ..explain.calltree import Folds, Symbols, is_thunk, only_in
from ..explain.explanation import counters, middle_first
from ..explain.lines import LineChange
from ..formats import profiles
from ..formats.metrics import TRANSFERS
from ..formats.profiles import Line, Profile
from ..formats.records import Result
from .levels import Figures, figures
from .maps import Map
from .trees import Tree, Trees, middle_counts

_MOST_CURVES = 5
_MOST_LINES = 12


class Measured(Struct, frozen=True, kw_only=True):
    figures: dict[str, Figures]
    curves: list[Sequence[float]]
    """The quantiles of a few boots, from the fastest boot to the slowest."""
    curve_unit: str
    counters: dict[str, float]
    counts: dict[str, float]
    """All that the model weighs, of the boot whose modelled time is the middle one."""
    trees: dict[str, Tree]
    """By metric."""


class Benchmark(Struct):
    functions: list[tuple[str, bool]] = []
    """Each with whether it is a thunk."""
    sides: list[Measured] = []
    folds: dict[str, dict[str, tuple[Folds, Folds]]] = {}
    """By pair of sides with different kernels, and by metric."""
    only_in: dict[str, list[list[int]]] = {}
    """By pair of sides: the functions that only the one kernel has, and only the other."""
    lines: dict[str, tuple[LineChange, ...]] = {}
    """By pair of sides, or by side: the cache lines that move most."""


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


def _measured(side: Side, name: str, lenses: Sequence[Lens], trees: dict[str, Tree]) -> Measured:
    results = side.results(name)
    good = [result for result in results if result.status == "ok"]
    curves, unit = _curves(good)
    middle = middle_counts(lenses[0].model, side, name)
    return Measured(
        figures={lens.name: found for lens in lenses if (found := figures(results, lens))},
        curves=curves,
        curve_unit=unit,
        counters=counters(good),
        counts={term: n for term, n in middle[1].items() if n} if middle else {},
        trees=trees,
    )


def _lines(heat: Map, sides: dict[int, Sequence[Line]]) -> dict[str, tuple[LineChange, ...]]:
    pairs = dict.fromkeys(pair for view in heat.views for pair in view.pairs) if sides else {}
    most = {place: own[:_MOST_LINES] for place, own in sides.items()}
    found = {str(place): lines.changes(own, own) for place, own in most.items()}
    for a, b in pairs:
        if a in sides and b in sides:
            found[f"{a}-{b}"] = lines.changes(sides[a], sides[b])[:_MOST_LINES]
    return found


def details(
    heat: Map, symbols: Callable[[Side, Side], tuple[Symbols, Symbols]]
) -> tuple[list[Benchmark], list[str]]:
    """Return an entry for each benchmark, and a note for each profile that cannot be read."""
    notes = []

    def read(path: Path) -> dict[str, Profile]:
        try:
            return profiles.read_trees(path)
        except InputError as error:
            notes.append(str(error))
            return {}

    found = {name: Benchmark() for name in heat.benchmarks}
    trees = {name: Trees(name, heat.lenses[0].model) for name in found}
    moving: dict[str, dict[int, Sequence[Line]]] = {name: {} for name in found}
    for place, side in enumerate(heat.sides):
        read_once = functools.cache(read)
        for name, benchmark in found.items():
            own = {}
            if ranked := middle_first(side, name, read_once):
                if TRANSFERS in side.measured[name].metrics:
                    moving[name][place] = ranked[0].lines
                own = trees[name].add(place, side, ranked, read_once)
            benchmark.sides.append(_measured(side, name, heat.lenses, own))
    ran = {function.name for one in trees.values() for function in one.numbers}
    for a, b in dict.fromkeys(pair for view in heat.views for pair in view.pairs) if ran else ():
        one, other = (names & ran for names in symbols(heat.sides[a], heat.sides[b]))
        sole = only_in(one, other), only_in(other, one)
        for name, benchmark in found.items() if any(sole) else ():
            pair = f"{a}-{b}"
            benchmark.folds[pair], benchmark.only_in[pair] = trees[name].inlining(a, b, sole)
    for name, benchmark in found.items():
        benchmark.lines = _lines(heat, moving[name])
        benchmark.functions = [(str(one), is_thunk(one)) for one in trees[name].numbers]
    return list(found.values()), notes
