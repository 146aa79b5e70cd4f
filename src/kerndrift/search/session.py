"""A bisection's folder: starting in it, resuming from it, and leaving the answer there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from kerndrift_analysis.bisection import Bisection
from kerndrift_analysis.bisection_text import report
from kerndrift_analysis.errors import InputError
from kerndrift_analysis.files import write_atomically
from kerndrift_analysis.model import Model
from kerndrift_analysis.records import FORMAT
from kerndrift_analysis.runs import BOOTS_FOLDER, LOCK_NAME, read_stored

from .. import catalog, configs, payload, resolve, runfolder, sources, targets, variants
from ..measure import Measurer
from ..plan import Plan
from . import ends
from .bisection import Bisector, oracle_for
from .oracle import BudgetSpent
from .prober import Prober
from .spaces import Point
from .steps import moves

SEARCH_NAME = "search.json"


class _Search(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    asked: dict[str, object]
    binary_sha256: str
    ends: tuple[str, str]
    target: str


def _write(path: Path, document: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def _stored(folder: Path, asked: dict[str, object]) -> _Search | None:
    if not (folder / SEARCH_NAME).exists():
        if (folder / LOCK_NAME).exists():
            raise InputError(f"{folder} holds a run, not a bisection. Choose another --out.")
        return None
    search = read_stored(folder / SEARCH_NAME, _Search)
    if search.asked != asked or search.binary_sha256 != payload.binary_sha256():
        raise InputError(
            f"{folder} holds another bisection, or one by another build of kerndrift-bench. "
            "Repeat its command, or choose another --out."
        )
    return search


@contextmanager
def opened(
    plan: Plan, folder: Path, options: sources.Options, measurer: Measurer, model: Model | None
) -> Iterator[tuple[Prober, Point, Point]]:
    """Lend a prober that works in `folder`, with the two ends that are the plan's variants."""
    if plan.target == "local":
        raise InputError("a bisection boots other kernels. Choose --target count or kvm.")
    if catalog.select(plan.patterns(), plan.commands)[1:]:
        raise InputError(f"'{plan.patterns()[0]}' is several benchmarks. Name one to bisect.")
    lock = resolve.with_programs(resolve.bare_lock(plan), plan, options)
    # How hard to try may change between attempts; what is measured may not.
    asked = {key: value for key, value in plan.table().items() if key != "max_boots"}
    search = _stored(folder, asked)
    options = variants.with_recipe(options, plan)
    names = search.ends if search else [ends.pinned(name, options) for name in plan.variants]
    good, bad = (Point(*configs.split_variant(name)) for name in names)
    with runfolder.held(folder):
        prober = Prober(
            lock, plan, search.target if search else "", options, measurer, folder, model
        )
        # Here --kconfig is for the builds that a search may go on into, so it makes none itself.
        origin = variants.source_of(good.kernel, [good.change, bad.change], Plan(), options)
        prober.from_source = origin != good.kernel
        prober.options = variants.like_debian(
            options, good.kernel, origin, [good.change, bad.change]
        )
        if not search:
            kernel = ends.variant_of(prober, good).kernel
            assert kernel
            prober.target = targets.choose(plan.target, kernel, options.say)
            prober.resolved.clear()
            sha256 = payload.binary_sha256()
            pinned = names[0], names[1]
            search = _Search(asked=asked, binary_sha256=sha256, ends=pinned, target=prober.target)
            _write(folder / SEARCH_NAME, search)
        try:
            yield prober, good, bad
        except KeyboardInterrupt:
            options.say(f"To finish this bisection, repeat the command with --out {folder}")
            raise
        finally:
            # With this the folder is a run too, which compare and explain can read.
            if prober.boots:
                _write(folder / LOCK_NAME, prober.run.lock)
            elif not (folder / BOOTS_FOLDER).exists():
                (folder / SEARCH_NAME).unlink()


def bisect(
    prober: Prober,
    good: Point,
    bad: Point,
    *,
    between: Sequence[str],
    source: str | None,
    every: bool,
    budget: int | None,
) -> Bisection:
    space = ends.space_between(good, bad, between, source, prober)
    result = Bisector(prober, oracle_for(prober, budget), space, every).run()
    if source and space.kind == "releases" and result.outcome == "found":
        result = _into_commits(result, source, prober, every, budget)
    _write(prober.folder / "bisection.json", result)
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
        note = "The commits were not searched: the budget of boots is spent."
    return msgspec.structs.replace(releases, notes=(*releases.notes, note))
