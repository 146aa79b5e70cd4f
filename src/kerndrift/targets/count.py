"""Target `count`: emulation in which the clock advances by one for each instruction."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from kerndrift_analysis.formats.records import Kernel, Request

from .. import x86
from ..host.progress import say_once
from ..kernels import store
from ..workloads import payload
from . import Outcome, Target, Watch
from .boot.process import MemoryFile
from .qemu import binaries, guest, plugin

# Why the fast boot did not start, for each kernel and parameters that the plain one then did.
_only_plain: dict[tuple[str, str], str] = {}


def _bare(kernel: Kernel, parameters: str, seed: int, megabytes: int, plain: bool) -> guest.Machine:
    """The plain boot is that of a PC: the image as it was given, with ACPI, PCI and an APIC."""
    unpacked = None if plain else store.fast_image(kernel)
    ours = [x86.REPEATABLE, x86.STEADY, x86.EMULATED, *[x86.FAST] * (not plain)]
    return guest.Machine(
        qemu=binaries.counting(),
        image=unpacked or store.image(kernel),
        megabytes=megabytes,
        options=(*x86.COUNTED_MACHINE, "-rtc", "clock=vm,base=2020-01-01", "-seed", str(seed)),
        parameters=" ".join([*ours, parameters]),
        boot_seconds=60 if unpacked else 180,
    )


def _machine(request: Request, counts: str = "COUNTS", plain: bool = False) -> guest.Machine:
    variant = request.variant
    assert variant.kernel
    megabytes = payload.guest_megabytes(request)
    bare = _bare(variant.kernel, variant.parameters(), request.seed, megabytes, plain)
    if request.settings.trace:
        return bare
    return replace(bare, options=bare.options + plugin.options(variant.kernel, counts))


def _boot(request: Request, watch: Watch, plain: bool) -> Outcome:
    with MemoryFile() as counts:
        machine = _machine(request, counts.path, plain)
        outcome = guest.measure(machine, request, watch, counted=True, files=[counts])
        return plugin.merged(outcome, counts.read())


def _reach(outcome: Outcome) -> tuple[bool, bool, int]:
    boot = outcome.boot
    return boot.status == "ok", bool(boot.environment), len(boot.benchmarks)


class Count(Target):
    metric = "instructions"
    first_boots = 2
    most_boots = 8

    def prepare(self, request: Request, watch: Watch, say: Callable[[str], None]) -> None:
        kernel = request.variant.kernel
        assert kernel
        if request.settings.trace:
            return
        cmdline = request.variant.cmdline
        for plain in (False, True):
            machine = _bare(kernel, cmdline, 0, payload.LEAST_MEGABYTES, plain)
            seconds = request.settings.boot_timeout or machine.boot_seconds
            if plugin.prepare(kernel, replace(machine, boot_seconds=seconds), watch, say):
                return

    def command(self, request: Request) -> list[str]:
        return guest.command(_machine(request))

    def identity(self, request: Request) -> object:
        if request.settings.trace:  # Only the results would come back, without the trace.
            return None
        # The image's path holds its hash.
        programs = ("kerndrift-bench", "kerndrift-init", "kerndrift-plugin.so")
        hashes = [payload.sha256_of(name) for name in programs]
        carried = [task.program for task in request.benchmarks]
        assert request.variant.kernel
        hashes += plugin.symbols_sha256(request.variant.kernel)
        qemu = binaries.counting().version
        return [self.command(request), payload.job(request, slices=1), hashes, carried, qemu]

    def perform(self, request: Request, watch: Watch) -> Outcome:
        variant = request.variant
        assert variant.kernel
        key = variant.kernel.sha256, variant.parameters()
        if reason := _only_plain.get(key):
            plain = _boot(request, watch, plain=True)
        else:
            fast = _boot(request, watch, plain=False)
            started = bool(fast.boot.environment)
            # What a trace has sent cannot be taken back.
            if fast.boot.status == "ok" or (started and request.settings.trace):
                return fast
            reason = fast.boot.reason
            say_once(f"The fast boot of {variant.name} {reason}. Trying the plain one.")
            plain = _boot(request, watch, plain=True)
            if _reach(plain) <= _reach(fast):
                return fast
            if not started:
                _only_plain[key] = reason
        return replace(plain, boot=structs.replace(plain.boot, slow_boot=reason))


TARGET = Count
