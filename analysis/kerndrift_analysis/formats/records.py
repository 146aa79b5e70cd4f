"""The stored record types. docs/reference/formats.md describes them for users."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from .benchmarks import Benchmark
from .labels import label_of, split
from .metrics import DECLARED, is_exact
from .models import Cpu, Model

FORMAT = 1
_QUANTILES = 51

Status = Literal["ok", "skipped", "failed", "timed-out"]
FAILURES: tuple[Status, ...] = ("failed", "timed-out")
# The bounds keep ratios and squares of figures finite.
SMALLEST = 1e-30
Figure = Annotated[float, Meta(ge=0, le=1e30)]
Tally = Annotated[int, Meta(ge=0, le=2**63 - 1)]
FileName = Annotated[str, Meta(pattern=r"^[^/.\x00][^/\x00]*$", max_length=255)]


class Build(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How kerndrift built a kernel."""

    repository: str
    commit: str
    """Empty for a snapshot of a work tree."""
    tree: str
    """What was compiled, with any patches."""
    compiler: str
    kconfig_sha256: str
    """Of the resolved config, which a run keeps under this name."""
    cc: str = ""
    """The compiler as --cc would name it. Empty for gcc."""


class Kernel(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A bootable image. Its identity is `sha256`; the rest says where it came from."""

    name: str
    """As the user named it, or as a series names its members: `debian:6.1`."""
    sha256: str
    release: str = ""
    """What `uname -r` will print, read from the image. Never an identity."""
    pinned: str = ""
    """A kernel name that resolves to exactly this image again."""
    origin: str = ""
    """For people: the package and version, URL or path that held the image."""
    build: Build | None = None
    parent: str = ""
    """For a patch of a series: the commit before it."""
    failure: str = ""
    """Why there is no image, and so no `sha256`: the source does not compile."""


class Check(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A test of one fact that a boot recorded."""

    fact: str
    """A field of Environment, `mitigations.NAME`, or `log.PHRASE`."""
    matches: str = ""
    lacks: str = ""
    cannot: str = ""
    """If given, failing this check is no fault: the config cannot apply, for this reason."""


class Attach(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """BPF programs to keep attached: counting probes by pattern, one probe, or an object."""

    functions: tuple[str, ...] = ()
    """Probed at entry and return. A leading `{fs}` stands for the file system under test."""
    tracepoints: tuple[str, ...] = ()
    """As GROUP:NAME."""
    probe: str = ""
    """One of the set `probes`."""
    object: str = ""
    """The path of a user's BPF object."""
    sha256: str = ""
    """The object's identity, under which the cache keeps its copy."""


class Config(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A named change to a kernel, with the checks that prove it took effect."""

    name: str = ""
    summary: str = ""
    protects: str = ""
    """What the thing that it switches is there for."""
    gives_up: str = ""
    """What is lost without that thing."""
    cmdline: str = ""
    knobs: dict[str, str] = {}
    """Run-time knobs. One whose name is a path reaches the whole machine."""
    attach: Attach | None = None
    needs: tuple[str, ...] = ()
    """Kconfig options, of which the kernel must have at least one."""
    otherwise: dict[str, str] = {}
    """Options to build with, in place of the parameters and knobs, where `needs` is not met."""
    blind: dict[str, str] = {}
    """By target: why it can see none of the cost."""
    partly_blind: dict[str, str] = {}
    """By target: what part of the cost it cannot see."""
    every_cause: bool = False
    """It stands for the configs of all known causes that its kernel lets it remove."""
    left_out: tuple[str, ...] = ()
    """For such a config, once resolved: why each of the others stays."""
    checks: tuple[Check, ...] = ()
    already: str = ""
    """What to tell a user whose kernel passes the checks without this config."""
    kconfig: dict[str, str] = {}
    """Options to build with. `n` turns one off."""
    lenient: bool = False
    """Whether those options may fail to survive olddefconfig, and its knobs be absent."""
    base: str = ""
    """A .config to build from, in place of the plan's."""
    patches: tuple[str, ...] = ()
    reverts: tuple[str, ...] = ()
    file: str = ""
    """For a user's own config: the path by which a command names it."""

    def needs_build(self) -> bool:
        return bool(self.kconfig or self.base or self.patches or self.reverts)

    def acts_at_run_time(self) -> bool:
        return bool(self.knobs or self.attach)

    def __hash__(self) -> int:
        return hash(self.name)


class Variant(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A kernel with its configs, on a target."""

    name: str
    target: str
    kernel: Kernel | None = None
    """None is the kernel that this machine is running."""
    configs: tuple[Config, ...] = ()
    cmdline: str = ""
    """Boot parameters that the whole plan shares."""
    unavailable: str = ""
    """Why it cannot be measured. Such a variant is never booted."""
    cpu: Cpu | None = None
    """Of a counted guest. None is a Haswell without ERMS, of which nothing is simulated."""

    def parameters(self) -> str:
        return " ".join(filter(None, [self.cmdline, *(c.cmdline for c in self.configs)]))

    def knobs(self) -> dict[str, str]:
        return {name: value for config in self.configs for name, value in config.knobs.items()}

    def attach(self) -> Attach | None:
        return next((config.attach for config in self.configs if config.attach), None)

    def machine_wide(self) -> str:
        """Return what it does that reaches every process of the machine, or ""."""
        paths = (f"sets {name}" for name in self.knobs() if name.startswith("/"))
        return "attaches BPF programs" if self.attach() else next(paths, "")


class Printed(Struct, frozen=True, kw_only=True):
    """A figure that a command prints."""

    metric: str
    pattern: str
    unit: str
    better: Literal["lower", "higher"]


class Program(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The files that a benchmark runs: Debian's for an app, or a user's command with its own."""

    sha256: str
    origin: str = ""
    size: int = 0
    """In bytes."""
    run: tuple[str, ...] = ()
    folder: str = ""
    env: tuple[str, ...] = ()
    kind: Literal["", "marked", "stressor", "compiled"] = ""
    """A command that marks its samples, stress-ng, or the harness with a user's benchmarks."""
    options: tuple[str, ...] = ()
    """A stressor's name and options."""
    revision: int = 0
    """If it is not that of the harness: the version of stress-ng, 0.19.02 being 1902."""
    source: str = ""
    """If it was compiled from a C file: the digest of that with its headers and its binary."""
    figures: tuple[Printed, ...] = ()


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A benchmark to run. Zero stands for the benchmark's own default."""

    name: str
    size: int = 0
    samples: int = 0
    program: Program | None = None
    workers: Tally = 0
    """Zero if it has none."""
    swept: bool = False
    """Its size is one of several, and so is part of its label."""
    size_unit: str = ""
    """If it is swept, and one operation is of the whole size. An app's is a number of them."""
    skipped: str = ""
    """Why it is not to be run."""
    declared: Benchmark | None = None
    """For one from a user's C file. Its set is the command that names the file."""

    @classmethod
    def labelled(cls, label: str) -> "Task":
        name, workers, size = split(label)
        return cls(name=name, workers=workers, size=size, swept=bool(size))

    @property
    def label(self) -> str:
        return label_of(self.name, self.workers, self.size * self.swept)


class Tracing(Struct, frozen=True, kw_only=True):
    """How a boot records a trace."""

    subsystems: tuple[str, ...]
    """Those of the kernel."""
    events: int
    """How many a buffer holds."""
    flush_ms: int
    flush_percent: int


class Settings(Struct, frozen=True, kw_only=True):
    k: int = 5
    tolerance: float = 0.05
    timeout: float = 0
    """Seconds for each benchmark; zero for its own default."""
    boot_timeout: float = 0
    raw: bool = False
    counters: bool = False
    slices: int = 1
    """In how many passes a timed boot takes each benchmark's samples."""
    memory: int = 0
    """A guest's megabytes, if the benchmarks need more than they declare."""
    trace: Tracing | None = None
    addresses: bool = False
    """Whether a profile also counts each instruction, for a listing by source line."""


class Request(Struct, frozen=True, kw_only=True):
    """All that one boot depends on, as plain data."""

    variant: Variant
    benchmarks: tuple[Task, ...]
    """In the order they run."""
    settings: Settings
    seed: int


class Knob(Struct, frozen=True, kw_only=True):
    pattern: str
    """As a config names it. One pattern may match several files."""
    name: str
    wanted: str
    before: str
    after: str
    error: str = ""
    """The name of the errno with which it was refused."""


class Cost(Struct, frozen=True, kw_only=True):
    value: Figure
    unit: str


class Attached(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How attaching a config's BPF programs went."""

    status: Status = "ok"
    """Skipped if the kernel lacks a hook."""
    reason: str = ""
    probes: Tally = 0
    refused: Tally = 0
    """Probes that the kernel refused or that are unsafe; an object's programs without a hook."""
    refused_names: tuple[str, ...] = ()
    """The first few."""
    unmatched: tuple[str, ...] = ()
    """Functions or tracepoints that the config names and the kernel does not have."""
    way: str = ""
    """How a scenario's functions are probed: `kprobe_multi`, or a `kprobe` for each."""
    cost: Cost | None = None


class Detached(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What those programs counted over a whole boot. Null is what cannot be known."""

    status: Status = "ok"
    reason: str = ""
    firings: Tally | None = None
    dropped: Tally | None = None
    """Firings whose output or map entry found no room."""
    missed: Tally | None = None
    """Times that the kernel did not run a program that was due."""
    unreturned: Tally | None = None
    """A scenario's function entries without a return, which shows misses on any kernel."""
    fired: Tally | None = None
    """How many of a scenario's probes fired at all."""
    busiest: dict[str, Tally] = {}
    cost: Cost | None = None


class Environment(Struct, frozen=True, kw_only=True):
    """What the measured system said about itself. What it did not say is empty."""

    release: str = ""
    build: str = ""
    compiler: str = ""
    """As the kernel's banner names it."""
    cmdline: str = ""
    boot_id: str = ""
    mitigations: dict[str, str] = {}
    host: str = ""
    arch: str = ""
    cpu: str = ""
    cpu_flags: str = ""
    cpus: int = 0
    pinned_cpu: int = 0
    core_kind: str = ""
    """Of that CPU: `big` or `little`. Empty where all cores are alike."""
    pmu: str = ""
    """That CPU's PMU, as perf names it."""
    preferred_cpus: tuple[int, ...] = ()
    """The allowed CPUs of the best kind, best first: one of each core, then their siblings."""
    placement: tuple[int, ...] = ()
    """All allowed CPUs, in the order in which workers get them."""
    microcode: str = ""
    bios: str = ""
    hypervisor: str = ""
    governor: str = ""
    smt: str = ""
    thp: str = ""
    clocksource: str = ""
    filesystem: str = ""
    binary_sha256: str = ""
    log: dict[str, str] = {}
    """For each phrase that a config looks for: the last line of the kernel's log with it."""
    ignored: str = ""
    """The boot parameters that the kernel did not know."""
    knobs: tuple[Knob, ...] = ()
    attached: Attached | None = None

    def fact(self, name: str) -> str:
        group, _, member = name.partition(".")
        found = getattr(self, group, "")
        return str(found.get(member, "") if isinstance(found, dict) else found)


class Clock(Struct, frozen=True, kw_only=True):
    source: str
    unit: str
    ticks_per_unit: Figure
    step: Figure
    overhead: Figure


class KBest(Struct, frozen=True, kw_only=True):
    k: int
    tolerance: float


class Metric(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing measured, per operation."""

    unit: str
    better: Literal["lower", "higher"]
    value: Figure
    """K-best for a time, or the median with workers. A count is the mean if it has a `typical`,
    else the lower quartile."""
    converged: bool
    typical: Figure | None = None
    """The lower quartile of a count's samples: an operation in which nothing rare happens."""
    deferred: Figure | None = None
    """The part of `value` that was left to RCU callbacks, softirqs and kernel threads."""
    mean: Figure | None = None
    """Of the samples, where `value` is not their mean."""
    min: Figure | None = None
    median: Figure | None = None
    p99: Figure | None = None
    quantiles: tuple[Figure, ...] = ()
    """Evenly spaced from the minimum to the maximum."""
    raw: tuple[Figure, ...] = ()

    @classmethod
    def of(cls, name: str, value: float, ranked: Sequence[float] = (), **spread: Any) -> "Metric":
        """Return a figure of the declared metric of this name, from its samples in order."""
        kind, last, points = DECLARED[name], len(ranked) - 1, min(len(ranked), _QUANTILES)
        spread["quantiles"] = tuple(ranked[n * last // max(1, points - 1)] for n in range(points))
        spread["min"] = ranked[0] if ranked else None
        return cls(unit=kind.unit, better=kind.better, value=value, converged=True, **spread)

    def __post_init__(self) -> None:
        if 0 < self.value < SMALLEST:
            raise ValueError(f"the value {self.value} is too small to have been measured")


class Result(Struct, frozen=True, kw_only=True):
    """One benchmark in one boot."""

    name: str
    status: Status
    reason: str = ""
    revision: int = 0
    size: int = 0
    swept: bool = False
    workers: Tally = 0
    """Zero if it has none. For a command, how many CPUs it ran on."""
    placement: tuple[int, ...] = ()
    """The CPU of each worker. On target kvm, that of the host."""
    latencies: tuple[Figure, ...] = ()
    """When timed: each worker's own nanoseconds for an operation."""
    samples: Tally = 0
    slices: Tally = 1
    batch: Annotated[int, Meta(ge=1, le=2**63 - 1)] = 1
    primary: str = ""
    metrics: dict[str, Metric] = {}
    averaged: bool = False
    """Its instructions and events are means, with deferred work, and not those of one sample."""
    external: bool = False
    """It ran other programs. Their userspace is no part of its instructions."""
    events: dict[str, Tally | Figure] | None = None
    """Costly events per operation, leaving out those with none. None if not counted."""
    counters: dict[str, float] = {}
    """Performance counters per operation, if they were asked for."""
    counters_lacking: str = ""
    control: str = ""
    """The benchmark that does the same work without the thing whose cost this one shows."""
    tallies: dict[str, Figure] = {}
    """What the benchmark counted over all its slices, such as a probe's firings."""
    references: dict[str, Figure] = {}
    """Nanoseconds a step of loops that no kernel changes, timed before and after each slice."""

    def __post_init__(self) -> None:
        if self.status == "ok" and self.primary not in self.metrics:
            raise ValueError(f"{self.name} lacks its primary metric")

    @classmethod
    def lacking(cls, label: str, status: Status, reason: str) -> "Result":
        """Return one without figures."""
        name, workers, size = split(label)
        return cls(
            name=name, workers=workers, size=size, swept=bool(size), status=status, reason=reason
        )

    @property
    def label(self) -> str:
        return label_of(self.name, self.workers, self.size * self.swept)


class Boot(Struct, frozen=True, kw_only=True):
    """One pass over the benchmarks. `kerndrift-bench --json` prints one without a request."""

    format: int = FORMAT
    request: Request | None = None
    status: Status = "ok"
    """Whether the kernel came up and stayed up. Each benchmark has a status of its own."""
    reason: str = ""
    started: str = ""
    seconds: Figure = 0
    """How long a timed boot took, which a run's time budget is spent by."""
    environment: Environment | None = None
    host: Environment | None = None
    """The machine under a timed guest."""
    vcpus: tuple[int, ...] = ()
    """The host's CPU that each of a timed guest's was pinned to."""
    slow_boot: str = ""
    """Why the fast way to boot was given up for the plain one."""
    qemu: str = ""
    clock: Clock | None = None
    kbest: KBest | None = None
    benchmarks: tuple[Result, ...]
    detached: Detached | None = None
    artifacts: dict[str, FileName] = {}
    """Files beside this record, by kind."""

    @property
    def counted(self) -> bool:
        """Whether its figures are counts. A clock that counts is named after its metric."""
        return bool(self.clock and is_exact(self.clock.source))

    def clock_name(self) -> str:
        """Return the clock, with the kernel's clock source if it reads that."""
        source = self.clock.source if self.clock else ""
        behind = source == "clock_gettime" and self.environment and self.environment.clocksource
        return f"{source} on {behind}" if behind else source

    def result(self, label: str) -> Result | None:
        return next((result for result in self.benchmarks if result.label == label), None)


class CodeChange(Struct, frozen=True, kw_only=True):
    """The functions whose machine code differs between two builds of one repository."""

    base: str
    new: str
    functions: tuple[str, ...]


class Lock(Struct, frozen=True, kw_only=True):
    """A run's plan with every name resolved. Resuming reads this and resolves nothing."""

    format: int = FORMAT
    created: str = ""
    plan: dict[str, object] = {}
    """The plan as it was given, to recognise the same command."""
    binary_sha256: str = ""
    variants: tuple[Variant, ...]
    benchmarks: tuple[Task, ...]
    settings: Settings = Settings()
    baseline: str = "first"
    margin: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    changes: tuple[CodeChange, ...] = ()
    model: Model | None = None
    """If --cpu named a file. A shipped model is looked up on reading, as it may have improved."""
