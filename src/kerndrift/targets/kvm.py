"""Target `kvm`: a guest on this machine's own CPU, timed."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import Struct, structs

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel, Request, Settings, Variant

from ..host import digests
from ..host.paths import cache_dir
from ..kernels import store
from ..workloads import payload
from . import Outcome, QemuFailed, Watch, count, local
from .qemu import binaries, guest, vcpus

# With KVM a guest is up in about a second, which leaves a wide margin.
_TRIAL_SECONDS = 10.0
# QEMU leaves the invariant TSC out of `host`, as it stops a guest from migrating. Without it,
# kernels from 6.15 on do not call the TSC constant, and the binary would take another clock there.
_CPU = "host,+invtsc"


class _Trial(Struct, frozen=True, kw_only=True):
    format: int = 1
    setup: str
    problem: str


def _host_cpus() -> tuple[int, ...]:
    """Return one for each vCPU. The best comes last, as the binary measures on the last vCPU."""
    host = local.this_machine()
    preferred = (host and host.preferred_cpus) or sorted(os.sched_getaffinity(0), reverse=True)
    return tuple(reversed(preferred[:2]))


def _machine(request: Request, channel: str = "QMP") -> guest.Machine:
    assert request.variant.kernel
    cpus = len(_host_cpus())
    return guest.Machine(
        qemu=binaries.installed(),
        image=store.image(request.variant.kernel),
        megabytes=payload.guest_megabytes(request),
        options=(
            *("-machine", "q35", "-accel", "kvm", "-cpu", _CPU, "-smp", str(cpus)),
            *vcpus.options(channel),
        ),
        parameters=request.variant.parameters(),
        boot_seconds=60,
    )


def _setup() -> str:
    """Return what a trial's answer holds for: this boot of the host, with this QEMU."""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    qemu = binaries.installed()
    return f"{boot_id} {' '.join(qemu.command)} {qemu.version}"


def known_problem() -> str | None:
    """Return why KVM is unusable, "" if it works, or None if only a trial can tell."""
    trial = digests.load(cache_dir() / "kvm.json", _Trial)
    if trial and trial.setup == _setup() and not trial.problem:
        return ""
    if not os.environ.get("KERNDRIFT_QEMU") and not os.access("/dev/kvm", os.R_OK | os.W_OK):
        there = Path("/dev/kvm").exists()
        return "/dev/kvm is closed to you (join group kvm)" if there else "there is no /dev/kvm"
    return trial.problem if trial and trial.setup == _setup() else None


def problem(kernel: Kernel, say: Callable[[str], None], again: bool = False) -> str:
    """Return why KVM is unusable, or "". /dev/kvm can be there and its guests still hang."""
    known = known_problem()
    if known is not None and not (again and "/dev/kvm" not in known):
        return known
    say("Trying whether a guest boots with KVM.")
    variant = Variant(name=kernel.name, target="kvm", kernel=kernel)
    empty = Request(variant=variant, benchmarks=(), settings=Settings(), seed=0)
    hurried = structs.replace(empty, settings=Settings(boot_timeout=_TRIAL_SECONDS))
    try:
        boot = TARGET.perform(hurried, Watch()).boot
        found = "" if boot.status == "ok" else f"a guest with KVM {boot.reason}"
    except QemuFailed as fault:
        found = f"a guest with KVM did not start: {fault}"
    # A kernel that does not boot under emulation either says nothing about KVM.
    if not found or count.TARGET.perform(empty, Watch()).boot.status == "ok":
        digests.save(cache_dir() / "kvm.json", _Trial(setup=_setup(), problem=found))
    return found


class Kvm:
    metrics: tuple[str, ...] = ("time",)
    exclusive = True
    first_boots = 5
    most_boots = 20

    def prepare(self, request: Request, watch: Watch, say: Callable[[str], None]) -> None:
        assert request.variant.kernel
        problem(request.variant.kernel, say)
        if known := known_problem():
            raise InputError(
                f"cannot use target kvm: {known}. Use --target count, or mend that and run "
                "kerndrift doctor to try again."
            )

    def command(self, request: Request) -> list[str]:
        return guest.command(_machine(request))

    def identity(self, request: Request) -> object:
        return None

    def perform(self, request: Request, watch: Watch) -> Outcome:
        cpus = _host_cpus()
        with vcpus.pinned(cpus) as channel:
            machine = replace(_machine(request, str(channel)), inherited=(channel,))
            outcome = guest.measure(machine, request, watch, counted=False)
        boot = structs.replace(outcome.boot, host=local.this_machine(), vcpus=cpus)
        return replace(outcome, boot=boot)


TARGET = Kvm()
