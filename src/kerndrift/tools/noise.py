"""What makes this machine's times vary, each with its remedy."""

import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from kerndrift_analysis.formats.records import Environment

from .. import targets

_CPUS = Path("/sys/devices/system/cpu")
_WATCHED_SECONDS = 0.5
_BUSY = 0.1
_STOLEN = 0.01
_MANY_INTERRUPTS = 100
_TRIAL_BOOTS = 12
_STEADY = 0.02

Source = tuple[str, bool, str]
"""A source of noise: its name, whether this machine is free of it, and what was seen."""


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _cpu_list(text: str) -> set[int]:
    ranges = (part.partition("-") for part in text.split(",") if part[:1].isdigit())
    return {cpu for low, _, high in ranges for cpu in range(int(low), int(high or low) + 1)}


def settings(machine: Environment, cpus: Path = _CPUS) -> Iterator[Source]:
    cpu = machine.pinned_cpu
    if machine.governor in ("", "performance"):
        yield "governor", True, machine.governor or "none: the kernel leaves the CPU's speed alone"
    else:
        remedy = "Run sudo cpupower frequency-set -g performance."
        yield "governor", False, f"it is {machine.governor}, so the CPU's speed varies. {remedy}"
    for name, on, off in (("intel_pstate/no_turbo", "0", 1), ("cpufreq/boost", "1", 0)):
        if state := _text(cpus / name):
            fault = f"it is on, so speed follows temperature. Write {off} to {cpus / name}."
            yield "turbo", state != on, fault if state == on else "off"
    if twins := _cpu_list(_text(cpus / f"cpu{cpu}/topology/thread_siblings_list")) - {cpu}:
        remedy = f"Write off to {cpus}/smt/control, or keep that CPU idle."
        yield "smt", False, f"CPU {cpu} shares its core with CPU {min(twins)}. {remedy}"
    if cpu not in _cpu_list(_text(cpus / "isolated")):
        remedy = (
            f"Boot with isolcpus={cpu} nohz_full={cpu}, and run kerndrift under taskset -c 0-{cpu}."
        )
        yield "isolation", False, f"other tasks may run on CPU {cpu}, the benchmarks'. {remedy}"
    if machine.hypervisor not in ("", "none"):
        remedy = "Use a physical machine, or a guest with cores of its own."
        yield "hypervisor", False, f"other guests may share this one's cores and caches. {remedy}"


def _ticks() -> list[int]:
    """Return user, nice, system, idle, iowait, irq, softirq and steal, over all CPUs."""
    return [int(word) for word in _text(Path("/proc/stat")).split()[1:9]]


def _interrupts(cpu: int) -> dict[str, int]:
    """Return how often each device has interrupted this CPU."""
    heading, *rows = [*map(str.split, _text(Path("/proc/interrupts")).splitlines())] or [[]]
    if f"CPU{cpu}" not in heading:
        return {}
    column = heading.index(f"CPU{cpu}") + 1
    return {f"{row[0][:-1]} ({row[-1]})": int(row[column]) for row in rows if row[0][:-1].isdigit()}


def activity(machine: Environment) -> Iterator[Source]:
    cpu = machine.pinned_cpu
    ticks, interrupts = _ticks(), _interrupts(cpu)
    time.sleep(_WATCHED_SECONDS)
    spent = [after - before for before, after in zip(ticks, _ticks(), strict=True)]
    if sum(spent):
        busy = (1 - (spent[3] + spent[4] + spent[7]) / sum(spent)) * (os.cpu_count() or 1)
        remedy = " End it; top shows what it is." * (busy > _BUSY)
        yield "load", busy <= _BUSY, f"other work keeps {busy:.1f} CPUs busy.{remedy}"
        if (stolen := spent[7] / sum(spent)) > _STOLEN:
            yield "steal", False, f"the host takes {stolen:.0%} of the time. Move to a quieter one."
    for name, number in _interrupts(cpu).items():
        if (rate := (number - interrupts.get(name, 0)) / _WATCHED_SECONDS) > _MANY_INTERRUPTS:
            remedy = "Move it with its smp_affinity in /proc/irq."
            yield "interrupts", False, f"{name} hits CPU {cpu} {rate:.0f} times a second. {remedy}"


def spread() -> Iterator[Source]:
    """Time the null system call in one process after another."""
    request = targets.trial("local", None, "getpid")
    boots = (targets.get("local").perform(request, targets.Watch()) for _ in range(_TRIAL_BOOTS))
    results = (outcome.boot.result("getpid") for outcome in boots)
    figures = [result.metrics["time"].value for result in results if result and result.metrics]
    if len(figures) > 1:
        noise = statistics.stdev(figures) / statistics.fmean(figures)
        seen = f"getpid's K-best varies by {noise:.1%} between processes."
        remedy = " Mend the above, or expect more boots; run --config control shows the effect."
        yield "noise", noise <= _STEADY, seen + remedy * (noise > _STEADY)
