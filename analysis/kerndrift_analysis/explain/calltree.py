"""Call trees of one operation, made comparable between two builds of a kernel."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..formats.profiles import Profile, canonical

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


def build(profile: Profile) -> Call:
    root = Call(ROOT)
    calls: list[Call] = []
    for node in profile.nodes:
        function = Function(canonical(node.function), node.in_kernel)
        caller = calls[node.parent] if node.parent >= 0 else root
        # A function's .cold or .part half is the function itself.
        same = caller.function == function and "." in node.function
        call = caller if same else caller.callee(function)
        call.instructions += node.instructions
        call.calls += 0 if same else node.calls
        call.events.update(node.events)
        calls.append(call)
    return root


def _beneath(tree: Call) -> dict[Function, set[Function]]:
    """Return, for each function, all that run somewhere under it."""
    found: dict[Function, set[Function]] = {}
    for path, call in tree.walk():
        found.setdefault(call.function, set())
        for caller in path[:-1]:
            found[caller].add(call.function)
    return found


def _host(path: tuple[Function, ...], other: dict[Function, set[Function]]) -> Function | None:
    """Return the caller that may hold the last function's code in the other kernel."""
    host = next((caller for caller in reversed(path[:-1]) if caller in other), None)
    # A thunk is a mitigation, which comes and goes but is never inlined.
    if not host or not host.in_kernel or path[-1] in other[host] or "thunk" in path[-1].name:
        return None
    return host


def _moves(tree: Call, other: Call) -> dict[Move, int]:
    """Find the calls that `other` lacks while their caller has grown by about as much."""
    beneath = _beneath(other)
    vanished: dict[Function, Counter[Function]] = defaultdict(Counter)
    for path, call in tree.walk():
        if host := _host(path, beneath):
            vanished[host][call.function] += call.instructions
    own, others = tree.by_function(), other.by_function()
    moves = {}
    for host, functions in vanished.items():
        growth = others[host] - own[host]
        for function, size in functions.most_common():
            if growth >= size * _KEPT_WHEN_INLINED > 0:
                moves[host, function] = size
                growth -= min(size, growth)
    return moves


def _folded(tree: Call, other: Call, moves: dict[Move, int]) -> Call:
    beneath = _beneath(other)
    root = Call(ROOT)
    # For each path: where its callees hang, and where each function on it was put.
    places: dict[tuple[Function, ...], tuple[Call, dict[Function, Call]]] = {(): (root, {})}
    for path, call in tree.walk():
        if not path:
            continue
        parent, callers = places[path[:-1]]
        host = _host(path, beneath)
        if host and (host, call.function) in moves:
            place = callers[host]
        else:
            place = parent = parent.callee(call.function)
            place.calls += call.calls
        place.instructions += call.instructions
        place.events.update(call.events)
        places[path] = parent, callers | {call.function: place}
    return root


@dataclass(frozen=True)
class Aligned:
    """Two trees in which a function that one kernel inlines is inlined in both."""

    base: Call
    new: Call
    inlined_in_new: dict[Move, int]
    inlined_in_base: dict[Move, int]


def align(base: Call, new: Call) -> Aligned:
    inward, outward = _moves(base, new), _moves(new, base)
    return Aligned(_folded(base, new, inward), _folded(new, base, outward), inward, outward)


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
