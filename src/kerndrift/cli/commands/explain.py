"""Show in which kernel functions a benchmark's difference lies."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from kerndrift.host.progress import say
from kerndrift.run import reporting, runfolder
from kerndrift.run.variants import require_single
from kerndrift.spec import catalog, models
from kerndrift.targets.qemu import plugin
from kerndrift_analysis.base.errors import InputError, WorkError, suggest
from kerndrift_analysis.base.files import naming
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.compare.model import Model
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.compare.verdicts import compare, failures
from kerndrift_analysis.explain import calltree, explanation, explanation_text
from kerndrift_analysis.explain.calltree import Call
from kerndrift_analysis.formats import runs

from .. import plan_options
from ..common import percentage, positive, print_json, source_options

_STANDARD_OUTPUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("benchmark", metavar="BENCH")
    add("base", metavar="BASE", help="a variant to boot, a stored result, or RUN:VARIANT")
    add("new", nargs="?", metavar="NEW", help="the same; without it, BASE is shown alone")
    add("--tree", action="store_true", help="print the call flow with inclusive counts")
    add("--least", type=percentage, default=0.5, metavar="PERCENT", help="smallest branch (0.5)")
    add("--top", type=positive, default=15, metavar="N", help="functions to list (15)")
    add(
        "--folded",
        type=Path,
        nargs="?",
        const=_STANDARD_OUTPUT,
        metavar="FILE",
        help="write stacks for flame-graph tools, by default in place of the text",
    )
    add("--model", metavar="M", help="a cost model's name or file")
    plan_options.add_measuring_options(parser)


def _stored(name: str) -> Side | None:
    """Return the side that `name` stands for, if it names results and not a kernel."""
    cuts = [len(name), *(colon.start() for colon in re.finditer(":", name))]
    for path, wanted in ((Path(name[:cut]), name[cut + 1 :]) for cut in cuts):
        is_folder = path.is_dir() and any(path.glob("*.json")) and not (path / "vmlinux").exists()
        if not is_folder and path.suffix != ".json":
            continue
        run = runs.load(path)
        variants = {variant.name: variant for variant in run.lock.variants}
        if wanted in variants or (not wanted and len(variants) == 1):
            return Side.of(run, variants.get(wanted) or run.lock.variants[0])
        hint = suggest(wanted, variants, f"It has {', '.join(variants)}.")
        raise InputError(f"name one variant of the run, as {path}:VARIANT. {hint}")
    return None


def _measured(names: list[str], arguments: argparse.Namespace) -> dict[str, Side]:
    asked = plan_options.plan_from(arguments, benchmarks=[arguments.benchmark])
    first, *others = catalog.select([arguments.benchmark], asked.commands)
    if others:
        raise InputError(f"'{arguments.benchmark}' is several benchmarks. Name one to explain.")
    arguments.benchmark = first.name
    target = "count" if asked.target == "auto" else asked.target
    options = source_options(arguments)  # Before QEMU is looked at, which may fetch one.
    if target == "count" and (reason := plugin.hindrance(None)):
        raise InputError(f"cannot explain: {reason}")
    for name in names:
        require_single(name)
    keys = {"variants": names, "benchmarks": [arguments.benchmark], "target": target}
    plan = plan_options.plan_from(arguments, **keys, counters=target != "count")
    folder = arguments.out or runfolder.new_name()
    run = runfolder.run_plan(plan, folder, options)
    say(f"Results are in {folder}")
    reporting.write_beside(folder, models.load(arguments.model), run)
    if failure := next(failures(run), None):
        raise WorkError(failure)
    variants = run.lock.variants
    for kernel in (variant.kernel for variant in variants if not variant.unavailable):
        if target == "count" and (reason := plugin.hindrance(kernel)):
            raise InputError(f"cannot explain: {reason}")
    return {names[0]: Side.of(run, variants[0]), names[-1]: Side.of(run, variants[-1])}


def main(arguments: argparse.Namespace) -> int:
    if arguments.json and arguments.folded == _STANDARD_OUTPUT:
        raise InputError("--json and --folded both want standard output. Give --folded a FILE.")
    model = models.load(arguments.model)
    names = [name for name in (arguments.base, arguments.new) if name]
    known = {name: side for name in names if (side := _stored(name))}
    if missing := [name for name in dict.fromkeys(names) if name not in known]:
        known |= _measured(missing, arguments)
    sides = [known[name] for name in names]
    for side in sides:
        held = [task.name for task in side.run.lock.benchmarks]
        if arguments.benchmark not in held:
            hint = suggest(arguments.benchmark, held, f"It has {', '.join(held)}.")
            raise InputError(f"{side.name} has no result for '{arguments.benchmark}'. {hint}")

    document, text, trees = (_one if len(sides) == 1 else _two)(sides, model, arguments)
    if (arguments.tree or arguments.folded) and not trees:
        raise InputError("these results hold no call trees. Measure with --target count.")
    if arguments.folded == _STANDARD_OUTPUT:
        print_lines(calltree.folded_stacks(trees), wrap=False)
        return 0
    if arguments.folded:
        with naming(arguments.folded):
            arguments.folded.write_text("".join(f"{s}\n" for s in calltree.folded_stacks(trees)))
    if arguments.json:
        print_json(structs.asdict(document) | _tree_json(trees, arguments.tree))
    elif arguments.tree:
        print_lines([next(iter(text)), ""])
        print_lines(explanation_text.tree_lines(trees, arguments.least / 100), wrap=False)
    else:
        print_lines(text)
    return 0


def _tree_json(trees: list[Call], wanted: bool) -> dict[str, object]:
    rows = [
        {"path": [f.name for f in path], "inclusive": [c.inclusive() if c else 0 for c in calls]}
        for path, calls in (calltree.paired(trees) if wanted else ())
    ]
    return {"tree": rows} if wanted else {}


_Shown = tuple[explanation.Explanation | explanation.Breakdown, Iterable[str], list[Call]]


def _one(sides: list[Side], model: Model, arguments: argparse.Namespace) -> _Shown:
    (side,), benchmark = sides, arguments.benchmark
    found = explanation.profiled(side, benchmark)
    if not found:
        reasons = (result.reason for result in side.results(benchmark) if result.reason)
        why = side.variant.unavailable or next(reasons, "it was not counted with the plugin")
        raise InputError(f"cannot explain {benchmark} on {side.name}: {why}. Choose another.")
    document = explanation.breakdown(benchmark, side, found)
    return document, explanation_text.single_lines(document, arguments.top), found.trees[:1]


def _two(sides: list[Side], model: Model, arguments: argparse.Namespace) -> _Shown:
    base, new = sides
    comparison = compare([(base, new)], [base.run], model, only=arguments.benchmark)
    (cell,) = comparison.comparisons
    if cell.verdict == "missing":
        raise InputError(f"cannot explain {cell.benchmark} on {new.name}: {cell.reason}.")
    kconfigs = [reporting.kconfig_of(side.run.folder, side.variant.kernel) for side in sides]
    found, trees = explanation.explain(cell, base, new, model, kconfigs)
    notes = [*comparison.notes, *found.notes]
    if not trees and not found.counters:
        notes.append("For functions, measure with --target count; for counters, with --counters.")
    found = structs.replace(found, notes=tuple(notes))
    return found, explanation_text.lines(found, arguments.top), trees
