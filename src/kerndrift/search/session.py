"""A search's folder: starting in it, resuming from it, and leaving the answer there."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import HostFault, InputError
from kerndrift_analysis.base.files import write_atomically, write_json
from kerndrift_analysis.base.text import shell_path
from kerndrift_analysis.formats.models import Model
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import BOOTS_FOLDER, LOCK_NAME, read_stored
from kerndrift_analysis.search.bisection import Bisection
from kerndrift_analysis.search.bisection_text import report

from .. import targets
from ..host import locks
from ..kernels import Options
from ..run import lengths, resolve, runfolder, tasks, variants
from ..run.measure import Measurer
from ..run.reporting import BISECTION_NAME, SEARCH_NAME
from ..spec import configs, models
from ..spec.plan import Plan
from ..workloads import payload
from .bisect import ends
from .bisect.bisector import TIMED_BUDGET, Bisector
from .bisect.choosing import by_the_larger_change
from .bisect.steps import moves
from .oracle import BudgetSpent, Oracle
from .points import Point, Resolver
from .prober import Prober


@dataclass(frozen=True)
class Kind:
    noun: str
    article: str
    verb: str
    title: str


BISECTION = Kind("bisection", "a", "bisect", "Bisecting")
ATTRIBUTION = Kind("attribution", "an", "attribute a gap", "Attributing")


class _Search(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    asked: dict[str, object]
    binary_sha256: str
    ends: tuple[str, str]
    target: str
    kind: str = BISECTION.noun
    cc: str = ""
    """Chosen once, so that a compiler installed later does not take over halfway."""


def _stored(folder: Path, asked: dict[str, object], kind: Kind) -> _Search | None:
    if not (folder / SEARCH_NAME).exists():
        if (folder / LOCK_NAME).exists():
            raise InputError(
                f"{folder} holds a run, not {kind.article} {kind.noun}. Choose another --out."
            )
        return None
    search = read_stored(folder / SEARCH_NAME, _Search)
    wanted = kind.noun, asked, payload.binary_sha256()
    if (search.kind, search.asked, search.binary_sha256) != wanted:
        raise InputError(
            f"{folder} holds another {search.kind}, or one by another build of kerndrift-bench. "
            "Repeat its command, or choose another --out."
        )
    return search


def _resolver(
    plan: Plan, folder: Path, options: Options, both: list[Point], kind: Kind
) -> Resolver:
    """Build Debian's kernels, at both ends alike, only if what the user named needs a build."""
    changes, from_source = [point.change for point in both], False
    # To a bisection, --kconfig is for the builds that it may go on into, so it makes none itself.
    recipe, named = (Plan(), both[:1]) if kind is BISECTION else (plan, both)
    for name in dict.fromkeys(point.kernel for point in named):
        origin = variants.source_of(name, changes, recipe, options)
        from_source |= origin != name
        options = variants.like_debian(options, name, origin, changes)
    return Resolver(plan, "", options, folder, from_source)


@contextmanager
def opened(
    plan: Plan,
    folder: Path,
    options: Options,
    model: Model | None,
    kind: Kind = BISECTION,
    between: Sequence[str] = (),
    metric: str = "",
) -> Iterator[tuple[Prober, Point, Point]]:
    """Lend a prober that works in `folder`, with the two ends that are the plan's variants.

    Where the ends are images, the kernels to be built `between` them choose the compiler.
    """
    if not targets.get(plan.target).boots_kernels:
        raise InputError(
            f"{kind.article} {kind.noun} boots other kernels. Name two, with --target count or kvm."
        )
    plan.the_one(kind.verb)
    with locks.cache_in_use(), ExitStack() as stack:
        lock = tasks.with_programs(resolve.bare_lock(plan), plan, options)
        # How hard to try may change between attempts; what is measured may not.
        asked = {key: value for key, value in plan.table().items() if key != "max_boots"}
        if kind is ATTRIBUTION and not targets.get(plan.target).counts and plan.max_boots:
            # Under another limit, timed boots that were taken apart would pass for one turn.
            asked["max_boots"] = plan.max_boots
        search = _stored(folder, asked, kind)
        options = variants.with_recipe(options, plan)
        names = search.ends if search else [ends.pinned(name, options) for name in plan.variants]
        good, bad = (Point(*configs.split_variant(name)) for name in names)
        options = replace(options, cc=search.cc) if search and search.cc else options
        options = variants.with_compiler(options, (good.kernel, bad.kernel))
        if kind is ATTRIBUTION and (good.kernel, {*good.change}) == (bad.kernel, {*bad.change}):
            raise InputError(
                f"both variants are {good.name}. Name it once to see what each cause costs it."
            )
        stack.enter_context(runfolder.held(folder))
        measurer = stack.enter_context(Measurer(folder / BOOTS_FOLDER, plan.lab))
        built_by = variants.with_compiler(options, (configs.split_variant(n)[0] for n in between))
        points = _resolver(plan, folder, built_by, [good, bad], kind)
        if not search:
            kernel = points.end(good).kernel
            assert kernel
            search = _Search(
                asked=asked,
                binary_sha256=payload.binary_sha256(),
                ends=(names[0], names[1]),
                target=resolve.settled_target(plan, kernel),
                kind=kind.noun,
                cc=options.cc,
            )
            write_json(folder / SEARCH_NAME, search)
        points = replace(points, target=search.target, resolved={})
        if lock.benchmarks[0].program:
            lock = lengths.settled(lock, [*filter(None, map(points.variant, (good, bad)))])
            runfolder.keep_sources(lock, folder)
        prober = Prober(
            points, lock, measurer, model or models.load(plan.cpu), kind.title, metric=metric
        )
        try:
            yield prober, good, bad
        except (KeyboardInterrupt, HostFault):
            options.say(
                f"To finish this {kind.noun}, repeat the command with --out {shell_path(folder)}"
            )
            raise
        finally:
            # With this the folder is a run too, which compare and explain can read.
            if prober.boots:
                write_json(folder / LOCK_NAME, prober.run.lock)
            elif not (folder / BOOTS_FOLDER).exists():
                (folder / SEARCH_NAME).unlink()


def bisect(
    prober: Prober,
    good: Point,
    bad: Point,
    budget: int | None,
    every: bool = False,
    between: Sequence[str] = (),
    source: str | None = None,
    deadline: float = math.inf,
) -> Bisection:
    space = ends.space_between(good, bad, between, source, prober.points)
    prober, oracle, notes = by_the_larger_change(
        prober,
        lambda one: one.oracle(Oracle[Point], budget, TIMED_BUDGET, deadline),
        space.chain[0],
        space.chain[-1],
    )
    result = Bisector(prober, oracle, replace(space, notes=(*space.notes, *notes)), every).run()
    if source and space.kind == "releases" and result.outcome == "found":
        result = _into_commits(result, source, prober, every, budget)
    write_json(prober.points.folder / BISECTION_NAME, result)
    write_atomically(prober.points.folder / "report.txt", report(result).encode())
    return result


def _into_commits(
    releases: Bisection, source: str, prober: Prober, every: bool, budget: int | None
) -> Bisection:
    """Return the commit behind a step between releases, or else that step with the reason."""
    step = releases.steps[0]
    by_name = {point.name: point for point in prober.points.resolved}
    before, after = by_name[step.last_good], by_name[step.first_bad]
    try:
        space = ends.carried_into_git(before, after, source)
        prober.points.options.say(f"{before.name} to {after.name}; on into the commits.")
        oracle = prober.oracle(Oracle[Point], budget, TIMED_BUDGET)
        oracle.boots = releases.boots
        gap = oracle.differ(space.chain[0], space.chain[-1])
        if moves(gap, step.figures.change if step.figures else 0):
            commits = Bisector(prober, oracle, space, every).run()
            return msgspec.structs.replace(commits, releases=releases)
        note = (
            "Builds of the two releases' tags do not differ in that way, so the cause is in "
            "Debian's config, patches or compiler, or in code that these builds leave out. "
            "Try --kconfig."
        )
        if not gap:
            reasons = (prober.points.skipped.get(end) for end in (space.chain[0], space.chain[-1]))
            note = f"The commits were not searched: a release's tag {next(filter(None, reasons))}"
    except InputError as error:
        note = f"The commits were not searched: {error}"
    except BudgetSpent:
        note = "The commits were not searched: the budget is spent."
    return msgspec.structs.replace(releases, notes=(*releases.notes, note))
