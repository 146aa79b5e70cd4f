"""Modelled time split into work, costly events, misses, sharing and waiting, and by function."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ..base.terminal import table
from ..base.text import figure, signed
from ..compare import modelled
from ..compare.model import PARTS, can_model, cycles_of_one
from ..compare.sides import Side
from ..formats import profiles
from ..formats.metrics import TRANSFERS, WAITED
from ..formats.models import INSTRUCTION, Model
from . import calltree
from .calltree import Call, Columns, Function

_PART_OF = {name: part for part, names in PARTS.items() for name in names}
# As a share of the largest figure in a table.
_WORTH_A_ROW = 0.02

_Amounts = dict[str, float]


class Term(Struct, frozen=True, kw_only=True):
    """One thing that the model weighs, per operation."""

    name: str
    base: float
    new: float
    base_ns: float
    new_ns: float


class Part(Struct, frozen=True, kw_only=True):
    name: str
    base_ns: float
    new_ns: float
    terms: tuple[Term, ...]


class FunctionTime(Struct, frozen=True, kw_only=True):
    name: str
    space: str
    base_ns: float
    new_ns: float
    parts: dict[str, float]
    """Each one's nanoseconds: its change, or for one variant its own."""


class Split(Struct, frozen=True, kw_only=True):
    """Of the boot whose modelled time is the middle one. One variant is both base and new."""

    model: str
    parts: tuple[Part, ...]
    functions: tuple[FunctionTime, ...]
    """Without their callees. A thunk counts for the function that goes through it."""


def profile_of(
    side: Side,
    benchmark: str,
    place: int,
    read: Callable[[Path], dict[str, profiles.Profile]] = profiles.read_trees,
) -> profiles.Profile | None:
    """Return that of the boot at this place among the good results."""
    own = side.measured[benchmark]
    boot = next(b for b, r in zip(own.boots, own.results, strict=True) if r is own.good[place])
    path = side.run.artifact(boot, "profile")
    return read(path).get(benchmark) if path else None


def reader_of(line: profiles.Line) -> Function:
    """Return the function that pays for a line's transfers."""
    reader = line.readers[0].partition(" > ")[0] if line.readers else "[unknown]"
    return calltree.function_of(reader, line.kind != "user")


def by_node(tree: Columns, weights: _Amounts) -> dict[str, list[float]]:
    """Return each part's nanoseconds at each place of a tree, leaving out its instructions."""
    parts = {part: [0.0] * len(tree.parents) for part in PARTS}
    terms = {name: (parts[_PART_OF.get(name, "work")], ns) for name, ns in weights.items() if ns}
    for place, node in tree.sources:
        for name, count in (*node.events.items(), *node.simulated.items(), (WAITED, node.waited)):
            if count and (term := terms.get(name)):
                term[0][place] += count * term[1]
    return parts


def _by_function(tree: Call, profile: profiles.Profile, batch: int) -> dict[Function, _Amounts]:
    """Return the counts per operation."""
    found: dict[Function, _Amounts] = defaultdict(lambda: defaultdict(float))
    for path, call in tree.walk():
        owners = (function for function in reversed(path) if not calltree.is_thunk(function))
        own = found[next(owners, call.function)]
        for name, count in {INSTRUCTION: call.instructions, **call.events, **call.others}.items():
            own[name] += count / batch
    for line in profile.lines:
        found[reader_of(line)][TRANSFERS] += line.transfers / batch
    return found


def _parts(weights: _Amounts, before: _Amounts, after: _Amounts) -> Iterator[Part]:
    for part, names in PARTS.items():
        counts = ((n, before.get(n, 0), after.get(n, 0)) for n in names)
        terms = tuple(
            Term(name=n, base=old, new=new, base_ns=old * weights[n], new_ns=new * weights[n])
            for n, old, new in counts
            if old or new
        )
        sums = sum(term.base_ns for term in terms), sum(term.new_ns for term in terms)
        yield Part(name=part, base_ns=sums[0], new_ns=sums[1], terms=terms)


def _functions(
    weights: _Amounts, sides: Sequence[dict[Function, _Amounts]]
) -> Iterator[FunctionTime]:
    for function in sides[0] | sides[-1]:
        times = [dict.fromkeys(PARTS, 0.0) for _ in sides]
        for own, side in zip(times, sides, strict=True):
            for name, count in side.get(function, {}).items():
                own[_PART_OF.get(name, "work")] += count * weights.get(name, 0)
        parts = {p: times[-1][p] - times[0][p] * (len(sides) > 1) for p in PARTS}
        if any(ns for own in times for ns in own.values()):
            yield FunctionTime(
                name=function.name,
                space=function.space,
                base_ns=round(sum(times[0].values()), 3),
                new_ns=round(sum(times[-1].values()), 3),
                parts={part: round(ns, 3) for part, ns in parts.items() if round(ns, 3)},
            )


def split(
    model: Model, benchmark: str, sides: Sequence[Side], symbols: Sequence[calltree.Symbols] = ()
) -> Split | None:
    """Return None unless every boot of the one or two sides was counted with the plugin."""
    measured = [side.measured[benchmark] for side in sides]
    if not all(own.good and all(map(can_model, own.good)) for own in measured):
        return None
    every = modelled.comparable_counts(*measured)
    counts = [modelled.middle(model, own) for own in every]
    weights = {name: cycles_of_one(model, name) / model.ghz for name in counts[0] | counts[-1]}
    places = [own.index(one) for own, one in zip(every, counts, strict=True)]
    found = [profile_of(side, benchmark, place) for side, place in zip(sides, places, strict=True)]
    functions: list[FunctionTime] = []
    if len(known := [profile for profile in found if profile]) == len(sides):
        columns = list(map(Columns, known))
        aligned = calltree.align(columns[0], columns[1], symbols) if sides[1:] else None
        trees = [aligned.base, aligned.new] if aligned else [calltree.build(columns[0])]
        batches = (own.good[place].batch for own, place in zip(measured, places, strict=True))
        functions += _functions(weights, list(map(_by_function, trees, known, batches)))
    return Split(
        model=model.name,
        parts=tuple(_parts(weights, counts[0], counts[-1])),
        functions=tuple(sorted(functions, key=lambda one: -abs(sum(one.parts.values())))),
    )


def _ns(value: float) -> float:
    return round(value, 1)


def part_lines(found: Split, both: bool = True) -> Iterator[str]:
    def size(one: Part | Term) -> float:
        return abs(one.new_ns - one.base_ns * both)

    def row(one: Part | Term, name: str) -> tuple[str, ...]:
        change = signed(_ns(one.new_ns - one.base_ns))
        return change, figure(_ns(one.base_ns)), figure(_ns(one.new_ns)), name

    least = _WORTH_A_ROW * max(size(term) for part in found.parts for term in part.terms)
    rows: list[tuple[str, ...]] = [("change", "base", "new", "")]
    for part in (part for part in found.parts if _ns(part.base_ns) or _ns(part.new_ns)):
        rows.append(row(part, part.name))
        for term in sorted(part.terms, key=size, reverse=True):
            counts = " to ".join(dict.fromkeys(map(figure, (term.base, term.new))))
            if size(term) > least:
                rows.append(row(term, f"  {modelled.term_in_words(term.name)}: {counts}"))
    yield from table(rows if both else [one[2:] for one in rows[1:]])


def function_lines(found: Split, top: int, both: bool = True) -> Iterator[str]:
    changed = [one for one in found.functions if _ns(sum(one.parts.values()))]
    rows = [("change", "base", "new", "function")]
    for one in changed[:top]:
        main = max(one.parts, key=lambda part: abs(one.parts[part]))
        name = str(Function(one.name, one.space == "kernel")) + f" ({main})" * (main != "work")
        change = signed(_ns(one.new_ns - one.base_ns))
        rows.append((change, figure(_ns(one.base_ns)), figure(_ns(one.new_ns)), name))
    if both and (rest := changed[top:]):
        change = signed(_ns(sum(one.new_ns - one.base_ns for one in rest)))
        rows.append((change, "", "", f"in {len(rest)} other" + "s" * (len(rest) > 1)))
    if not changed:
        yield "  no function differs"
        return
    yield from table(rows if both else [one[2:] for one in rows[1:]])


def lines(found: Split, top: int, both: bool = True) -> Iterator[str]:
    yield f"Modelled nanoseconds per operation, by the model {found.model}"
    yield from part_lines(found, both)
    if found.functions:
        yield from ("", "The same by function, with the largest part if that is not work")
        yield from function_lines(found, top, both)
