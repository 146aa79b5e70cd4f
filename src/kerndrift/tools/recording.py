"""Recording a trace: of one benchmark on any target, or from a program that serves its own."""

import argparse
import socket
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.base.files import growing
from kerndrift_analysis.base.text import shell_path
from kerndrift_analysis.compare.verdicts import failures
from kerndrift_analysis.formats.records import Lock, Task, Tracing
from kerndrift_analysis.formats.runs import LOCK_NAME, TRACE_NAME

from ..cli import plan_options
from ..cli.common import source_options
from ..run import resolve, runfolder
from ..run.variants import require_single
from ..spec import catalog
from ..spec.plan import Plan

SUBSYSTEMS = ("sched", "irq", "ipi", "fault", "syscall")
TCP = "tcp://"
# Counts need few samples, but a rare interruption shows only among many.
_MORE_COUNTED = 64
_LIVE_MS = 250


def _tracing(arguments: argparse.Namespace) -> Tracing:
    names = [name.strip() for name in arguments.subsystems.split(",") if name.strip()]
    for name in names:
        if name not in (valid := (*SUBSYSTEMS, "none")):
            hint = suggest(name, valid, f"Choose from {', '.join(valid)}.")
            raise InputError(f"the kernel has no subsystem '{name}'. {hint}")
    if not 16 <= arguments.buffer <= 1 << 24 or arguments.buffer.bit_count() != 1:
        raise InputError(
            f"bad --buffer {arguments.buffer}. Give a power of two from 16 to 16777216."
        )
    if arguments.flush_at > 100:
        raise InputError(f"bad --flush-at {arguments.flush_at:g}. Give a percentage up to 100.")
    return Tracing(
        subsystems=tuple(name for name in SUBSYSTEMS if name in names),
        events=arguments.buffer,
        flush_ms=min(arguments.flush_every or _LIVE_MS * arguments.live, 1 << 30),
        flush_percent=round(arguments.flush_at),
    )


def _plan(arguments: argparse.Namespace) -> Plan:
    keys: dict[str, object] = {"benchmarks": [arguments.source], "boots": 1, "slices": 1}
    configs = ",".join(arguments.config or ())
    if arguments.kernel:
        require_single(arguments.kernel)
        keys["variants"] = [",".join(filter(None, [arguments.kernel, configs]))]
    elif arguments.target in (None, "local", "auto"):
        keys |= {"target": "local", "configs": [configs] * bool(configs)}
    else:
        raise InputError(f"target {arguments.target} boots a kernel. Name one with --kernel.")
    plan = plan_options.plan_from(arguments, **keys)
    if len(catalog.select([arguments.source], plan.commands)) > 1:
        raise InputError(f"'{arguments.source}' is several benchmarks. Name one to trace.")
    if plan.lab.executor != "local":
        raise InputError("a trace comes back to this machine as it grows. Use --executor local.")
    return plan


def _with_samples(task: Task, lock: Lock) -> Task:
    declared = catalog.declared(task)
    if task.samples or lock.variants[-1].target != "count" or declared.external:
        return task
    more = _MORE_COUNTED if declared.count_samples >= 16 else 2
    return structs.replace(task, samples=min(declared.samples, declared.count_samples * more))


def _require_unused(folder: Path) -> None:
    if (folder / TRACE_NAME).exists() or (folder / LOCK_NAME).exists():
        raise InputError(
            f"{folder} holds results already. Open its trace with kerndrift trace "
            f"{shell_path(folder)}, or choose another --out."
        )


def prepare(arguments: argparse.Namespace, folder: Path) -> tuple[Plan, Lock]:
    """Check the options and fetch the kernel."""
    _require_unused(folder)
    tracing, plan = _tracing(arguments), _plan(arguments)
    lock = resolve.lock_plan(plan, source_options(arguments))
    if (variant := lock.variants[-1]).unavailable:
        raise InputError(f"cannot trace on {variant.name}: {variant.unavailable}. Choose another.")
    return plan, structs.replace(
        lock,
        variants=(variant,),
        benchmarks=(_with_samples(lock.benchmarks[0], lock),),
        settings=structs.replace(lock.settings, trace=tracing),
    )


def record(plan: Plan, lock: Lock, folder: Path, arguments: argparse.Namespace) -> list[str]:
    """Run the benchmark once. Returns why it did not run as asked, if so."""
    run = runfolder.run_plan(plan, folder, source_options(arguments), lock)
    skipped = (r for boot in run.boots for r in boot.benchmarks if r.status == "skipped")
    return [*failures(run), *(f"{r.name} was skipped: {r.reason}" for r in skipped)]


def connect(address: str, folder: Path) -> socket.socket:
    _require_unused(folder)
    try:
        parts = urlsplit(address)
        if not parts.port:
            raise ValueError
        connection = socket.create_connection((parts.hostname or "127.0.0.1", parts.port), 10)
    except ValueError as error:
        raise InputError(f"bad address {address}. Write {TCP}127.0.0.1:PORT.") from error
    except OSError as error:
        raise InputError(
            f"cannot connect to {address}: {error.strerror or error}. Start its program first."
        ) from error
    connection.settimeout(None)
    return connection


def receive(connection: socket.socket, folder: Path) -> None:
    """Keep what a program sends until it ends."""
    with connection, runfolder.held(folder), growing(folder / TRACE_NAME) as add:
        try:
            while data := connection.recv(1 << 20):
                add(data)
        except ConnectionError:
            return  # The trace is then cut short, and says so.
