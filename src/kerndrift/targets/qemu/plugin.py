"""The QEMU plugin: whether it loads, the symbols it needs, and what its counts add to a boot."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import structs

from kerndrift.host import digests, program_cache
from kerndrift.host.paths import binary
from kerndrift.host.progress import say_once
from kerndrift.kernels import store
from kerndrift.kernels.data import Variables
from kerndrift.spec import c_files
from kerndrift.workloads import payload
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats import profiles
from kerndrift_analysis.formats.metrics import DECLARED, KERNEL_ONLY, SIMULATED, USER_INSTRUCTIONS
from kerndrift_analysis.formats.models import Cpu
from kerndrift_analysis.formats.profiles import Profile
from kerndrift_analysis.formats.records import Cost, Kernel, Metric, Request, Result

from .. import Outcome, Watch
from . import binaries, guest, rounding, sharing
from .naming import Moved, Namer

LOST = (
    "Counts are then the guest clock's (icount), which include interrupts and every round of a "
    "rep, and miss rare and deferred costs; there are no costly events, no waiting and no explain."
)
# What the init leaves out of each line of /proc/kallsyms.
_ADDRESS_START = b"ffffffff"
_asked: set[tuple[str, guest.Machine, str]] = set()


def _option(path: Path | str) -> str:
    return str(path).replace(",", ",,")


def _symbols(kernel: Kernel, part: str = store.FUNCTIONS) -> Path | None:
    return store.system_map(kernel) or store.kallsyms(kernel, part)


def _lists(kernel: Kernel) -> list[Path]:
    symbols = None if hindrance(None) else _symbols(kernel)
    return [symbols, binary("kerndrift-bench.map")] if symbols else []


def symbols_sha256(kernel: Kernel, several_cpus: bool) -> list[str]:
    """Return the digests of the lists by which functions and variables would be told apart."""
    variables = _symbols(kernel, store.VARIABLES) if several_cpus else None
    return [digests.of_cached(path) for path in (*_lists(kernel), variables) if path]


def hindrance(kernel: Kernel | None) -> str:
    """Return why a prepared kernel's instructions cannot be counted by function, or ""."""
    if problem := binaries.counting().problem:
        return f"this QEMU cannot count with the plugin ({problem})."
    if not kernel:
        return ""
    if not _symbols(kernel):
        return (
            f"{kernel.name} gave no symbols. Build it with CONFIG_KALLSYMS=y, or name its build "
            "tree or its unstripped vmlinux."
        )
    return ""


def _ask(kernel: Kernel, machine: guest.Machine, part: str, watch: Watch) -> bool:
    is_data = part == store.VARIABLES
    entries = {"data": payload.Entry()} if is_data else {}
    output = guest.run(machine, entries, [machine.boot_seconds], watch).output
    *lines, last = output.splitlines(keepends=True) or [b""]
    # An empty answer is not kept: a boot parameter may be what hid them.
    if lines and last == b"end\n":
        start = b"" if is_data else _ADDRESS_START
        store.add_kallsyms(kernel, b"".join(start + line for line in lines), part)
    else:
        _asked.add((kernel.sha256, machine, part))
    return last == b"end\n"


def prepare(
    kernel: Kernel,
    machine: guest.Machine,
    watch: Watch,
    say: Callable[[str], None],
    several_cpus: bool,
) -> bool:
    """Ask the kernel for its symbols, unless they are known. Return False if it did not answer."""
    wanted = {store.FUNCTIONS: "symbols"} | ({store.VARIABLES: "variables"} if several_cpus else {})
    for part, what in wanted.items():
        if hindrance(None) or _symbols(kernel, part) or (kernel.sha256, machine, part) in _asked:
            continue
        say(f"Reading the {what} of {kernel.name}, once.")
        if not _ask(kernel, machine, part, watch):
            return False  # The boots that follow will say why.
    if reason := hindrance(kernel):
        say(f"Warning: {reason} {LOST}")
    return True


def simulates(request: Request) -> bool:
    kernel = request.variant.kernel
    return bool(request.variant.cpu and not request.settings.trace and kernel and _lists(kernel))


def _loading(cpu: Cpu | None, cpus: int) -> str:
    answers = "".join(f",answer={answer}" for answer in (cpu.answers if cpu else ()))
    return f"file={_option(binaries.counting(cpus).plugin or '')}{answers}"


def not_counting(cpu: Cpu | None, cpus: int) -> tuple[str, ...]:
    """Return the options with which the plugin only completes the CPU and steadies the clock."""
    if (reason := hindrance(None)) and cpu and cpu.answers:
        raise InputError(f"CPU {cpu.name} needs the plugin, but {reason} Leave out --cpu.")
    return () if reason else ("-plugin", _loading(cpu, cpus))


def options(request: Request, out: str, cpus: int) -> tuple[str, ...]:
    kernel, cpu = request.variant.kernel, request.variant.cpu
    assert kernel
    if request.settings.trace or not (lists := _lists(kernel)):
        return not_counting(cpu, cpus)
    option = "{},symbols={},symbols={},out={}".format(
        _loading(cpu, cpus), *map(_option, lists), out
    )
    compiled = (t.program for t in request.benchmarks if t.program and t.program.kind == "compiled")
    for program in dict.fromkeys(compiled):
        option += f",symbols={_option(program_cache.folder(program) / c_files.SYMBOLS)}"
    option += ",addresses=on" * request.settings.addresses
    if cpu:
        sizes = {"megabytes": payload.guest_megabytes(request), "seed": request.seed}
        sizes |= structs.asdict(cpu.geometry_under(request.variant.parameters()))
        option += "".join(f",{name}={size}" for name, size in sizes.items())
    if cpus > 1:
        node = Variables.read(_symbols(kernel, store.VARIABLES)).address_of("node_data")
        option += f",cpus={cpus}" + (f",node_data={node:x}" if node else "")
    return "-plugin", option


class _Counts(Moved, frozen=True, kw_only=True):
    """A line of the plugin's output, under the name and the numbers that the guest sent it."""

    name: str
    numbers: list[int]
    metrics: dict[str, list[int]]
    typical: int
    samples: tuple[profiles.Sample, ...]
    nodes: list[rounding.MeanNode]
    addresses: tuple[profiles.Address, ...] = ()
    means: dict[str, float]
    """Of the metrics that have no place in the tree, with deferred work."""


def merged(outcome: Outcome, output: bytes) -> Outcome:
    """Add the plugin's counts to the boot's results."""
    every = (msgspec.json.decode(line, type=_Counts) for line in output.split(b"\n")[:-1])
    by_name, boot = {counts.name: counts for counts in every}, outcome.boot

    def cost(step: str) -> Cost | None:
        samples = by_name[step].samples if step in by_name else ()
        return Cost(value=samples[0].instructions, unit=KERNEL_ONLY) if samples else None

    if (state := boot.environment) and state.attached and state.attached.status == "ok":
        attached = structs.replace(state.attached, cost=cost("(attach)"))
        boot = structs.replace(boot, environment=structs.replace(state, attached=attached))
    if boot.detached and boot.detached.status == "ok":
        boot = structs.replace(boot, detached=structs.replace(boot.detached, cost=cost("(detach)")))
    asked = boot.request
    kernel = asked.variant.kernel if asked and not asked.settings.trace else None
    namer = None
    if kernel and any(counts.sites for counts in by_name.values()):
        variables, image = _symbols(kernel, store.VARIABLES), store.fast_image(kernel)
        namer = Namer.of(variables, image, list(by_name.values()))
    found, results = {}, []
    for result in boot.benchmarks:
        counts = by_name.get(result.label)
        if result.status == "ok" and counts and counts.numbers == list(range(result.samples)):
            lines = sharing.lines(counts, namer) if namer else ()
            nodes = rounding.whole(counts.nodes)
            profile = Profile(counts.typical, counts.samples, nodes, lines, counts.addresses)
            found[result.label], result = profile, _counted(result, counts, profile)
            if asked and asked.variant.cpu:
                result = _simulated(result, counts)
        elif result.status == "ok" and kernel and _lists(kernel):
            say_once(f"Warning: the plugin did not count {result.label}. {LOST}")
        results.append(result)
    artifacts = outcome.artifacts | ({profiles.ARTIFACT: profiles.encode(found)} if found else {})
    return Outcome(structs.replace(boot, benchmarks=tuple(results)), artifacts)


def _counted(result: Result, counts: _Counts, profile: Profile) -> Result:
    def per_operation(number: float) -> float:
        rounded = round(number / result.batch, 3)
        return int(rounded) if rounded == int(rounded) else rounded

    metrics = dict(result.metrics)
    for name, totals in counts.metrics.items():
        if not (any(totals) or name in counts.means):
            metrics[name] = Metric.of(name, 0, typical=0)
            continue
        raw = tuple(map(per_operation, totals))
        ranked, last = sorted(raw), len(raw) - 1
        spread = {"median": ranked[last // 2], "p99": ranked[math.ceil(len(raw) * 99 / 100) - 1]}
        mean = counts.means.get(name) or round(sum(totals) / len(totals))
        if name == "instructions":
            mean = sum(node.instructions for node in profile.nodes)
            spread["deferred"] = per_operation(profiles.deferred(profile))
        spread["typical"] = raw[counts.typical]
        metric = Metric.of(name, per_operation(mean), ranked, raw=raw, **spread)
        unit = (result.external and DECLARED[name].external_unit) or metric.unit
        metrics[name] = structs.replace(metric, unit=unit)
    events: dict[str, float] = defaultdict(float)
    for node in counts.nodes:
        for name, number in node.events.items():
            events[name] += number
    costly = {name: each for name in sorted(events) if (each := per_operation(events[name]))}
    return structs.replace(
        result, primary="instructions", averaged=True, metrics=metrics, events=costly
    )


def _simulated(result: Result, counts: _Counts) -> Result:
    totals = dict.fromkeys((n for n in SIMULATED if n != USER_INSTRUCTIONS or result.external), 0.0)
    for node in counts.nodes:
        for name, number in node.simulated.items():
            totals[name] += number
    means = {name: Metric.of(name, round(n / result.batch, 3)) for name, n in totals.items()}
    return structs.replace(result, metrics=result.metrics | means)
