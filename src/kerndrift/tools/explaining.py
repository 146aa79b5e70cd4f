"""Getting the one or two sides that explain shows, from stored results or by booting."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, WorkError, suggest
from kerndrift_analysis.compare.lenses import Lens
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.compare.verdicts import failures
from kerndrift_analysis.explain import explanation
from kerndrift_analysis.explain.calltree import Call
from kerndrift_analysis.formats import labels
from kerndrift_analysis.formats.models import Model
from kerndrift_analysis.formats.records import Kernel

from .. import targets
from ..host import locks
from ..host.progress import say
from ..kernels import Options
from ..run import reporting, reproducing, resolve, runfolder
from ..run.variants import require_single
from ..spec import commands
from ..spec.plan import Plan
from ..targets.qemu import plugin
from ..workloads import payload


def _require_plugin(kernel: Kernel | None) -> None:
    if reason := plugin.hindrance(kernel):
        raise InputError(f"cannot explain: {reason}")


def measure(
    plan: Plan, folder: Path, options: Options, model: Model | None
) -> tuple[str, dict[str, Side]]:
    """Boot the plan's variants. Return the name of its one benchmark, and the sides by name."""
    label = plan.the_one("explain")
    target = targets.get("count" if plan.target == targets.AUTO else plan.target)
    if target.counts:
        _require_plugin(None)
    for name in plan.variants:
        require_single(name)
    plan = structs.replace(plan, target=target.name, counters=not target.counts)
    run = runfolder.run_plan(structs.replace(plan, benchmarks=(label,)), folder, options)
    say(f"Results are in {folder}")
    reporting.write_beside(folder, model, run)
    if failure := next(failures(run), None):
        raise WorkError(failure)
    for variant in run.lock.variants:
        if target.counts and not variant.unavailable:
            _require_plugin(variant.kernel)
    return label, {plan.variants[n]: Side.of(run, run.lock.variants[n]) for n in (0, -1)}


def label_in(sides: Sequence[Side], benchmark: str) -> str:
    """Return the label that a name stands for in stored results."""
    asked = labels.split(benchmark)
    name = commands.name_for(asked.name) or asked.name
    for side in sides:
        tasks = side.run.lock.benchmarks
        own = [
            task.label
            for task in tasks
            if name in (task.name, task.declared and task.declared.set)
            and asked.size in (0, task.size)
            and asked.workers in (0, task.workers)
        ]
        held = [task.label for task in tasks]
        if len(own) > 1 and benchmark not in own:
            raise InputError(f"{side.name} has {', '.join(own)}. Name one of them.")
        benchmark = own[0] if len(own) == 1 else benchmark
        if benchmark not in held:
            hint = suggest(benchmark, held, f"It has {', '.join(held)}.")
            raise InputError(f"{side.name} has no result for '{benchmark}'. {hint}")
    return benchmark


def with_addresses(benchmark: str, sides: list[Side], folder: Path, options: Options) -> list[Side]:
    """Return sides that have a count for each instruction, booting stored ones again if need be."""
    if not all(side.counted and side.variant.kernel for side in sides):
        raise InputError("--source needs counts. Measure with --target count.")
    if all(side.run.lock.settings.addresses for side in sides):
        return sides
    say(f"Counting {benchmark} again, for each instruction.")
    run, variants = sides[-1].run, [side.variant for side in sides]
    if variants[0] != variants[-1] and variants[0].name == variants[-1].name:
        variants[0] = structs.replace(variants[0], name=f"{variants[0].name} (base)")
    plan = structs.replace(reproducing.plan_of(run), addresses=True)
    lock = structs.replace(
        run.lock,
        plan=plan.table(),
        binary_sha256=payload.binary_sha256(),
        variants=tuple(dict.fromkeys(variants)),
        benchmarks=tuple(task for task in run.lock.benchmarks if task.label == benchmark),
        settings=structs.replace(run.lock.settings, addresses=True),
        baseline="first",
    )
    with locks.cache_in_use():
        resolve.restore(lock, plan, options)
    again = runfolder.run_plan(plan, folder, options, lock)
    say(f"Results are in {folder}")
    if failure := next(failures(again), None):
        raise WorkError(failure)
    return [Side.of(again, variant) for variant in variants]


def explain(
    benchmark: str, sides: list[Side], lens: Lens
) -> tuple[explanation.Explanation | explanation.Breakdown, list[Call]]:
    """Return one side's breakdown or the difference between two, with the call trees."""
    base, new = sides[0], sides[-1]
    if len(sides) == 1:
        if profiled := explanation.profiled(base, benchmark):
            return explanation.breakdown(benchmark, base, profiled, lens.model), profiled.trees[:1]
        reasons = (result.reason for result in base.results(benchmark) if result.reason)
        why = base.variant.unavailable or next(reasons, "it was not counted with the plugin")
        raise InputError(f"cannot explain {benchmark} on {base.name}: {why}. Choose another.")
    comparison = lens.compare([(base, new)], [base.run], only=benchmark)
    (cell,) = comparison.comparisons
    if cell.verdict == "missing":
        raise InputError(f"cannot explain {cell.label} on {new.name}: {cell.reason}.")
    kconfigs = [reporting.kconfig_of(side.run.folder, side.variant.kernel) for side in sides]
    symbols = reporting.symbols_of(base, new)
    found, trees = explanation.explain(cell, base, new, lens.model, kconfigs, symbols)
    notes = [*comparison.notes, *found.notes]
    if not trees and not found.counters:
        notes.append("For functions, measure with --target count; for counters, with --counters.")
    return structs.replace(found, notes=tuple(notes)), trees
