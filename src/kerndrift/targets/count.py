"""Target `count`: emulation in which the clock advances by one for each instruction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec import structs

from kerndrift_analysis.formats.models import Cpu
from kerndrift_analysis.formats.records import Kernel, Request, Task

from .. import x86
from ..host.progress import say_once
from ..kernels import store
from ..spec import catalog
from ..workloads import payload
from . import Outcome, Target, Watch
from .boot.process import MemoryFile
from .qemu import binaries, guest, parts, plugin, snapshots

MOST_CPUS = 8
# In megabytes. Saving a larger guest takes longer than booting it.
_LARGEST_KEPT = 4096
# Why the fast boot did not start, for each kernel and parameters that the plain one then did.
_only_plain: dict[tuple[str, str, int], str] = {}


def _needs_several(task: Task) -> bool:
    declared = catalog.declared(task)
    return bool(task.workers or declared.two_cpus) and not declared.timed_only


def _obstacle(task: Task) -> str:
    """Return why a benchmark that needs several CPUs cannot have them, or ""."""
    if task.workers > MOST_CPUS:
        return f"a counted guest has at most {MOST_CPUS} CPUs; time {task.workers} workers instead"
    if _needs_several(task) and (why := binaries.counting(2).problem):
        return f"no QEMU here can count on several CPUs: {why}"
    return ""


def _cpus(task: Task) -> int:
    """One with an obstacle goes to the guest with one CPU, which skips it."""
    return max(2, task.workers) if _needs_several(task) and not _obstacle(task) else 1


def _parts(request: Request) -> dict[int, Request]:
    return parts.split(request, _cpus, least=1)


def _bare(
    kernel: Kernel,
    parameters: str,
    seed: int,
    megabytes: int,
    plain: bool,
    cpus: int = 1,
    cpu: Cpu | None = None,
) -> guest.Machine:
    """The plain boot is that of a PC: the image as it was given, with ACPI, PCI and an APIC."""
    unpacked = None if plain else store.fast_image(kernel)
    fast = x86.FAST if cpus == 1 else x86.FAST_WITH_SEVERAL_CPUS
    ours = [x86.REPEATABLE, x86.STEADY, x86.EMULATED, *[fast] * (not plain)]
    ours += [cpu.parameters] if cpu and cpu.parameters else []
    board = x86.counted_machine(cpu.changes if cpu else x86.WITHOUT_SIMULATION)
    options = (*board, "-rtc", "clock=vm,base=2020-01-01", "-seed", str(seed))
    return guest.Machine(
        qemu=binaries.counting(cpus),
        image=unpacked or store.image(kernel),
        megabytes=megabytes,
        options=options + x86.several_cpus(cpus) * (cpus > 1),
        parameters=" ".join([*ours, parameters]),
        boot_seconds=60 if unpacked and cpus == 1 else 180,
    )


def _with(options: tuple[str, ...], request: Request, cpus: int, plain: bool) -> guest.Machine:
    variant = request.variant
    assert variant.kernel
    megabytes, parameters = payload.guest_megabytes(request), variant.parameters()
    cpu = variant.cpu
    if cpu and not cpu.answers and not plugin.simulates(request):
        cpu = structs.replace(cpu, changes=f"{cpu.changes},{x86.WITHOUT_SIMULATION}".lstrip(","))
    bare = _bare(variant.kernel, parameters, request.seed, megabytes, plain, cpus, cpu)
    return replace(bare, options=bare.options + options)


def _machine(
    request: Request, cpus: int, counts: str = "COUNTS", plain: bool = False
) -> guest.Machine:
    return _with(plugin.options(request, counts, cpus), request, cpus, plain)


def _start(request: Request, cpus: int, plain: bool) -> guest.Start:
    """A guest that carries other programs is seldom needed again, and would fill the cache."""
    cpu, carries = request.variant.cpu, any(task.program for task in request.benchmarks)
    if carries or not plugin.simulates(request) or payload.guest_megabytes(request) > _LARGEST_KEPT:
        return guest.run
    return partial(snapshots.run, _with(plugin.not_counting(cpu, cpus), request, cpus, plain))


def _boot(request: Request, cpus: int, watch: Watch, plain: bool) -> Outcome:
    with MemoryFile() as counts:
        machine = _machine(request, cpus, counts.path, plain)
        start = _start(request, cpus, plain)
        outcome = guest.measure(machine, request, watch, True, [counts], start)
        return plugin.merged(outcome, counts.read())


def _reach(outcome: Outcome) -> tuple[bool, bool, int]:
    boot = outcome.boot
    return boot.status == "ok", bool(boot.environment), len(boot.benchmarks)


def _fast_or_plain(request: Request, cpus: int, watch: Watch) -> Outcome:
    variant = request.variant
    assert variant.kernel
    key = variant.kernel.sha256, variant.parameters(), cpus
    if reason := _only_plain.get(key):
        plain = _boot(request, cpus, watch, plain=True)
    else:
        fast = _boot(request, cpus, watch, plain=False)
        started = bool(fast.boot.environment)
        # What a trace has sent cannot be taken back.
        if fast.boot.status == "ok" or (started and request.settings.trace):
            return fast
        reason = fast.boot.reason
        say_once(f"The fast boot of {variant.name} {reason}. Trying the plain one.")
        plain = _boot(request, cpus, watch, plain=True)
        if _reach(plain) <= _reach(fast):
            return fast
        if not started:
            _only_plain[key] = reason
    return replace(plain, boot=structs.replace(plain.boot, slow_boot=reason))


class Count(Target):
    metric = "instructions"
    first_boots = 2
    most_boots = 8

    def prepare(self, request: Request, watch: Watch, say: Callable[[str], None]) -> None:
        kernel = request.variant.kernel
        assert kernel
        if any(task.program and task.program.figures for task in request.benchmarks):
            say_once(
                "Warning: --figure is left out, as a counted guest's clock shows no real time. "
                "Take it on a timed target: kvm, local or ssh://HOST."
            )
        if request.settings.trace:
            return
        cmdline, several = request.variant.cmdline, max(_parts(request)) > 1
        for plain in (False, True):
            machine = _bare(kernel, cmdline, 0, payload.LEAST_MEGABYTES, plain)
            seconds = request.settings.boot_timeout or machine.boot_seconds
            if plugin.prepare(kernel, replace(machine, boot_seconds=seconds), watch, say, several):
                return

    def commands(self, request: Request) -> list[list[str]]:
        return [guest.command(_machine(part, cpus)) for cpus, part in _parts(request).items()]

    def command(self, request: Request) -> list[str]:
        return self.commands(request)[0]

    def identity(self, request: Request) -> object:
        if request.settings.trace:  # Only the results would come back, without the trace.
            return None
        # The image's path holds its hash.
        programs = ("kerndrift-bench", "kerndrift-init", "kerndrift-plugin.so")
        hashes = [payload.sha256_of(name) for name in programs]
        carried = [task.program for task in request.benchmarks]
        assert request.variant.kernel
        hashes += plugin.symbols_sha256(request.variant.kernel, max(_parts(request)) > 1)
        qemus = [binaries.counting(cpus).version for cpus in _parts(request)]
        return [self.commands(request), payload.job(request, slices=1), hashes, carried, qemus]

    def perform(self, request: Request, watch: Watch) -> Outcome:
        outcome = parts.perform(
            request, _parts(request), lambda part, cpus: _fast_or_plain(part, cpus, watch)
        )
        reasons = {task.label: why for task in request.benchmarks if (why := _obstacle(task))}
        results = tuple(
            structs.replace(result, reason=reasons.get(result.label, result.reason))
            for result in outcome.boot.benchmarks
        )
        return replace(outcome, boot=structs.replace(outcome.boot, benchmarks=results))


TARGET = Count
