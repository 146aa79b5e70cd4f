"""A benchmark's call trees as the page takes them: in instructions, and in modelled time."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

from msgspec import Struct

from ..compare import modelled
from ..compare.model import can_model, cycles_of_one
from ..compare.sides import Side
from ..explain import split
from ..explain.calltree import Columns, Folds, Function, Symbols, folds, function_of
from ..formats.metrics import MODELLED, TRANSFERS
from ..formats.models import Model
from ..formats.profiles import Profile

INSTRUCTIONS = "instructions"
_SHARED = Function("[transfers]", False)
_DIGITS = 2

Read = Callable[[Path], dict[str, Profile]]


class Tree(Struct, frozen=True, omit_defaults=True):
    """The profile of the boot whose figure is the middle one, as columns."""

    parents: list[int]
    functions: list[int]
    instructions: list[int]
    operations: int
    """How many it is of: the requests of an app's sample."""
    events: list[tuple[int, dict[str, int]]] = []
    ranges: dict[int, tuple[int, int]] = {}
    """By function, where the seeds disagree: its least and most instructions."""
    times: dict[str, list[float]] = {}
    """By part of the model: each node's nanoseconds, beside those of its instructions."""


def _totals(profile: Profile) -> dict[Function, int]:
    totals: dict[Function, int] = defaultdict(int)
    for node in profile.nodes:
        totals[function_of(node.function, node.in_kernel)] += node.instructions
    return totals


def middle_counts(model: Model, side: Side, benchmark: str) -> tuple[int, dict[str, float]] | None:
    """Return the place and the counts of the boot whose modelled time is the middle one."""
    own = side.measured[benchmark]
    if not own.good or not all(map(can_model, own.good)):
        return None
    (every,) = modelled.comparable_counts(own)
    counts = modelled.middle(model, every)
    return every.index(counts), counts


class Trees:
    """One benchmark's, on every side. They number their functions in common."""

    def __init__(self, benchmark: str, model: Model) -> None:
        self.numbers: dict[Function, int] = defaultdict(count().__next__)
        self._benchmark, self._model = benchmark, model
        self._columns: dict[str, dict[int, Columns]] = {INSTRUCTIONS: {}, MODELLED: {}}

    def add(self, place: int, side: Side, ranked: list[Profile], read: Read) -> dict[str, Tree]:
        """Return a side's trees by metric. `ranked` starts with the middle of its instructions."""
        own = self._columns[INSTRUCTIONS][place] = Columns(ranked[0])
        good = side.measured[self._benchmark].good
        by_count = sorted(good, key=lambda result: result.metrics[result.primary].value)
        batch = by_count[(len(good) - 1) // 2].batch if good else 1
        found = {INSTRUCTIONS: self._counted(own, ranked, batch)}
        middle = middle_counts(self._model, side, self._benchmark)
        if middle and (profile := split.profile_of(side, self._benchmark, middle[0], read)):
            other = own if profile.nodes is ranked[0].nodes else Columns(profile)
            self._columns[MODELLED][place] = other
            found[MODELLED] = self._modelled(other, profile, middle[1], good[middle[0]].batch)
            other.sources.clear()
        own.sources.clear()  # All sides' nodes would take a gigabyte.
        return found

    def _counted(self, tree: Columns, ranked: list[Profile], batch: int) -> Tree:
        ranges = {}
        if others := [profile for profile in ranked[1:] if profile.nodes != ranked[0].nodes]:
            seeds = [_totals(profile) for profile in (ranked[0], *others)]
            differing = {item for other in seeds for item in other.items() ^ seeds[0].items()}
            for function, _ in sorted(differing):
                counts = [totals.get(function, 0) for totals in seeds]
                ranges[self.numbers[function]] = min(counts), max(counts)
        events = [(place, node.events) for place, node in tree.sources if node.events]
        functions = [self.numbers[function] for function in tree.functions]
        return Tree(tree.parents, functions, tree.instructions, batch, events, ranges)

    def _modelled(
        self, tree: Columns, profile: Profile, counted: Iterable[str], batch: int
    ) -> Tree:
        weights = {name: cycles_of_one(self._model, name) / self._model.ghz for name in counted}
        times = split.by_node(tree, weights)
        # A line names the function that fetched it but no call path, so these hang apart.
        fetchers = [_SHARED, *map(split.reader_of, profile.lines)] * bool(profile.lines)
        parents = [0, *[len(tree.parents)] * len(profile.lines)] * bool(profile.lines)
        if fetchers:
            times["sharing"] += [
                0,
                *(n.transfers * weights.get(TRANSFERS, 0) for n in profile.lines),
            ]
        return Tree(
            tree.parents + parents,
            [self.numbers[function] for function in tree.functions + fetchers],
            tree.instructions + [0] * len(fetchers),
            batch,
            times={
                p: [ns and round(ns, _DIGITS) for ns in own] for p, own in times.items() if any(own)
            },
        )

    def inlining(
        self, base: int, new: int, sole: tuple[Symbols, Symbols]
    ) -> tuple[dict[str, tuple[Folds, Folds]], list[list[int]]]:
        """Return a pair's folds by metric, and the functions that ran and only one kernel has."""
        found, seen = {}, {}
        only: list[set[int]] = [set(), set()]
        for metric, trees in self._columns.items():
            if base not in trees or new not in trees:
                continue
            if (pair := (trees[base], trees[new])) not in seen:
                seen[pair] = folds(pair[0], pair[1], sole[0]), folds(pair[1], pair[0], sole[1])
                for own, tree, names in zip(only, pair, sole, strict=True):
                    own.update(
                        self.numbers[f] for f in tree.totals if f.name in names and f.in_kernel
                    )
            found[metric] = seen[pair]
        return found, list(map(sorted, only))
