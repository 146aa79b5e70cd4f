"""Check what this machine can measure and what makes it noisy, each with its remedy."""

import argparse
import shutil
from collections.abc import Callable

from msgspec import Struct

from kerndrift import targets
from kerndrift.host import cache
from kerndrift.host.paths import cache_dir
from kerndrift.host.progress import say
from kerndrift.kernels import sources
from kerndrift.kernels.sources import debian
from kerndrift.targets import kvm, local
from kerndrift.targets.qemu import binaries
from kerndrift.tools import noise
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import console
from kerndrift_analysis.formats.records import FORMAT, Kernel, Request, Settings, Task, Variant

from ..common import EXIT_FAILED, add_source_options, print_json, source_options

_ENOUGH_GIGABYTES = 2


class Finding(Struct, frozen=True):
    check: str
    ok: bool
    detail: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)


def _try_target(target: str, kernel: Kernel | None) -> str:
    variant = Variant(name="", target=target, kernel=kernel)
    tasks = (Task(name="getpid"),)
    request = Request(variant=variant, benchmarks=tasks, settings=Settings(), seed=0)
    targets.get(target).prepare(request, targets.Watch(), say)
    boot = targets.get(target).perform(request, targets.Watch()).boot
    result = boot.result("getpid")
    if not (result and result.status == "ok" and boot.clock and boot.environment):
        raise InputError(f"a trial boot failed: {boot.reason or (result and result.reason)}")
    metric = result.metrics[result.primary]
    return (
        f"getpid takes {metric.value:.0f} {metric.unit} on {boot.environment.release}, by "
        f"{boot.clock.source} in steps of {boot.clock.step:.0f}"
    )


def _cache() -> str:
    with cache.scratch() as work:
        free = shutil.disk_usage(work).free / 1e9
    if free < _ENOUGH_GIGABYTES:
        raise InputError(
            f"only {free:.1f} GB are free in {cache_dir()}. Make room, or set XDG_CACHE_HOME."
        )
    return f"{cache_dir()}, {free:.0f} GB free"


def _qemu() -> str:
    installed, counting = binaries.installed(), binaries.counting()
    if counting.problem:
        raise InputError(f"{installed.version} cannot count with the plugin: {counting.problem}.")
    if counting.command != installed.command:
        return f"{installed.version}, and Debian's {counting.version} for counts"
    return installed.version


def _noise() -> list[Finding]:
    if not (machine := local.this_machine()):
        return []
    found = [*noise.settings(machine), *noise.activity(machine), *noise.spread()]
    return [Finding(*source) for source in found]


def main(arguments: argparse.Namespace) -> int:
    options = source_options(arguments)
    kernels: list[Kernel] = []

    def mirror() -> str:
        lines = debian.lines(options)
        kernels.extend(sources.resolve(f"debian:{lines[0] if lines else 'all'}", options))
        return f"lines {', '.join(lines)}"

    def guest(target: str) -> str:
        if not kernels:
            raise InputError("not tried, for want of a kernel. See the check named debian.")
        if target == "kvm" and (problem := kvm.problem(kernels[0], say, again=True)):
            raise InputError(f"{problem}. Target auto will count instructions instead.")
        return _try_target(target, kernels[0])

    checks: dict[str, Callable[[], str]] = {
        "cache": _cache,
        "local": lambda: _try_target("local", None),
        "debian": mirror,
        "qemu": _qemu,
        "count": lambda: guest("count"),
        "kvm": lambda: guest("kvm"),
    }
    findings = []
    for name, check in checks.items():
        try:
            findings.append(Finding(name, True, check()))
        except InputError as error:
            findings.append(Finding(name, False, str(error)))
        if name == "local" and findings[-1].ok:
            findings += _noise()

    if arguments.json:
        print_json({"format": FORMAT, "checks": findings})
    else:
        from kerndrift_analysis.base.terminal import paragraph

        for found in findings:
            paragraph(console(), f"{'ok' if found.ok else 'NO'}  {found.check}: {found.detail}")
    # A machine without KVM, a mirror or quiet can still measure.
    return 0 if all(f.ok for f in findings if f.check in ("cache", "local")) else EXIT_FAILED
