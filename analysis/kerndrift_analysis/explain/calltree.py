"""Call trees of one operation, made comparable between two builds of a kernel."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..base.groups import grouped
from ..formats.profiles import Node, Profile, canonical

# Inlining saves the call, the prologue and whatever can then be folded, but seldom more than this.
_KEPT_WHEN_INLINED = 0.4


class Function(NamedTuple):
    name: str
    in_kernel: bool

    @property
    def space(self) -> str:
        return "kernel" if self.in_kernel else "user"

    def __str__(self) -> str:
        return self.name if self.in_kernel or self.name[0] == "[" else f"{self.name} [user]"


@dataclass
class Call:
    """A function on one call path. `instructions` and `events` leave out its callees."""

    function: Function
    instructions: int = 0
    calls: int = 0
    events: Counter[str] = field(default_factory=Counter)
    callees: dict[Function, "Call"] = field(default_factory=dict)

    def callee(self, function: Function) -> "Call":
        return self.callees.setdefault(function, Call(function))

    def inclusive(self) -> int:
        return sum(call.instructions for _, call in self.walk())

    def walk(self) -> Iterator[tuple[tuple[Function, ...], "Call"]]:
        """Yield this call and all beneath it, callers first, each with its path from here."""
        stack: list[tuple[tuple[Function, ...], Call]] = [((), self)]
        while stack:
            path, call = stack.pop()
            yield path, call
            stack += [((*path, f), callee) for f, callee in reversed(call.callees.items())]

    def by_function(self) -> Counter[Function]:
        totals: Counter[Function] = Counter()
        for path, call in self.walk():
            if path:
                totals[call.function] += call.instructions
        return totals


ROOT = Function("[all]", False)
Move = tuple[Function, Function]
"""A caller, and a function that the other kernel has inlined into it."""
Folds = dict[int, int]
"""For each node that the other kernel has inlined: the node that it is counted with."""


@functools.cache
def function_of(symbol: str, in_kernel: bool) -> Function:
    return Function(canonical(symbol), in_kernel)


class Columns:
    """A profile's nodes, with the pieces of a function joined. A report aligns thousands."""

    def __init__(self, profile: Profile) -> None:
        self.parents, self.functions, self.instructions = [-1], [ROOT], [0]
        self.sources: list[tuple[int, Node]] = []
        """Each node of the profile, with where it went."""
        known: dict[tuple[int, Function], int] = {}
        for node in profile.nodes:
            function = function_of(node.function, node.in_kernel)
            place = caller = self.sources[node.parent][0] if node.parent >= 0 else 0
            # A function's .cold or .part half is the function itself.
            if self.functions[caller] != function or "." not in node.function:
                place = known.setdefault((caller, function), len(self.parents))
            if place == len(self.parents):
                self.parents.append(caller)
                self.functions.append(function)
                self.instructions.append(0)
            self.instructions[place] += node.instructions
            self.sources.append((place, node))

    @functools.cached_property
    def places(self) -> dict[Function, list[int]]:
        return grouped((function, place) for place, function in enumerate(self.functions))

    @functools.cached_property
    def edges(self) -> set[tuple[Function, Function]]:
        return {(self.functions[p], f) for p, f in zip(self.parents, self.functions, strict=True)}

    def total(self, function: Function) -> int:
        return sum(self.instructions[place] for place in self.places.get(function, ()))

    def callers(self, place: int) -> Iterator[int]:
        """Yield the nearest first."""
        while (place := self.parents[place]) > 0:
            yield place

    def runs_under(self, host: Function, function: Function) -> bool:
        places = self.places.get(function, ())
        return any(self.functions[up] == host for place in places for up in self.callers(place))


def folds(tree: Columns, other: Columns) -> Folds:
    """Find the calls that `other` lacks while their caller has grown by about as much."""
    vanished: dict[Function, dict[Function, Folds]] = defaultdict(lambda: defaultdict(dict))
    # A thunk is a mitigation, which comes and goes but is never inlined.
    suspects = {f for _, f in tree.edges - other.edges if "thunk" not in f.name}
    for place in sorted(place for function in suspects for place in tree.places[function]):
        up = next((up for up in tree.callers(place) if tree.functions[up] in other.places), 0)
        host, function = tree.functions[up], tree.functions[place]
        if host.in_kernel and not other.runs_under(host, function):
            vanished[host][function][place] = up
    found: Folds = {}
    for host, functions in vanished.items():
        growth = other.total(host) - tree.total(host)
        sizes = Counter({f: sum(tree.instructions[p] for p in own) for f, own in functions.items()})
        for function, size in sizes.most_common():
            if growth >= size * _KEPT_WHEN_INLINED > 0:
                found |= functions[function]
                growth -= min(size, growth)
    return found


def build(tree: Columns, folded: Folds | None = None) -> Call:
    root, folded = Call(ROOT), folded or {}
    # For each node: where its callees hang, and where its own figures go.
    above, calls = {0: root}, {0: root}
    for place in sorted(range(1, len(tree.parents)), key=lambda p: [p, *tree.callers(p)][::-1]):
        above[place] = above[tree.parents[place]]
        if place not in folded:
            above[place] = above[place].callee(tree.functions[place])
        calls[place] = calls[folded[place]] if place in folded else above[place]
    for place, node in tree.sources:
        is_piece = node.parent >= 0 and tree.sources[node.parent][0] == place
        calls[place].calls += 0 if is_piece or place in folded else node.calls
        calls[place].instructions += node.instructions
        calls[place].events.update(node.events)
    return root


@dataclass(frozen=True)
class Aligned:
    """Two trees in which a function that one kernel inlines is inlined in both."""

    base: Call
    new: Call
    inlined_in_new: dict[Move, int]
    inlined_in_base: dict[Move, int]


def align(base: Columns, new: Columns) -> Aligned:
    inward, outward = folds(base, new), folds(new, base)
    moves = Counter[Move](), Counter[Move]()
    for tree, folded, own in ((base, inward, moves[0]), (new, outward, moves[1])):
        for place, host in folded.items():
            own[tree.functions[host], tree.functions[place]] += tree.instructions[place]
    return Aligned(build(base, inward), build(new, outward), *moves)


def paired(trees: list[Call]) -> Iterator[tuple[tuple[Function, ...], list[Call | None]]]:
    """Walk several trees as one, yielding each path with its call in every tree that has it."""
    stack: list[tuple[tuple[Function, ...], list[Call | None]]] = [((), list(trees))]
    while stack:
        path, calls = stack.pop()
        if path:
            yield path, calls
        callees = dict.fromkeys(f for call in reversed(calls) if call for f in call.callees)
        for function in reversed(callees):
            below = [call.callees.get(function) if call else None for call in calls]
            stack.append(((*path, function), below))


def folded_stacks(trees: list[Call]) -> Iterator[str]:
    """Yield flamegraph.pl's input: a stack and a count, or two counts for a difference."""
    for path, calls in paired(trees):
        counts = [call.instructions if call else 0 for call in calls]
        if any(counts):
            frames = (re.sub(r"[;\s]", "_", f.name) + "_[k]" * f.in_kernel for f in path)
            yield f"{';'.join(frames)} {' '.join(map(str, counts))}"
