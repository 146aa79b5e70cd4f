"""The commands that repeat, explain or bisect what was measured."""

import shlex
from collections.abc import Iterable, Sequence

import msgspec

from kerndrift_analysis.base.groups import grouped
from kerndrift_analysis.base.text import operand, short
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.formats.metrics import MODELLED, SEARCHABLE
from kerndrift_analysis.formats.models import Model
from kerndrift_analysis.formats.records import Lock, Task, Variant
from kerndrift_analysis.formats.runs import Run
from kerndrift_analysis.report.document import Command, Words

from ..kernels import Options
from ..spec import catalog, models
from ..spec.plan import Plan
from . import variants

# The keys of a plan that change a figure or its verdict.
_KEYS = ("cpu", "cmdline", "samples", "slices", "k", "tolerance", "margin", "timeout", "seed")


def plan_flags(plan: Plan, built: bool, fragments: Iterable[str], cc: str) -> list[str]:
    flags = [f"--{key}={v}" for key in _KEYS if (v := getattr(plan, key)) != getattr(Plan(), key)]
    flags += ["--paper"] * plan.paper
    if built:
        flags += [f"--kconfig={plan.kconfig}"] * bool(plan.kconfig)
        flags += [f"--fragment={fragment}" for fragment in fragments]
        flags += [f"--cc={cc or plan.cc}"] * bool(cc or plan.cc)
    return flags


def task_flags(plan: Plan, task: Task) -> list[str]:
    own = plan.command_flags(task) or [f"--memory={plan.memory}"] * bool(plan.memory)
    return [f"--size={task.name}={task.size}"] * bool(task.size and not task.swept) + own


def plan_of(run: Run) -> Plan:
    try:
        return msgspec.convert(run.lock.plan, Plan)
    except msgspec.ValidationError:
        return Plan()


def _tail(words: Iterable[str]) -> str:
    return "".join(f" {shlex.quote(word)}" for word in words)


def words(run: Run, benchmark: str) -> Words:
    task = next((t for t in run.lock.benchmarks if t.label == benchmark), Task(name=benchmark))
    return Words(shlex.quote(benchmark), _tail(task_flags(plan_of(run), task)))


def summary(run: Run, benchmark: str) -> str:
    task = next((t for t in run.lock.benchmarks if t.label == benchmark), None)
    if (
        not task
        or not run.lock.binary_sha256
        or (task.program and task.program.run and not task.declared)
    ):
        return ""
    known = task.declared or catalog.benchmarks().get(task.name)
    return known.summary if known else ""


def metric_flags(model: Model, run: Run, metrics: Sequence[str]) -> dict[str, dict[str, str]]:
    other = [f"--model={models.operand(model)}"] * (model != models.for_runs(None, run))
    every = {name: _tail([f"--metric={name}", *other]) for name in metrics}
    # A bisection takes a model only for modelled time.
    searched = {name: _tail([f"--metric={name}"]) for name in metrics if name in SEARCHABLE}
    searched |= {name: every[name] for name in searched if name == MODELLED}
    return {"bisect": searched, "run": every, "explain": every}


def _configs(variant: Variant) -> list[str]:
    return [config.file or config.name for config in variant.configs]


def _pinned(variant: Variant) -> str:
    if not (variant.kernel and variant.kernel.pinned):
        return ""
    return ",".join([operand(variant.kernel.pinned), *_configs(variant)])


def _can_bisect(base: Variant, new: Variant) -> bool:
    assert base.kernel and new.kernel
    ends = base.kernel.pinned, new.kernel.pinned
    if ends[0] == ends[1]:
        return len({*base.configs} ^ {*new.configs}) > 1
    if all(end.startswith("git:") for end in ends):
        return len({end.rpartition("@")[0] for end in ends}) == 1
    return all(end.startswith("debian:") for end in ends)


def _fragments(plan: Plan, side: Side) -> tuple[str, ...]:
    """Return the plan's own, and any that its builds were given to stand in for Debian's."""
    name = side.variant.kernel.name if side.variant.kernel else ""
    changes = [v.configs for v in side.run.lock.variants if v.kernel and v.kernel.name == name]
    options = Options(kconfig=plan.kconfig or "small", fragments=plan.fragments)
    return variants.like_debian(options, name, variants.debian_source(name), changes).fragments


def _stored(side: Side) -> str:
    return f"{side.run.folder.absolute()}:{side.name}" if side.run.folder else ""


def commands(base: Side, new: Side) -> list[Command]:
    """Return the commands that make sense for these two, the most useful first."""
    plan, target = plan_of(new.run), new.variant.target
    good, bad = _pinned(base.variant), _pinned(new.variant)
    builds = [k.build for k in (base.variant.kernel, new.variant.kernel) if k and k.build]
    fragments, cc = (_fragments(plan, new), builds[-1].cc) if builds else ((), "")
    flags = [f"--target={target}", *plan_flags(plan, bool(builds), fragments, cc)]
    again = [*flags, *[f"--boots={plan.boots}"] * bool(plan.boots)]
    found = []
    if good and bad and _can_bisect(base.variant, new.variant):
        ends = [f"--good={good}", f"--bad={bad}"]
        found.append(Command("bisect", "kerndrift bisect ", _tail([*ends, *flags])))
    if good and bad:
        chosen = [f"--variant={name}" for name in dict.fromkeys([good, bad])]
        found.append(Command("run", "kerndrift run --bench=", _tail([*chosen, *again])))
    elif not new.variant.kernel and base.run is new.run:
        chosen = [f"--config={','.join(_configs(new.variant))}"]
        chosen += ["--machine-knobs"] * plan.machine_knobs
        found.append(Command("run", "kerndrift run --bench=", _tail([*chosen, *again])))
    if base.counted and _stored(base) and _stored(new):
        both = _tail([_stored(base), _stored(new)])
        found.append(Command("explain", "kerndrift explain ", both))
    return found


def _benchmark_flags(plan: Plan, lock: Lock) -> list[str]:
    """Name the sets that the plan named, with the sizes that were measured."""
    names = (name for pattern in plan.benchmarks or () for name in pattern.split(","))
    flags = [f"--bench={name}" for name in names]
    if not flags and not plan.commands:
        every = {task.name for task in lock.benchmarks}
        core = {benchmark.name for benchmark in catalog.select(["core"])}
        named = ["core", *sorted(every - core)] if core <= every else sorted(every)
        flags = [f"--bench={name}" for name in named]
    sizes = grouped((task.name, task.size) for task in lock.benchmarks if task.size)
    for name, own in sizes.items():
        is_swept = any(task.swept for task in lock.benchmarks if task.name == name)
        # A stressor's size grows with its workers, and is chosen again.
        if plan.sizes if is_swept else len({*own}) == 1:
            flags.append(f"--size={name}={','.join(map(str, sorted({*own})))}")
    flags += [f"--workers={','.join(map(str, plan.worker_counts()))}"] * bool(plan.workers)
    flags += [flag for name, command in plan.commands.items() for flag in command.flags(name)]
    return list(dict.fromkeys(flags + [f"--memory={plan.memory}"] * bool(plan.memory)))


def repeat(run: Run) -> list[str]:
    """Return the command that measures the run's very kernels again, if kerndrift measured it."""
    plan, every = plan_of(run), Side.all(run)
    sides = [side for side in every if side.variant.kernel] or every
    if not run.lock.binary_sha256:
        return []
    kernels = [kernel for side in sides if (kernel := side.variant.kernel)]
    builds = [kernel.build for kernel in kernels if kernel.build]
    if kernels[1:] and all(kernel.parent for kernel in kernels[1:]):
        ends = f"{short(kernels[0].pinned)}..{kernels[-1].pinned.rpartition('@')[2][:12]}"
        words = ["series", ",".join([ends, *_configs(sides[0].variant)])]
    elif kernels:
        words = ["run", *(f"--variant={_pinned(side.variant)}" for side in sides)]
        words += ["--baseline=previous"] * (plan.baseline == "previous")
    else:
        words = [
            "run",
            *(f"--config={','.join(_configs(s.variant))}" for s in sides if s.variant.configs),
        ]
        words += ["--machine-knobs"] * plan.machine_knobs
    fragments, cc = (_fragments(plan, sides[-1]), builds[-1].cc) if builds else ((), "")
    words += [*_benchmark_flags(plan, run.lock), f"--target={sides[-1].variant.target}"]
    return ["kerndrift", *words, *plan_flags(plan, bool(builds), fragments, cc)]
