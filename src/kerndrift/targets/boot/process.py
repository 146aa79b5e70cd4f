"""Running one boot's process under time-outs, and making a record of what it sent."""

import errno
import fcntl
import os
import re
import resource
import select
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType

from kerndrift.host.paths import tethered
from kerndrift.workloads import payload, printed
from kerndrift_analysis.base.errors import HostFault
from kerndrift_analysis.base.files import naming
from kerndrift_analysis.formats.metrics import is_exact
from kerndrift_analysis.formats.records import Boot, Request, Result, Status

from .. import Outcome, Stopped, Watch
from . import faults
from .trace_frames import TraceFrames

_POLL_SECONDS = 0.25
# Each of thousands of probes may wait for an RCU grace period or two.
ATTACH_SECONDS = 1800
_LONGEST_CONSOLE = 16 << 20
_LAST_WORDS = (
    r"kerndrift-\w+: .*|Kernel panic - not syncing: .*|qemu-system\S*: (?!warning|terminating).*"
)


class MemoryFile:
    """A file that a child opens by name. No kill leaves it behind and no full disk cuts it."""

    def __init__(self, data: bytes = b"") -> None:
        self.fd = os.memfd_create("kerndrift")
        self.path = f"/dev/fd/{self.fd}"
        what = f"a boot's input, a memory file of {len(data) >> 10} KiB"
        with naming(what), open(self.fd, "wb", closefd=False) as stream:
            stream.write(data)

    def append_only(self) -> None:
        """Let several writers share the file without overwriting each other."""
        fcntl.fcntl(self.fd, fcntl.F_SETFL, os.O_APPEND)

    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def read(self, start: int = 0) -> bytes:
        return os.pread(self.fd, self.size() - start, start)

    def __enter__(self) -> "MemoryFile":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        os.close(self.fd)


@dataclass(frozen=True)
class Ending:
    started: str
    output: bytes
    console: bytes
    waited: float
    """The seconds after which it was given up on, or zero if it ended by itself."""
    status: int = 0
    paused: bool = False
    """It, or the machine, stood still for a while."""


def follow(
    command: Sequence[str],
    output: MemoryFile,
    console: MemoryFile,
    others: Sequence[MemoryFile],
    patience: Sequence[float],
    watch: Watch,
    to_stdout: bool = False,
    inherited: Sequence[int] = (),
) -> Ending:
    """Run `command`, waiting `patience[n]` seconds for its nth line, and the last for the rest.

    Without `to_stdout` it is QEMU, which opens `output` by name. Raises HostFault.
    """
    started = datetime.now(UTC).isoformat(timespec="seconds")
    process = subprocess.Popen(
        tethered(*command),
        stdin=subprocess.DEVNULL,
        stdout=output.fd if to_stdout else console.fd,
        stderr=console.fd,
        pass_fds=[*(file.fd for file in (output, console, *others)), *inherited],
        # Ctrl-C then reaches only us, and cannot be mistaken for the kernel's crash.
        start_new_session=True,
    )
    lines, seen, waited = 0, 0, 0.0
    name, clock = Path(command[0]).name if to_stdout else "QEMU", faults.Stopwatch(process.pid)
    trace = watch.on_trace and TraceFrames(output.fd, watch.on_trace)
    try:
        while True:
            ended = _ends_within(process, _POLL_SECONDS)
            if not ended:
                clock.tick()
            fresh = output.read(seen)
            seen += len(fresh)
            clock.silence = 0 if fresh else clock.silence
            if trace:
                trace.take(fresh)
            for _ in range(fresh.count(b"\n")):
                lines += 1
                watch.on_frame()
            if watch.stop.is_set():
                raise Stopped
            allowed = patience[min(lines, len(patience) - 1)]
            if ended:
                break
            _require_room(output, console, *others)
            if clock.stopped_for > allowed:
                raise HostFault(f"{name} was stopped by a signal, and not continued")
            if clock.silence > allowed or console.size() > _LONGEST_CONSOLE:
                waited = min(allowed, clock.silence) or _POLL_SECONDS
                break
    finally:
        process.terminate()
        if not _ends_within(process, 2):
            process.kill()
            process.wait()
    _require_room(output, console, *others)
    words = console.read()
    if not waited:
        text = words.decode(errors="replace")
        faults.require_own_end(name, process.returncode, text, emulator=not to_stdout)
    frames = trace.finish(output.read(seen)) if trace else output.read()
    return Ending(started, frames, words, waited, process.returncode, clock.paused)


def _require_room(*files: MemoryFile) -> None:
    """QEMU drops in silence what it cannot write, and the guest would seem to have failed."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if limit != resource.RLIM_INFINITY and any(file.size() >= limit for file in files):
        raise HostFault(
            f"cannot write the boot's output, a memory file, past {limit >> 10} KiB: "
            f"{os.strerror(errno.EFBIG)}. Raise ulimit -f"
        )


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Sleep meanwhile. Popen.wait would wake up every few milliseconds, beside a timed boot."""
    if process.poll() is None:
        try:
            handle = os.pidfd_open(process.pid)
        except OSError:  # Before Linux 5.3.
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        else:
            select.select([handle], [], [], seconds)
            os.close(handle)
    return process.poll() is not None


def patience(request: Request, boot_seconds: float, counted: bool) -> list[float]:
    # A timed binary enforces its own limits, and gets the chance to. Under icount its clock is
    # virtual, so the limit on real time is ours to keep.
    grace = 5 if counted else 30
    each = [payload.seconds_allowed(request, task, counted) + grace for task in request.benchmarks]
    if request.settings.slices > 1 and not counted:  # They all run before the first result.
        each = [max(each) for _ in each]
    attaching = ATTACH_SECONDS * bool(request.variant.attach())
    return [request.settings.boot_timeout or boot_seconds + attaching, *each, 30 + attaching]


def outcome(request: Request, ending: Ending) -> Outcome:
    boot, output = printed.taken(record(request, ending), ending.output)
    return Outcome(boot, {"console.log": ending.console} | output)


def record(request: Request, ending: Ending) -> Boot:
    """Raises HostFault."""
    frames = payload.frames(ending.output)
    start = frames[0].start if frames else None
    results = [frame.result for frame in frames if frame.result]
    status: Status = "ok"
    reason = ""
    attached = start.environment.attached if start else None
    detached = frames[-1].detached if frames else None
    stuck = attached and attached.status == "ok" and not detached
    if not start or len(results) < len(request.benchmarks) or stuck:
        status = "timed-out" if ending.waited else "failed"
        words = re.search(_LAST_WORDS, ending.console.decode(errors="replace"))
        early = f"it ended early, with status {ending.status}"
        cause = f"no answer for {ending.waited:.0f} s" if ending.waited else early
        cause = words[0].strip() if words else cause
        reason = f"did not start: {cause}"
        if start and len(results) == len(request.benchmarks):
            reason = f"stopped while detaching: {cause}"
        elif start:
            running = frames[-1].begins or request.benchmarks[len(results)].label
            reason = f"stopped during {running}: {cause}"
            task = next(task for task in request.benchmarks if task.label == running)
            if ending.waited and not words and task.program and is_exact(start.clock.source):
                # A guest's own clock is no limit on a program that never ends. See qemu/parts.py.
                cause = (
                    f"not finished after {ending.waited:.0f} s; raise --timeout if it is only slow"
                )
                results.append(Result.lacking(running, status, cause))
                status, reason = "ok", ""
            else:
                results.append(Result.lacking(running, status, cause))
    elif detached and detached.status != "ok":
        # Some of the benchmarks ran without the programs, and nothing tells which.
        status, reason, results = "failed", detached.reason, []
    # A guest's own clock stands still with it. A real one goes on, and trips the time-outs.
    timed = start and not is_exact(start.clock.source)
    if ending.paused and timed and (results or status != "ok"):
        raise HostFault("it was suspended while it was being timed")
    return Boot(
        request=request,
        status=status,
        reason=reason,
        started=ending.started,
        environment=start.environment if start else None,
        clock=start.clock if start else None,
        kbest=start.kbest if start else None,
        benchmarks=tuple(results),
        detached=detached,
    )
