"""The QEMU plugin: whether it loads, the symbols it needs, and what its counts add to a boot."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import structs

from kerndrift.host import digests
from kerndrift.host.paths import binary
from kerndrift.host.progress import say_once
from kerndrift.kernels import store
from kerndrift_analysis.formats import profiles
from kerndrift_analysis.formats.profiles import Profile
from kerndrift_analysis.formats.records import KERNEL_ONLY, Cost, Kernel, Metric, Result

from .. import Outcome, Watch
from . import binaries, guest

LOST = (
    "Counts are then the guest clock's (icount), which include interrupts and every round of a "
    "rep; there are no costly events, no modelled cycles and no explain."
)
_QUANTILES = 51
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


def merged(outcome: Outcome, output: bytes) -> Outcome:
    """Add the plugin's counts, a line for each benchmark, to the boot's results."""
    lines = iter(line for line in output.splitlines(keepends=True) if line.endswith(b"\n"))
    boot = outcome.boot
    # Attaching and detaching have a line each, around those.
    if (state := boot.environment) and state.attached and state.attached.status == "ok":
        attached = structs.replace(state.attached, cost=_cost(next(lines, None)))
        boot = structs.replace(boot, environment=structs.replace(state, attached=attached))
    asked = boot.request
    kernel = asked.variant.kernel if asked and not asked.settings.trace else None
    was_on = kernel and _lists(kernel)
    found, results = {}, []
    for result in boot.benchmarks:
        line = next(lines, None)
        profile = msgspec.json.decode(line, type=Profile) if line else None
        if profile and result.status == "ok" and len(profile.samples) == result.samples:
            found[result.name] = profile
            result = _counted(result, profile)
        elif result.status == "ok" and was_on:
            say_once(f"Warning: the plugin did not count {result.name}. {LOST}")
        results.append(result)
    if boot.detached and boot.detached.status == "ok":
        detached = structs.replace(boot.detached, cost=_cost(next(lines, None)))
        boot = structs.replace(boot, detached=detached)
    artifacts = outcome.artifacts | ({profiles.ARTIFACT: profiles.encode(found)} if found else {})
    return Outcome(structs.replace(boot, benchmarks=tuple(results)), artifacts)


def _cost(line: bytes | None) -> Cost | None:
    samples = msgspec.json.decode(line, type=Profile).samples if line else ()
    return Cost(value=samples[0].instructions, unit=KERNEL_ONLY) if samples else None


def _counted(result: Result, profile: Profile) -> Result:
    def per_operation(number: int) -> float:
        return number if result.batch == 1 else round(number / result.batch, 3)

    raw = tuple(per_operation(sample.instructions) for sample in profile.samples)
    ranked, points = sorted(raw), min(len(raw), _QUANTILES)
    metric = Metric(
        unit=KERNEL_ONLY if result.external else "instructions",
        better="lower",
        value=raw[profile.typical],
        converged=True,
        min=ranked[0],
        median=ranked[(len(raw) - 1) // 2],
        p99=ranked[math.ceil(len(raw) * 99 / 100) - 1],
        quantiles=tuple(ranked[n * (len(raw) - 1) // max(1, points - 1)] for n in range(points)),
        raw=raw,
    )
    events: Counter[str] = Counter()
    for node in profile.nodes:
        events.update(node.events)
    return structs.replace(
        result,
        primary="instructions",
        metrics=result.metrics | {"instructions": metric},
        events={name: per_operation(number) for name, number in sorted(events.items())},
    )
