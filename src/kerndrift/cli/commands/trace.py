"""Record what every CPU did during a benchmark, and show what made its slowest samples slow."""

import argparse
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import structs

from kerndrift import targets
from kerndrift.host.progress import say
from kerndrift.run import executors, runfolder
from kerndrift.run.variants import require_single
from kerndrift.spec import catalog
from kerndrift.spec.commands import name_for
from kerndrift.spec.plan import Plan
from kerndrift.tools import recording
from kerndrift_analysis.base.errors import InputError, WorkError, suggest
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.formats import labels
from kerndrift_analysis.formats.records import Tracing
from kerndrift_analysis.formats.runs import TRACE_NAME

from .. import plan_options
from ..common import EXIT_FAILED, percentage, positive, print_json, source_options

_POLL_SECONDS = 0.25
_LIVE_MS = 250


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="BENCH", help="or a trace's file or folder, or tcp://127.0.0.1:PORT")
    add("--top", type=positive, default=10, metavar="N", help="slowest samples to list (10)")
    add("--live", action="store_true", help="serve a timeline that follows it, on loopback")
    add = parser.add_argument_group("recording").add_argument
    add("--kernel", metavar="K", help="boot this one (default: trace the running kernel)")
    add("--config", action="append", metavar="C", help="with this config")
    everything = ",".join(recording.SUBSYSTEMS)
    add("--subsystems", default=everything, metavar="S", help=f"of {everything}; or none")
    add("--buffer", type=positive, default=1 << 19, metavar="EVENTS", help="a buffer's (524288)")
    add("--flush-every", type=positive, metavar="MS", help="also flush periodically")
    add("--flush-at", type=percentage, default=50, metavar="PERCENT", help="50; 0 is at the end")
    plan_options.add_measuring_options(parser, fixed_boots=False)


def _tracing(arguments: argparse.Namespace) -> Tracing:
    names = [name.strip() for name in arguments.subsystems.split(",") if name.strip()]
    for name in names:
        if name not in (valid := (*recording.SUBSYSTEMS, "none")):
            hint = suggest(name, valid, f"Choose from {', '.join(valid)}.")
            raise InputError(f"the kernel has no subsystem '{name}'. {hint}")
    if not 16 <= arguments.buffer <= 1 << 24 or arguments.buffer.bit_count() != 1:
        raise InputError(
            f"bad --buffer {arguments.buffer}. Give a power of two from 16 to 16777216."
        )
    if arguments.flush_at > 100:
        raise InputError(f"bad --flush-at {arguments.flush_at:g}. Give a percentage up to 100.")
    return Tracing(
        subsystems=tuple(name for name in recording.SUBSYSTEMS if name in names),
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
    elif (
        arguments.target in (None, targets.AUTO) or not targets.get(arguments.target).boots_kernels
    ):
        target = "local" if arguments.target in (None, targets.AUTO) else arguments.target
        keys |= {"target": target, "configs": [configs] * bool(configs)}
    else:
        raise InputError(f"target {arguments.target} boots a kernel. Name one with --kernel.")
    plan = plan_options.plan_from(arguments, **keys)
    plan.the_one("trace")
    if not executors.get(plan.lab.executor).here:
        raise InputError("a trace comes back to this machine as it grows. Use --executor local.")
    return plan


def _stored(arguments: argparse.Namespace) -> Path | None:
    """Return the trace's file, if the source names one. A benchmark's name always means that."""
    name, commands = labels.split(arguments.source)[0], arguments.command or ()
    is_own = name_for(name) or any(line.startswith(f"{name}=") for line in commands)
    if name in catalog.benchmarks() or is_own:
        return None
    path = Path(arguments.source)
    if not path.exists() and "/" not in name and path.suffix != Path(TRACE_NAME).suffix:
        return None
    if arguments.kernel or arguments.config or arguments.target:
        raise InputError(f"{name} is recorded already. Leave out --kernel, --config and --target.")
    return path / TRACE_NAME if path.is_dir() else path


def _await_end(path: Path) -> None:
    from kerndrift_analysis.trace import reader

    trace = reader.read(path)
    if not (trace.whole or trace.damage):
        say("Following until its recorder closes it, or until Ctrl-C.")
    while not (trace.whole or trace.damage):
        time.sleep(_POLL_SECONDS)
        trace.refresh()


def _show(path: Path, folder: Path, problems: list[str], arguments: argparse.Namespace) -> None:
    """Print the summary and write the page. A failure to write joins the `problems`."""
    from kerndrift_analysis.trace import reader, samples, summary_text, timeline

    trace = reader.read(path)
    if problems and not trace.count:
        raise WorkError(problems[0])
    summary = samples.summarise(trace, arguments.top)
    if not arguments.json:
        print_lines(summary_text.lines(summary))
    page = None
    try:
        write_atomically(folder / timeline.NAME, timeline.page(trace, summary))
        page = str(folder / timeline.NAME)
        say(f"Timeline: {page}")
    except WorkError as error:
        problems.append(str(error))
    if arguments.json:
        paths = {"trace": str(path), "timeline": page}
        print_json(structs.asdict(summary) | paths | {"failures": problems})
    sys.stdout.flush()
    for problem in problems:
        say(f"Failed: {problem}")


def main(arguments: argparse.Namespace) -> int:
    from kerndrift_analysis.trace import live, reader

    folder = arguments.out or runfolder.new_name()
    path, problems, stored, connection = folder / TRACE_NAME, [], None, None
    if arguments.source.startswith(recording.TCP):
        connection = recording.connect(arguments.source, folder)
    elif stored := _stored(arguments):
        path, folder = stored, arguments.out or stored.parent
        if arguments.live:
            reader.read(path)  # What is no trace is refused before anything is served.
    else:
        tracing, plan, options = _tracing(arguments), _plan(arguments), source_options(arguments)
        lock = recording.prepare(plan, tracing, folder, options)
    with live.served(path, arguments.top) if arguments.live else nullcontext() as server:
        if server:
            say(f"Live timeline: {server.address}")
        interrupted = False
        try:
            if connection:
                say("Receiving until the program ends, or until Ctrl-C.")
                recording.receive(connection, folder)
            elif not stored:
                problems = recording.record(plan, lock, folder, options)
            elif server:
                _await_end(path)
        except KeyboardInterrupt:
            if not (connection or stored):
                raise
            interrupted = True
        if server:
            server.ended = True
        _show(path, folder, problems, arguments)
        if server and not interrupted:
            with suppress(KeyboardInterrupt):
                say("The recording has ended. Serving until Ctrl-C.")
                while True:
                    time.sleep(_POLL_SECONDS)
    return EXIT_FAILED if problems else 0
