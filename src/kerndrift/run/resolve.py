"""Resolving a plan's names, once, into the lock that a run keeps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.compare.sides import pairs_within
from kerndrift_analysis.formats import records
from kerndrift_analysis.formats.records import Config, Kernel, Lock, Variant
from kerndrift_analysis.formats.runs import Run

from .. import targets
from ..host import program_cache
from ..kernels import Options, sources, store
from ..kernels.sources import debian
from ..spec import attaching, configs, limits, models
from ..spec.configs import Change
from ..spec.plan import Plan
from ..targets.qemu import binaries
from ..workloads import payload
from . import applicability, executors, lengths, tasks, variants

_WORKTREE = "@worktree"
_DEFAULT_BENCHMARKS = ("core", "dup-threads", "signal-threads", "anon-fault-threads")
_DEFAULT_CONFIGS = ("no-kpti", "no-retpoline")

_Wanted = tuple[str, tuple[Config, ...]]


def bare_lock(plan: Plan) -> Lock:
    """Check all of a plan but its variants, and return its lock without them."""
    configs.check_parameters(plan.cmdline)
    executors.get(plan.lab.executor).check(plan.lab, plan.target)
    target = targets.get(plan.target)
    if plan.cpu:
        models.cpu_of(plan.cpu)
        if not (target.counts or plan.target == targets.AUTO):
            raise InputError(
                f"--cpu chooses the CPU of a counted guest, and target {plan.target} times a real "
                "one. Leave it out, or use --target count."
            )
    return Lock(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        plan=plan.table(),
        binary_sha256=payload.binary_sha256(),
        variants=(),
        benchmarks=tasks.of(plan),
        settings=records.Settings(
            k=plan.k,
            tolerance=plan.tolerance / 100,
            timeout=plan.timeout or 0.0,
            boot_timeout=plan.boot_timeout or 0.0,
            raw=plan.raw,
            counters=plan.counters,
            addresses=plan.addresses,
            memory=plan.memory or 0,
            slices=plan.timed_slices(),
        ),
        baseline=plan.baseline,
        margin=plan.margin / 100,
        model=models.load(plan.cpu) if models.is_file(plan.cpu) else None,
    )


def settled_target(plan: Plan, kernel: Kernel, probe: bool = True) -> str:
    """Return what the plan's target stands for. Whoever names a CPU wants it counted."""
    return targets.COUNTING if plan.cpu else targets.get(plan.target).settle(kernel, probe)


def _require_consent(found: list[Variant], plan: Plan) -> None:
    for variant in found:
        change = variant.machine_wide()
        if change and not (variant.kernel or variant.unavailable or plan.machine_knobs):
            raise InputError(
                f"{variant.name} {change}, which reaches every process of this machine. "
                "Allow that with --machine-knobs: it is put back afterwards."
            )


def lock_plan(plan: Plan, options: Options, probe: bool = True) -> Lock:
    """Fetch the plan's kernels. Without `probe`, nothing is booted to settle `auto`."""
    # All that can be checked at once is checked before anything is downloaded.
    lock = bare_lock(plan)
    named = plan.kernels or plan.variants or plan.benchmarks or plan.commands or plan.workers
    named = named or plan.patterns() == tuple(plan.sizes)
    if not named and targets.get(plan.target).boots_kernels:
        usual = structs.replace(plan, benchmarks=_DEFAULT_BENCHMARKS)
        lock = structs.replace(lock, benchmarks=tasks.of(usual))
    changes = [configs.parse(text) for text in plan.configs]
    changes += [(configs.appended(text),) for text in plan.append]
    kernels = [configs.split_variant(text) for text in plan.kernels]
    listed = [configs.split_variant(text) for text in plan.variants]
    for change in (*changes, *(own for _, own in kernels + listed)):
        variants.require_known_targets(change)
    lock = tasks.with_programs(lock, plan, options)

    if not targets.get(plan.target).boots_kernels:
        if kernels or listed or plan.cmdline:
            raise InputError(
                f"target {plan.target} measures the running kernel as it was booted. Name no "
                "kernel or cmdline, or choose --target count or kvm."
            )
        found = [variants.make(None, change, plan.target, "") for change in [(), *changes]]
    elif kernels or listed:
        crossed = [(name, own + change) for name, own in kernels for change in [(), *changes]]
        found = _booted(
            crossed + listed if listed else _with_baseline(crossed), plan, options, probe
        )
    else:
        found = _default_plan(plan, changes, options, probe)

    _require_consent(found, plan)
    lock = structs.replace(lock, variants=_distinct(found))
    lock = lengths.settled(lock, lock.variants) if probe else lock
    return structs.replace(lock, changes=tuple(_code_changes(lock)))


def restore(lock: Lock, plan: Plan, options: Options) -> None:
    """Fetch or build again, by their pinned names, what a run needs and the cache has lost."""
    # A local command runs where it lies, so it must still be the same there.
    local = any(not variant.kernel for variant in lock.variants)
    for task in lock.benchmarks:
        if task.program and (not program_cache.has(task.program) or (local and task.program.run)):
            alone = structs.replace(lock, benchmarks=(task,))
            if tasks.with_programs(alone, plan, options) != alone:
                raise InputError(
                    f"the files of {task.name} have changed since this run began. Start a new "
                    "run with another --out."
                )
    lost = []
    for variant in lock.variants:
        if attach := variant.attach():
            attaching.restore(attach)
        if (kernel := variant.kernel) and not kernel.failure and not store.has(kernel):
            changes = [
                v.configs for v in lock.variants if v.kernel and v.kernel.name == kernel.name
            ]
            recipe = variants.as_built(variants.with_recipe(options, plan), kernel)
            recipe = variants.like_debian(recipe, *_origin(kernel), changes)
            lost.append((kernel, _Builder(kernel.pinned, kernel.pinned, recipe), variant.configs))
    _build_ahead(((builder, change) for _, builder, change in lost), plan, options)
    for kernel, builder, change in lost:
        if not store.has(kernel):
            builder.kernels(change)
        if not store.has(kernel):
            raise InputError(
                f"{kernel.pinned} is no longer the image that this run began with. "
                "Start a new run with another --out."
            )


def _origin(kernel: Kernel) -> tuple[str, str]:
    """Return a kernel's name, and the name under which it was built if that differs."""
    return kernel.name, variants.debian_source(kernel.name) if kernel.build else kernel.name


def _default_plan(
    plan: Plan, changes: list[tuple[Config, ...]], options: Options, probe: bool
) -> list[Variant]:
    """The running kernel, then the oldest, a middle and the newest of Debian's."""
    running = [variants.make(None, (), "local", "")] if plan.target == targets.AUTO else []
    try:
        binaries.installed()
        lines = debian.some_lines(options)
    except InputError as error:
        if not running:
            raise
        options.say(f"Measuring only the running kernel: {error}")
        return running
    names = [f"debian:{line}" for line in (lines[0], lines[len(lines) // 2], lines[-1])]
    wanted: list[_Wanted] = [(name, ()) for name in names]
    wanted += [(names[-1], change) for change in changes or map(configs.parse, _DEFAULT_CONFIGS)]
    return running + _booted(wanted, plan, options, probe)


def _with_baseline(wanted: list[_Wanted]) -> list[_Wanted]:
    """A work tree on its own is set against its last commit."""
    names = {name for name, _ in wanted}
    if len(names) == 1 and (name := names.pop()).startswith("git:") and name.endswith(_WORKTREE):
        return [(name.removesuffix(_WORKTREE) + "@HEAD", ()), *wanted]
    return wanted


def _builds(change: Change) -> Change:
    return tuple(config for config in change if config.needs_build())


@dataclass(frozen=True)
class _Builder:
    """Fetches or builds the kernels of one name, all from one source."""

    name: str
    source: str
    options: Options
    _found: dict[Change, list[Kernel]] = field(default_factory=dict)

    def kernels(self, change: Change) -> list[Kernel]:
        if (builds := _builds(change)) not in self._found:
            self._found[builds] = variants.kernels_of(self.name, self.source, builds, self.options)
        return self._found[builds]

    def fitted(self, change: Change) -> Change:
        if sources.builds(self.source) and any(c.otherwise or c.every_cause for c in change):
            first, *others = self.kernels(change)
            return change if others else applicability.with_builds(change, first)
        return change


def _builder(name: str, changes: list[Change], plan: Plan, options: Options) -> _Builder:
    needed = changes
    if name.startswith("debian:") and any(c.otherwise for change in changes for c in change):
        first, *others = sources.resolve(name, options)
        needed = (
            changes if others else [applicability.with_builds(change, first) for change in changes]
        )
    source = variants.source_of(name, needed, plan, options)
    return _Builder(name, source, variants.like_debian(options, name, source, changes))


def _build_ahead(wanted: Iterable[tuple[_Builder, Change]], plan: Plan, options: Options) -> None:
    builds = [
        (builder.source, replace(builder.options, configs=_builds(change)))
        for builder, change in wanted
        if sources.builds(builder.source)
    ]
    executors.get(plan.lab.executor).build_ahead(builds, plan, options)


def _booted(wanted: list[_Wanted], plan: Plan, options: Options, probe: bool) -> list[Variant]:
    wanted = list(dict.fromkeys(wanted))
    worktree = any(name.endswith(_WORKTREE) for name, _ in wanted)
    options = replace(variants.with_recipe(options, plan), beside_worktree=worktree)
    options = variants.with_compiler(options, (name for name, _ in wanted))
    builders = {
        name: _builder(name, [c for n, c in wanted if n == name], plan, options)
        for name in dict.fromkeys(name for name, _ in wanted)
    }
    _build_ahead(((builders[name], change) for name, change in wanted), plan, options)
    # What some configs must build shows only in the kernel that was built without them.
    fitted = [(builders[name], builders[name].fitted(change)) for name, change in wanted]
    _build_ahead(
        ((b, change) for b, change in fitted if (b.name, change) not in wanted), plan, options
    )
    pairs = [(kernel, change) for builder, change in fitted for kernel in builder.kernels(change)]
    # Only now is it known how many kernels a series has.
    limits.require_variants(len(pairs), plan.boots, "the plan")
    bootable = next((kernel for kernel, _ in pairs if not kernel.failure), None)
    if not bootable:
        raise WorkError(f"{pairs[0][0].name} {pairs[0][0].failure}")
    target = settled_target(plan, bootable, probe)
    return [
        variants.make(kernel, change, target, plan.cmdline, plan.cpu) for kernel, change in pairs
    ]


def _distinct(found: list[Variant]) -> tuple[Variant, ...]:
    by_name: dict[str, Variant] = {}
    for variant in found:
        if by_name.setdefault(variant.name, variant) != variant:
            raise InputError(
                f"two different variants are named {variant.name}. Give one config another name."
            )
    return tuple(by_name.values())


def _code_changes(lock: Lock) -> Iterator[records.CodeChange]:
    for base, new in pairs_within(Run(lock, ()), lock.baseline):
        old, fresh = base.variant.kernel, new.variant.kernel
        if not (old and fresh and old.build and fresh.build) or old.release != fresh.release:
            continue
        if old.build.tree != fresh.build.tree:
            from ..kernels.build.codediff import changed_functions

            if (functions := changed_functions(old, fresh)) is not None:
                yield records.CodeChange(base=base.name, new=new.name, functions=functions)
