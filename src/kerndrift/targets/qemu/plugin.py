"""The QEMU plugin: whether it loads, the symbols it needs, and what its counts add to a boot."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import structs

from kerndrift.host import digests
from kerndrift.host.paths import binary
from kerndrift.host.progress import say_once
from kerndrift.kernels import store
from kerndrift_analysis.formats import profiles
from kerndrift_analysis.formats.metrics import DECLARED, KERNEL_ONLY
from kerndrift_analysis.formats.profiles import Profile
from kerndrift_analysis.formats.records import Cost, Kernel, Metric, Result

from .. import Outcome, Watch
from . import binaries, guest, rounding

LOST = (
    "Counts are then the guest clock's (icount), which include interrupts and every round of a "
    "rep, and miss rare and deferred costs; there are no costly events, no waiting and no explain."
)
# What the init leaves out of each line of /proc/kallsyms.
_ADDRESS_START = b"ffffffff"
_asked: set[tuple[str, guest.Machine]] = set()


def _option(path: Path | str) -> str:
    return str(path).replace(",", ",,")


def _symbols(kernel: Kernel) -> Path | None:
    """Return the kernel's list of functions."""
    return store.system_map(kernel) or store.kallsyms(kernel)


def _lists(kernel: Kernel) -> list[Path]:
    symbols = None if hindrance(None) else _symbols(kernel)
    return [symbols, binary("kerndrift-bench.map")] if symbols else []


def symbols_sha256(kernel: Kernel) -> list[str]:
    """Return the digests of the lists by which the plugin would tell functions apart."""
    return [digests.of_cached(path) for path in _lists(kernel)]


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


def prepare(
    kernel: Kernel, machine: guest.Machine, watch: Watch, say: Callable[[str], None]
) -> bool:
    """Ask the kernel for its symbols, unless they are known. Return False if it did not answer."""
    if not hindrance(None) and not _symbols(kernel) and (kernel.sha256, machine) not in _asked:
        say(f"Reading the symbols of {kernel.name}, once.")
        output = guest.run(machine, {}, [machine.boot_seconds], watch).output
        *lines, last = output.splitlines(keepends=True) or [b""]
        # An empty answer is not kept: a boot parameter may be what hid them.
        if lines and last == b"end\n":
            store.add_kallsyms(kernel, b"".join(_ADDRESS_START + line for line in lines))
        else:
            _asked.add((kernel.sha256, machine))
        if last != b"end\n":
            return False  # The boots that follow will say why.
    if reason := hindrance(kernel):
        say(f"Warning: {reason} {LOST}")
    return True


def options(kernel: Kernel, out: str) -> tuple[str, ...]:
    if not (lists := _lists(kernel)):
        return ()
    files = (binaries.counting().plugin or "", *lists)
    return "-plugin", "file={},symbols={},symbols={},out={}".format(*map(_option, files), out)


class _Counts(msgspec.Struct, frozen=True):
    """A line of the plugin's output, under the name and the numbers that the guest sent it."""

    name: str
    numbers: list[int]
    metrics: dict[str, list[int]]
    typical: int
    samples: tuple[profiles.Sample, ...]
    nodes: list[rounding.MeanNode]


def merged(outcome: Outcome, output: bytes) -> Outcome:
    """Add the plugin's counts to the boot's results."""
    lines = (msgspec.json.decode(line, type=_Counts) for line in output.split(b"\n")[:-1])
    by_name, boot = {counts.name: counts for counts in lines}, outcome.boot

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
    found, results = {}, []
    for result in boot.benchmarks:
        counts = by_name.get(result.name)
        if result.status == "ok" and counts and counts.numbers == list(range(result.samples)):
            found[result.name] = Profile(
                counts.typical, counts.samples, rounding.whole(counts.nodes)
            )
            result = _counted(result, counts, found[result.name])
        elif result.status == "ok" and kernel and _lists(kernel):
            say_once(f"Warning: the plugin did not count {result.name}. {LOST}")
        results.append(result)
    artifacts = outcome.artifacts | ({profiles.ARTIFACT: profiles.encode(found)} if found else {})
    return Outcome(structs.replace(boot, benchmarks=tuple(results)), artifacts)


def _counted(result: Result, counts: _Counts, profile: Profile) -> Result:
    def per_operation(number: float) -> float:
        rounded = round(number / result.batch, 3)
        return int(rounded) if rounded == int(rounded) else rounded

    metrics = dict(result.metrics)
    for name, totals in counts.metrics.items():
        if not any(totals):
            metrics[name] = Metric.of(name, 0, typical=0)
            continue
        raw = tuple(map(per_operation, totals))
        ranked, last = sorted(raw), len(raw) - 1
        spread = {"median": ranked[last // 2], "p99": ranked[math.ceil(len(raw) * 99 / 100) - 1]}
        mean = round(sum(totals) / len(totals))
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
