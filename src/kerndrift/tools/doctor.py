"""Trying what this machine can measure."""

import shutil
from collections.abc import Callable

from msgspec import Struct

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Kernel

from .. import targets
from ..host import cache
from ..host.paths import cache_dir
from ..host.progress import say
from ..kernels import Options, sources
from ..kernels.sources import debian
from ..targets import local
from ..targets.qemu import binaries
from . import noise

_ENOUGH_GIGABYTES = 2


class Finding(Struct, frozen=True):
    check: str
    ok: bool
    detail: str


def _try_target(target: str, kernel: Kernel | None) -> str:
    request = targets.trial(target, kernel, "getpid")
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


def examine(options: Options) -> list[Finding]:
    kernels: list[Kernel] = []

    def mirror() -> str:
        lines = debian.lines(options)
        kernels.extend(sources.resolve(f"debian:{lines[0] if lines else 'all'}", options))
        return f"lines {', '.join(lines)}"

    def guest(target: str) -> str:
        if not kernels:
            raise InputError("not tried, for want of a kernel. See the check named debian.")
        if problem := targets.get(target).obstacle(kernels[0]):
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

    return findings
