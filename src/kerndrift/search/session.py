"""A search's folder: starting in it, resuming from it, and leaving the answer there."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.base.text import shell_path
from kerndrift_analysis.compare.model import Model
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import BOOTS_FOLDER, LOCK_NAME, read_stored
from kerndrift_analysis.search.attribution import Attribution
from kerndrift_analysis.search.bisection import Bisection
from kerndrift_analysis.search.bisection_text import report

from .. import targets
from ..host import pruning
from ..kernels import sources
from ..run import resolve, runfolder, variants
from ..run.measure import Measurer
from ..spec import catalog, configs
from ..spec.plan import Plan
from ..targets import HostFault
from ..workloads import payload
from .attribute.attributor import Attributor
from .bisect import ends
from .bisect.bisector import Bisector, oracle_for
from .bisect.spaces import Point
from .bisect.steps import moves
from .oracle import BudgetSpent
from .prober import Prober

SEARCH_NAME = "search.json"
ATTRIBUTION_NAME = "attribution.json"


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


def write_json(path: Path, document: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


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


def _choose_sources(prober: Prober, both: Sequence[Point], kind: Kind) -> None:
    """Build Debian's kernels, at both ends alike, only if what the user named needs a build."""
    options, changes = prober.options, [point.change for point in both]
    # To a bisection, --kconfig is for the builds that it may go on into, so it makes none itself.
    plan = Plan() if kind is BISECTION else prober.plan
    for name in dict.fromkeys(point.kernel for point in (both[:1] if kind is BISECTION else both)):
        origin = variants.source_of(name, changes, plan, options)
        prober.from_source |= origin != name
        prober.options = variants.like_debian(prober.options, name, origin, changes)


@contextmanager
def opened(
    plan: Plan,
    folder: Path,
    options: sources.Options,
    model: Model | None,
    kind: Kind = BISECTION,
) -> Iterator[tuple[Prober, Point, Point]]:
    """Lend a prober that works in `folder`, with the two ends that are the plan's variants."""
    with pruning.kept_away(options.say), _opened(plan, folder, options, model, kind) as lent:
        yield lent


@contextmanager
def _opened(
    plan: Plan, folder: Path, options: sources.Options, model: Model | None, kind: Kind
) -> Iterator[tuple[Prober, Point, Point]]:
    if plan.target == "local":
        raise InputError(
            f"{kind.article} {kind.noun} boots other kernels. Name two, with --target count or kvm."
        )
    if catalog.select(plan.patterns(), plan.commands)[1:]:
        raise InputError(f"'{plan.patterns()[0]}' is several benchmarks. Name one to {kind.verb}.")
    lock = resolve.with_programs(resolve.bare_lock(plan), plan, options)
    # How hard to try may change between attempts; what is measured may not.
    asked = {key: value for key, value in plan.table().items() if key != "max_boots"}
    if kind is ATTRIBUTION and plan.target != "count" and plan.max_boots:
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
    with runfolder.held(folder), Measurer(folder / BOOTS_FOLDER, plan.lab) as measurer:
        prober = Prober(
            lock, plan, search.target if search else "", options, measurer, folder, model
        )
        prober.title = kind.title
        _choose_sources(prober, (good, bad), kind)
        if not search:
            kernel = ends.variant_of(prober, good).kernel
            assert kernel
            prober.target = targets.choose(plan.target, kernel, options.say)
            prober.resolved.clear()
            search = _Search(
                asked=asked,
                binary_sha256=payload.binary_sha256(),
                ends=(names[0], names[1]),
                target=prober.target,
                kind=kind.noun,
                cc=options.cc,
            )
            write_json(folder / SEARCH_NAME, search)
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


def attribute(prober: Prober, base: Point, new: Point, *, budget: int | None) -> Attribution:
    result = Attributor(prober, base, new, budget).run()
    write_json(prober.folder / ATTRIBUTION_NAME, result)
    return result


def bisect(
    prober: Prober,
    good: Point,
    bad: Point,
    *,
    between: Sequence[str],
    source: str | None,
    every: bool,
    budget: int | None,
    deadline: float = math.inf,
) -> Bisection:
    # Where the ends are images, what is built between them has had no say in the compiler yet.
    if not any(variant.kernel and variant.kernel.build for variant in prober.resolved.values()):
        others = [configs.split_variant(name)[0] for name in between]
        prober.options = variants.with_compiler(prober.options, filter(None, [*others, source]))
    space = ends.space_between(good, bad, between, source, prober)
    result = Bisector(prober, oracle_for(prober, budget, deadline), space, every).run()
    if source and space.kind == "releases" and result.outcome == "found":
        result = _into_commits(result, source, prober, every, budget)
    write_json(prober.folder / "bisection.json", result)
    write_atomically(prober.folder / "report.txt", report(result).encode())
    return result


def _into_commits(
    releases: Bisection, source: str, prober: Prober, every: bool, budget: int | None
) -> Bisection:
    """Return the commit behind a step between releases, or else that step with the reason."""
    step = releases.steps[0]
    by_name = {point.name: point for point in prober.resolved}
    before, after = by_name[step.last_good], by_name[step.first_bad]
    try:
        space = ends.carried_into_git(before, after, source)
        prober.options.say(f"{before.name} to {after.name}; on into the commits.")
        oracle = oracle_for(prober, budget)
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
            reasons = (prober.skipped.get(end) for end in (space.chain[0], space.chain[-1]))
            note = f"The commits were not searched: a release's tag {next(filter(None, reasons))}"
    except InputError as error:
        note = f"The commits were not searched: {error}"
    except BudgetSpent:
        note = "The commits were not searched: the budget is spent."
    return msgspec.structs.replace(releases, notes=(*releases.notes, note))
