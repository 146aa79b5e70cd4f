"""Plans: what to measure, by name. A TOML file and the flags say the same things."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, structs

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Task

from . import catalog, limits, tomlfile
from .commands import Command, declared, name_for, named_in
from .figures import Figure

Count = Annotated[int, Meta(ge=1, le=10_000_000)]
Workers = Annotated[int, Meta(ge=1, le=limits.WORKERS)]
Size = Annotated[int, Meta(ge=1, le=limits.SIZE)]
Seconds = Annotated[float, Meta(gt=0, le=1e6)]


class Lab(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a plan is carried out. It changes no result, and so is stored with none."""

    jobs: Annotated[int, Meta(ge=0)] = 0
    fresh: bool = False
    """Whether counts from earlier runs are kept from standing in for new boots."""
    executor: str = "local"
    sbatch: tuple[str, ...] = ()
    boot_method: Literal["auto", "kexec", "grub"] = "auto"
    power_cycle: str = ""
    ssh_config: str = ""


class Nightly(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The table [nightly]. No key is stored with results: some may be secret."""

    history: Annotated[str, Meta(min_length=1)] = "history"
    reference: str = ""
    base: str = ""
    fetch: bool = False
    threshold: Annotated[float, Meta(ge=0, le=10_000)] = 2.0
    bisect_boots: Annotated[int, Meta(ge=0)] = 400
    bisect_minutes: Annotated[float, Meta(ge=0, le=1e6)] = 180.0
    command: str | tuple[str, ...] = ()
    webhook: str = ""
    webhook_env: str = ""
    announce_timeout: Annotated[float, Meta(gt=0, le=3600)] = 30.0


class Plan(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """docs/guide/plans.md describes each key."""

    kernels: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()
    append: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    cmdline: str = ""
    kconfig: str = ""
    fragments: tuple[str, ...] = ()
    cc: str = ""
    benchmarks: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    commands: dict[str, Command] = {}
    sizes: dict[str, Size | Annotated[tuple[Size, ...], Meta(min_length=1)]] = {}
    workers: Workers | tuple[Workers, ...] = ()
    target: str = "auto"
    cpu: str = ""
    boots: Annotated[int, Meta(ge=1, le=1000)] | None = None
    max_boots: Annotated[int, Meta(ge=1, le=1000)] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0
    baseline: str = "first"
    margin: Annotated[float, Meta(gt=0, lt=100)] = 5.0
    samples: Count | None = None
    slices: Annotated[int, Meta(ge=1, le=100)] | None = None
    paper: bool = False
    k: Count = 5
    tolerance: Annotated[float, Meta(ge=0, le=100)] = 5.0
    timeout: Seconds | None = None
    boot_timeout: Seconds | None = None
    raw: bool = False
    counters: bool = False
    addresses: bool = False
    memory: Annotated[int, Meta(ge=1, le=1 << 20)] | None = None
    machine_knobs: bool = False
    time_budget: Seconds | None = None
    lab: Lab = Lab()
    nightly: Nightly = Nightly()

    def timed_slices(self) -> int:
        """Whoever names a number of samples gets K-best of just those, as in the paper."""
        return self.slices or (1 if self.samples or self.paper else 8)

    def patterns(self) -> tuple[str, ...]:
        return self.benchmarks or tuple(self.commands) or self._usual()

    def _usual(self) -> tuple[str, ...]:
        """Return the usual set, unless the plan gives sizes only to benchmarks outside it."""
        usual = catalog.SCALING if self.workers else "core"
        is_outside = self.sizes and all(b.set != usual for b in catalog.select(self.sizes))
        return tuple(self.sizes) if is_outside else (usual,)

    def worker_counts(self) -> tuple[int, ...]:
        return _several(self.workers)

    def sweep(self) -> list[tuple[catalog.Benchmark, Task]]:
        sizes = {pattern: _several(own) for pattern, own in self.sizes.items()}
        return catalog.sweep(self.patterns(), declared(self.commands), self.worker_counts(), sizes)

    def the_one(self, verb: str) -> str:
        """Return the label of its only benchmark, for a command that takes no more."""
        (benchmark, task), *others = self.sweep()
        if any(other != benchmark for other, _ in others):
            raise InputError(f"'{self.patterns()[0]}' is several benchmarks. Name one to {verb}.")
        if others:
            what = "sizes" if others[-1][1].size != task.size else "numbers of workers"
            raise InputError(f"cannot {verb} several {what}. Name one, as in {task.label}.")
        return task.label

    def command_flags(self, task: Task) -> list[str]:
        """Return the flags that say the same as the task's command, if it has one."""
        name = task.declared.set if task.declared else task.name
        if not (command := self.commands.get(name)):
            return []
        return command.flags(name) + [f"--memory={self.memory}"] * bool(self.memory)

    def table(self) -> dict[str, object]:
        """Return the keys that bear on the results and differ from their defaults, as JSON."""
        full, default = _plain(self), _plain(Plan())
        differing = (key for key in full if full[key] != default[key])
        return {key: full[key] for key in differing if key not in ("lab", "nightly")}


def _several(numbers: int | tuple[int, ...]) -> tuple[int, ...]:
    return (numbers,) if isinstance(numbers, int) else numbers


def _plain(struct: Struct) -> dict[str, object]:
    return msgspec.json.decode(msgspec.json.encode(msgspec.structs.asdict(struct)), type=dict)


def _require_within_limits(plan: Plan, whose: str) -> None:
    """Refuse what would take long even to resolve. A series counts as one kernel here."""
    changes = len(plan.configs) + len(plan.append)
    kernels = len(plan.kernels) or (not plan.variants)
    variants = kernels * (1 + changes) + len(plan.variants)
    limits.require_variants(variants, plan.boots, whose)
    lists = {
        "configs": plan.configs + plan.append,
        "kernels": plan.kernels + plan.variants,
        "fragments": plan.fragments,
        "benchmarks": [part for pattern in plan.benchmarks or () for part in pattern.split(",")],
        "commands": plan.commands,
        "sizes": [part for pattern in plan.sizes for part in pattern.split(",")],
        "files": {file for command in plan.commands.values() for file in command.files},
        "sbatch options": plan.lab.sbatch,
    }
    for what, entries in lists.items():
        limits.require(len(entries), limits.ENTRIES, whose, what, "Name fewer")
        longest = max(map(len, entries), default=0)
        limits.require(
            longest, limits.CHARACTERS, whose, f"characters in one of its {what}", "Shorten it"
        )

    def commas(entries: tuple[str, ...]) -> int:
        return sum(entry.partition("append=")[0].count(",") for entry in entries)

    configs = commas(plan.kernels) * (1 + changes) + commas(plan.variants)
    configs += kernels * (changes + commas(plan.configs))
    limits.require(configs, limits.CONFIGS, whose, "configs over all its variants", limits.SPLIT)
    counts = len(plan.worker_counts())
    limits.require(counts, limits.WORKER_COUNTS, whose, "numbers of workers", limits.SPLIT)
    sizes = max((len(_several(own)) for own in plan.sizes.values()), default=0)
    limits.require(sizes, limits.SIZES, whose, "sizes of one benchmark", limits.SPLIT)
    if plan.raw and plan.samples:
        samples = plan.samples * len(_with_own(plan, None, ()).sweep())
        remedy = "Take fewer, or leave out --raw"
        limits.require(samples, limits.RAW_SAMPLES, whose, "raw samples in a boot", remedy)


def _with_own(plan: Plan, like: Command | None, figures: Sequence[tuple[str, Figure]]) -> Plan:
    """Make commands of the C files and stressors among its benchmarks, and add these figures."""
    patterns, lines = named_in(plan.benchmarks or (), plan.commands)
    made = {n: structs.replace(like or Command(run=""), run=line) for n, line in lines.items()}
    commands = plan.commands | made
    for typed, figure in figures:
        if (name := typed if typed in commands else name_for(typed)) not in commands:
            hint = suggest(typed, commands, f"Add --command {typed}='PROGRAM'.")
            raise InputError(f"--figure names '{typed}', which is no command. {hint}")
        commands[name] = structs.replace(commands[name], figures=(*commands[name].figures, figure))
    sizes = {(key not in commands and name_for(key)) or key: own for key, own in plan.sizes.items()}
    is_rewritten = ",".join(patterns).replace(" ", "") != ",".join(plan.benchmarks or ()).replace(
        " ", ""
    )
    benchmarks = tuple(patterns) if is_rewritten else plan.benchmarks
    return structs.replace(plan, benchmarks=benchmarks, commands=commands, sizes=sizes)


def make(
    path: Path | None,
    flags: dict[str, object],
    like: Command | None = None,
    figures: Sequence[tuple[str, Figure]] = (),
) -> Plan:
    """Return the plan in `path`, if any, with the given flags taking the place of its keys.

    A C file or a stressor among the benchmarks becomes a command `like` the given one.
    """
    plan = tomlfile.read(path, Plan, "plan") if path else Plan()
    lab = {key: flags[key] for key in Lab.__struct_fields__ if key in flags}
    table = _plain(plan) | {key: flags[key] for key in flags.keys() - lab.keys()}
    plan = tomlfile.convert(table | {"lab": _plain(plan.lab) | lab}, Plan, "the options")
    _require_within_limits(plan, f"plan {path}" if path else "the command")
    return _with_own(plan, like, figures)
