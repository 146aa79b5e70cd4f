"""What every target receives, and the frames that come back."""

import functools
import math
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

import msgspec

from kerndrift_analysis.formats import records
from kerndrift_analysis.formats.records import Attach, Program, Request, Task

from ..host import digests, program_cache
from ..host.paths import binary
from ..spec import attaching, catalog, configs
from ..spec.commands import SIZE

# With less than 512 MiB left over, a kernel turns transparent huge pages off.
LEAST_MEGABYTES = 640
JOB = "job.json"


class Start(msgspec.Struct, frozen=True):
    environment: records.Environment
    clock: records.Clock
    kbest: records.KBest


class Frame(msgspec.Struct, frozen=True):
    """One line of the binary's output. One field is set, or `end` with `detached`."""

    start: Start | None = None
    result: records.Result | None = None
    end: bool = False
    detached: records.Detached | None = None
    begins: str = ""


@dataclass(frozen=True)
class Entry:
    """A file, folder, link or device in a guest's root."""

    data: bytes = b""
    mode: int = stat.S_IFREG | 0o755
    device: tuple[int, int] = (0, 0)


_FOLDER = Entry(mode=stat.S_IFDIR | 0o755)
_OPEN_TO_ALL = {name: Entry(mode=stat.S_IFDIR | 0o1777) for name in ("tmp", "dev/shm")}
_SURROUNDINGS = {
    **_OPEN_TO_ALL,
    "etc": _FOLDER,
    "etc/passwd": Entry(b"root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n"),
    "etc/group": Entry(b"root:x:0:\nnogroup:x:65534:\n"),
    "etc/hosts": Entry(b"127.0.0.1 localhost\n"),
    **{
        f"dev/{name}": Entry(mode=stat.S_IFCHR | 0o666, device=(1, minor))
        for name, minor in (("null", 3), ("zero", 5), ("full", 7), ("random", 8), ("urandom", 9))
    },
    "dev/fd": Entry(b"/proc/self/fd", stat.S_IFLNK | 0o777),
    **{
        f"dev/std{name}": Entry(f"fd/{number}".encode(), stat.S_IFLNK | 0o777)
        for number, name in enumerate(("in", "out", "err"))
    },
}


@functools.cache
def sha256_of(program: str) -> str:
    return digests.of_file(binary(program))


def binary_sha256() -> str:
    return sha256_of("kerndrift-bench")


def _guest_folder(program: Program) -> str:
    return program.folder or f"/programs/{program.sha256[:12]}"


def _task(task: Task, booted: bool) -> dict[str, object]:
    fields: dict[str, object] = {"name": task.name, "size": task.size, "samples": task.samples}
    if task.workers:
        fields["workers"] = task.workers
    if task.swept:
        fields["swept"] = True
    if task.skipped:
        fields["skipped"] = task.skipped
    if task.declared:
        fields["declared"] = task.declared
    if program := task.program:
        folder = (
            _guest_folder(program) if booted or program.run else str(program_cache.folder(program))
        )
        size = str(task.size) if task.size else SIZE
        fields["program"] = {
            "folder": folder,
            "run": program.options or [word.replace(SIZE, size) for word in program.run],
            "env": program.env,
            "carried": booted,
            "kind": program.kind,
            "figures": bool(program.figures),
        }
        fields["revision"] = program.revision
    return fields


def _guest_object(attach: Attach) -> str:
    return f"{attach.sha256}.o"


def _attach(attach: Attach, booted: bool) -> dict[str, object]:
    if attach.object:
        return {"object": f"/{_guest_object(attach)}" if booted else str(attaching.copy_of(attach))}
    return {"probe": attach.probe} if attach.probe else {"scenario": attach}


def job(request: Request, **extra: object) -> bytes:
    settings, variant = request.settings, request.variant
    booted = bool(variant.kernel)
    if booted:
        extra["log"] = configs.phrases(variant.configs)
    if attach := variant.attach():
        extra["attach"] = _attach(attach, booted)
    if settings.trace:
        title = f"{request.benchmarks[0].label} on {variant.name}"
        extra["trace"] = msgspec.structs.asdict(settings.trace) | {"title": title}
    fields = {
        "format": records.FORMAT,
        "benchmarks": [_task(task, booted) for task in request.benchmarks],
        "knobs": variant.knobs(),
        "slices": settings.slices,
        "k": settings.k,
        "tolerance": settings.tolerance,
        "timeout": settings.timeout,
        "raw": settings.raw,
        "counters": settings.counters,
        "binary_sha256": binary_sha256(),
    }
    return msgspec.json.encode(fields | extra)


def frames(output: bytes) -> list[Frame]:
    """Return the frames up to the first that a crash cut short."""
    found = []
    for line in output.splitlines():
        try:
            found.append(msgspec.json.decode(line, type=Frame))
        except msgspec.DecodeError:
            break
    return found


def seconds_allowed(request: Request, task: Task, counted: bool) -> float:
    """Return the benchmark's time-out, which grows with the work as the binary's own does."""
    declared = catalog.declared(task)
    samples = task.samples / min(declared.count_samples if counted else math.inf, declared.samples)
    size = task.size / ((counted and declared.count_size) or declared.size or math.inf)
    # An emulator runs the workers one after another.
    turns = task.workers / catalog.USUAL_WORKERS * counted
    growth = math.prod(max(1, factor) for factor in (samples, size, turns))
    return request.settings.timeout or declared.seconds * growth


def guest_megabytes(request: Request) -> int:
    """Return a guest's memory. It is the same for all default sizes, since it moves counts.

    A benchmark that this machine has no room for gets none, and then says so itself.
    """
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
    every = (task.size * catalog.declared(task).memory_per_size for task in request.benchmarks)
    sizes = (size for size in every if size <= room)
    files = sum(program.size for program in _programs(request))
    # The root's files may take half of what is free while their archive is still in memory.
    needed = 256 + 2 * (max(sizes, default=0) >> 20) + 3 * (files >> 20)
    needed += request.settings.trace.events >> 13 if request.settings.trace else 0
    return max(LEAST_MEGABYTES, needed, request.settings.memory)


def _programs(request: Request) -> list[Program]:
    found = {
        (t.program.sha256, t.program.folder): t.program for t in request.benchmarks if t.program
    }
    return [found[key] for key in sorted(found)]


def carried(request: Request, **extra: object) -> dict[str, Entry]:
    """Return the binary and its job, and the files of apps and commands with what they expect."""
    entries: dict[str, Entry] = {}
    for program in _programs(request):
        home = PurePosixPath(_guest_folder(program))
        entries |= {str(path)[1:]: _FOLDER for path in (*home.parents[-2::-1], home) if path.name}
        prefix = "" if program.run else f"{home}/"[1:]
        entries |= {prefix + name: Entry(*file) for name, file in program_cache.contents(program)}
    entries = _SURROUNDINGS | entries | _OPEN_TO_ALL if entries else {}
    if (attach := request.variant.attach()) and attach.object:
        entries[_guest_object(attach)] = Entry(attaching.copy_of(attach).read_bytes())
    own = {"kerndrift-bench": Entry(binary("kerndrift-bench").read_bytes())}
    return own | {JOB: Entry(job(request, dir="/scratch", **extra))} | entries


def initramfs(entries: Mapping[str, Entry]) -> bytes:
    """Return a cpio archive of the init and these entries, the same bytes every time."""
    everything = {
        "dev": _FOLDER,
        "dev/console": Entry(mode=stat.S_IFCHR | 0o600, device=(5, 1)),
        "init": Entry(binary("kerndrift-init").read_bytes()),
        **entries,
        "TRAILER!!!": Entry(mode=0),
    }
    archive = bytearray()
    for inode, (name, entry) in enumerate(everything.items(), 1):
        path = os.fsencode(name) + b"\0"
        fields = (inode, entry.mode, 0, 0, 1, 0, len(entry.data), 0, 0, *entry.device, len(path), 0)
        for part in (b"070701" + b"%08x" * len(fields) % fields + path, entry.data):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
