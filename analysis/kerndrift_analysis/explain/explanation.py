"""Where a difference between two variants is: functions, costly events, counters and settings."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from ..compare.model import apart, cycles_of_one
from ..compare.sides import Side
from ..compare.verdicts import Cell
from ..formats import profiles
from ..formats.kconfig import INCOMPLETE, Change, changes, is_incomplete
from ..formats.metrics import EVENTS, IPIS, SPINNING, TRANSFERS
from ..formats.models import Model
from ..formats.records import FORMAT, Result
from . import calltree, lines
from .calltree import Call, Columns, Function
from .lines import LineChange
from .sleeps import Sleep, sleeps
from .split import Split, split


class Inlined(Struct, frozen=True, kw_only=True):
    name: str
    inlined_in: str
    """`base` or `new`: the side on which it is part of its caller."""
    instructions: int
    """As many of them on the other side as the caller lacks there. They are counted with it."""


class FunctionChange(Struct, frozen=True, kw_only=True):
    name: str
    base: int
    new: int
    delta: int
    space: str
    varies: bool = False
    """Whether other seeds show no difference, or the opposite one."""
    inlined: tuple[Inlined, ...] = ()
    only_in: str | None = None
    """`base` or `new`, if the other kernel has no such function. Alike in every benchmark."""


class FunctionCount(Struct, frozen=True):
    name: str
    instructions: int
    space: str


class Figures(Struct, frozen=True):
    base: float
    new: float


class EventChange(Struct, frozen=True, kw_only=True):
    base: int
    new: int
    modelled_cycles: float
    """What the difference is modelled to cost."""
    functions: dict[str, Figures]
    """Where it differs, the largest difference first."""


class Explanation(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    benchmark: str
    workers: int = 0
    base: str
    new: str
    comparison: Cell
    modelled: Split | None = None
    external: bool = False
    """It is an app or a command, whose userspace is no part of its instructions."""
    operations: int = 1
    """How many the figures below are for: the requests of an app's sample."""
    functions: tuple[FunctionChange, ...] = ()
    events: dict[str, EventChange] = {}
    totals: dict[str, Figures] = {}
    """`kernel` and `user` instructions, and what is kept apart: `interrupts` and `repeats`."""
    deferred: Figures | None = None
    """How many of the kernel's were left to RCU callbacks, softirqs and its threads."""
    sleeps: tuple[Sleep, ...] = ()
    lines: tuple[LineChange, ...] = ()
    sharing: dict[str, Figures] = {}
    """With several CPUs: `transfers`, `ipis` and `spinning`, per operation."""
    counters: dict[str, Figures] = {}
    cmdline: dict[str, list[str]] = {}
    """The boot parameters that only `base` or only `new` has."""
    kconfig: tuple[Change, ...] | None = None
    notes: tuple[str, ...] = ()


class Breakdown(Struct, frozen=True, kw_only=True):
    """One variant's operation, with nothing to set it against."""

    format: int = FORMAT
    benchmark: str
    workers: int = 0
    size: int = 0
    """Only if it is one of several."""
    variant: str
    modelled: Split | None = None
    operations: int = 1
    functions: tuple[FunctionCount, ...]
    events: dict[str, int]
    totals: dict[str, int]
    deferred: int = 0
    sleeps: tuple[Sleep, ...] = ()
    lines: tuple[LineChange, ...] = ()
    sharing: dict[str, float] = {}
    """With several CPUs: `transfers`, `ipis` and `spinning`, per operation."""


class Profiled(Struct, frozen=True):
    """One benchmark's call tree in each boot of a side, the middle one first."""

    columns: Columns
    trees: list[Call]
    profile: profiles.Profile
    operations: int = 1


def middle_first(
    side: Side, benchmark: str, read: Callable[[Path], dict[str, profiles.Profile]]
) -> list[profiles.Profile]:
    """Return the profile of each boot, first that of the boot whose figure is the middle one.

    That one is given the lines of the boot with the middle transfers, so that both add up.
    """
    found: list[tuple[Result, int, profiles.Profile]] = []
    measured = side.measured[benchmark]
    for boot, result in zip(measured.boots, measured.results, strict=True):
        path = side.run.artifact(boot, "profile")
        if boot.request and path and (own := read(path).get(benchmark)):
            found.append((result, boot.request.seed, own))

    def by(metric: str) -> list[profiles.Profile]:
        def figure(result: Result) -> float:
            return result.metrics.get(metric, result.metrics[result.primary]).value

        return [own for _, _, own in sorted(found, key=lambda one: (figure(one[0]), one[1]))]

    if not found:
        return []
    ranked, middle = by("instructions"), (len(found) - 1) // 2
    return [structs.replace(ranked.pop(middle), lines=by(TRANSFERS)[middle].lines), *ranked]


def profiled(side: Side, benchmark: str) -> Profiled | None:
    if not (ranked := middle_first(side, benchmark, profiles.read)):
        return None
    columns = [Columns(profile) for profile in ranked]
    trees = [calltree.build(one) for one in columns]
    operations = max(result.batch for result in side.results(benchmark))
    return Profiled(columns[0], trees, ranked[0], operations)


def _functions(base: Profiled, new: Profiled, trees: calltree.Aligned) -> list[FunctionChange]:
    old, fresh = trees.base.by_function(), trees.new.by_function()
    seeds = [[tree.by_function() for tree in side.trees] for side in (base, new)]
    rows = []
    for function in old | fresh:
        inlined = tuple(
            Inlined(name=callee.name, inlined_in=side, instructions=size)
            for side, moves in (("new", trees.inlined_in_new), ("base", trees.inlined_in_base))
            for (host, callee), size in moves.items()
            if host == function
        )
        delta = fresh[function] - old[function]
        steady = apart(*([totals[function] for totals in side] for side in seeds))
        sole = (side for side, names in trees.only_in.items() if function.name in names)
        rows.append(
            FunctionChange(
                name=function.name,
                base=old[function],
                new=fresh[function],
                delta=delta,
                space=function.space,
                varies=bool(delta) and not steady and not inlined,
                inlined=inlined,
                only_in=next(sole, None) if function.in_kernel else None,
            )
        )
    return sorted(rows, key=lambda row: (-abs(row.delta), -row.new, row.name))


def _event_sites(tree: Call) -> dict[str, Counter[Function]]:
    """Return where each event happens. A thunk's is the function that goes through it."""
    sites: dict[str, Counter[Function]] = {name: Counter() for name in EVENTS}
    for path, call in tree.walk():
        for name, number in call.events.items():
            site = path[-2] if name.endswith("_thunk") and len(path) > 1 else call.function
            sites.setdefault(name, Counter())[site] += number
    return sites


def _events(trees: calltree.Aligned, model: Model) -> dict[str, EventChange]:
    old, fresh = _event_sites(trees.base), _event_sites(trees.new)
    events = {}
    for name in old | fresh:
        before, after = old.get(name, Counter()), fresh.get(name, Counter())
        sites = sorted(before | after, key=lambda site: -abs(after[site] - before[site]))
        events[name] = EventChange(
            base=before.total(),
            new=after.total(),
            modelled_cycles=cycles_of_one(model, name) * (after.total() - before.total()),
            functions={
                s.name: Figures(before[s], after[s]) for s in sites if before[s] != after[s]
            },
        )
    return events


def _totals(side: Profiled) -> dict[str, int]:
    functions = side.trees[0].by_function()
    kernel = sum(number for function, number in functions.items() if function.in_kernel)
    sample = side.profile.samples[side.profile.typical]
    return {
        "kernel": kernel,
        "user": functions.total() - kernel + sample.foreign,
        "interrupts": sample.interrupts,
        "repeats": sample.repeats,
    }


def _sharing(side: Side, benchmark: str) -> dict[str, float]:
    own = side.measured[benchmark]
    names = (name for name in (TRANSFERS, IPIS, SPINNING) if name in own.metrics)
    return {n: statistics.median_low(r.metrics[n].value for r in own.good) for n in names}


def breakdown(benchmark: str, side: Side, found: Profiled, model: Model) -> Breakdown:
    tree = found.trees[0]
    result = side.measured[benchmark].good[0]
    return Breakdown(
        benchmark=result.name,
        workers=result.workers,
        size=result.size * result.swept,
        variant=side.name,
        modelled=split(model, benchmark, [side]),
        operations=found.operations,
        functions=tuple(
            FunctionCount(function.name, number, function.space)
            for function, number in tree.by_function().most_common()
        ),
        events={name: sites.total() for name, sites in _event_sites(tree).items()},
        totals=_totals(found),
        deferred=profiles.deferred(found.profile),
        sleeps=sleeps(found.profile, found.profile),
        lines=lines.changes(found.profile.lines, found.profile.lines),
        sharing=_sharing(side, benchmark),
    )


def counters(results: Sequence[Result]) -> dict[str, float]:
    names = dict.fromkeys(name for result in results for name in result.counters)
    return {
        name: statistics.median(r.counters[name] for r in results if name in r.counters)
        for name in names
    }


def _parameters(side: Side) -> list[str]:
    return side.environments[0].cmdline.split() if side.environments else []


def explain(
    cell: Cell,
    base: Side,
    new: Side,
    model: Model,
    kconfigs: list[str | None],
    symbols: Sequence[calltree.Symbols] = (frozenset(), frozenset()),
) -> tuple[Explanation, list[Call]]:
    """Return the explanation, and the two call trees if both sides have one."""
    before, after = _parameters(base), _parameters(new)
    old, fresh = (counters(side.results(cell.label)) for side in (base, new))
    lacking = (r.counters_lacking for s in (base, new) for r in s.results(cell.label))
    cut = [
        f"the Kconfig of {side.name} is {INCOMPLETE}"
        for side, text in zip((base, new), kconfigs, strict=True)
        if text is not None and is_incomplete(text)
    ]
    known = None not in kconfigs and not cut
    explanation = Explanation(
        benchmark=cell.benchmark,
        workers=cell.workers,
        base=base.name,
        new=new.name,
        comparison=cell,
        modelled=split(model, cell.label, [base, new], symbols),
        counters={name: Figures(old[name], fresh[name]) for name in old if name in fresh},
        cmdline={
            "base": [word for word in before if word not in after],
            "new": [word for word in after if word not in before],
        },
        kconfig=tuple(changes(*map(str, kconfigs))) if known else None,
        notes=tuple(dict.fromkeys(filter(None, [*lacking, *cut]))),
    )
    first, second = profiled(base, cell.label), profiled(new, cell.label)
    if not (first and second):
        return explanation, []
    trees = calltree.align(first.columns, second.columns, symbols)
    sums = _totals(first), _totals(second)
    shared = _sharing(base, cell.label), _sharing(new, cell.label)
    return structs.replace(
        explanation,
        external=any(result.external for result in base.results(cell.label)),
        operations=first.operations,
        functions=tuple(_functions(first, second, trees)),
        events=_events(trees, model),
        totals={name: Figures(sums[0][name], sums[1][name]) for name in sums[0]},
        deferred=Figures(profiles.deferred(first.profile), profiles.deferred(second.profile)),
        sleeps=sleeps(first.profile, second.profile),
        lines=lines.changes(first.profile.lines, second.profile.lines),
        sharing={name: Figures(one, shared[1][name]) for name, one in shared[0].items()},
    ), [trees.base, trees.new]
