"""Guests that have booted and wait for their job, kept so that each boots only once.

A guest that has just booted is saved and restored as well. So counts do not depend on whether
the cache had its snapshot.
"""

import hashlib
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import zstandard

from kerndrift import x86
from kerndrift.host import cache, digests
from kerndrift.host.paths import cache_dir
from kerndrift.workloads import payload
from kerndrift_analysis.base.errors import InputError, WorkError

from .. import QemuFailed, Watch
from ..boot.process import Ending, MemoryFile
from . import guest, monitor
from .guest import Machine

MOST_BYTES = 2 << 30
# As src/init/init.c has them.
_JOB_NAME, _CANNOT_PAUSE = "opt/kerndrift/job", b"kerndrift-init: cannot pause"
_PAUSABLE = ("-device", x86.PAUSE_DEVICE)
_CHUNK = 1 << 20

_cannot_pause: set[tuple[Path, str]] = set()


class _Snapshot(msgspec.Struct, frozen=True, array_like=True):
    console: bytes
    state: bytes
    """QEMU's migration stream, compressed."""


def _controlled(machine: Machine, descriptor: int, *options: str) -> Machine:
    options = (*machine.options, *monitor.options(descriptor), "-S", *options)
    return replace(machine, options=options, inherited=(descriptor,))


def _boot(
    machine: Machine, entries: Mapping[str, payload.Entry], seconds: float, watch: Watch
) -> tuple[Ending, bytes]:
    """Return how QEMU ended, and the guest's state if it came as far as its pause."""
    pieces: list[bytes] = []
    outcomes: list[bool] = []

    def receive(stream: socket.socket) -> None:
        packer = zstandard.ZstdCompressor(level=-1).compressobj()
        while chunk := stream.recv(_CHUNK):
            pieces.append(packer.compress(chunk))
        pieces.append(packer.flush())

    def save(connection: socket.socket) -> None:
        qemu = monitor.Monitor(connection)
        qemu.ask("cont")
        qemu.wait_for("GUEST_PANICKED")
        outcomes.append(qemu.send_guest(receive))

    with monitor.channel(save) as descriptor:
        pausing = _controlled(machine, descriptor, "-action", "panic=pause")
        ending = guest.run(pausing, entries, [seconds], watch)
    if outcomes == [False]:
        raise QemuFailed("QEMU could not save the guest that it had booted")
    return ending, b"".join(pieces) if outcomes else b""


def _resume(
    machine: Machine,
    snapshot: _Snapshot,
    job: bytes,
    patience: Sequence[float],
    watch: Watch,
    files: Sequence[MemoryFile],
) -> Ending:
    def feed(stream: socket.socket) -> None:
        for chunk in zstandard.ZstdDecompressor().read_to_iter(snapshot.state, write_size=_CHUNK):
            stream.sendall(chunk)

    def restore(connection: socket.socket) -> None:
        monitor.Monitor(connection).take_guest(feed)

    with MemoryFile(job) as job_file, monitor.channel(restore) as descriptor:
        offered = ("-fw_cfg", f"name={_JOB_NAME},file={job_file.path}")
        waiting = _controlled(
            machine, descriptor, *offered, "-action", "panic=none", "-incoming", "defer"
        )
        ending = guest.run(waiting, None, patience, watch, [job_file, *files])
    return replace(ending, console=snapshot.console + ending.console)


def _digest(path: Path, data: bytes | memoryview) -> bytes:
    """With the name in it, a sound file in another's place is damage too."""
    return hashlib.sha256(path.name.encode() + hashlib.sha256(data).digest()).digest()


def _load(path: Path) -> _Snapshot | None:
    try:
        data = memoryview(path.read_bytes())
    except OSError:
        return None
    size = hashlib.sha256().digest_size
    if data[:size] != _digest(path, data[size:]):
        digests.report(path, "booted")
        return None
    with suppress(OSError):
        os.utime(path)
    return msgspec.msgpack.decode(data[size:], type=_Snapshot)


def _keep(path: Path, snapshot: _Snapshot) -> None:
    data = msgspec.msgpack.encode(snapshot)
    with suppress(InputError, WorkError), cache.scratch() as work:
        (work / path.name).write_bytes(_digest(path, data) + data)
        cache.publish([work / path.name], path.parent)
    cache.bound(path.parent, MOST_BYTES)


def run(
    booting: Machine,
    machine: Machine,
    entries: Mapping[str, payload.Entry],
    patience: Sequence[float],
    watch: Watch,
    files: Sequence[MemoryFile],
) -> Ending:
    """As guest.run. `booting` is the machine without what only matters once it has its job."""
    kernel = booting.image, booting.parameters
    if kernel in _cannot_pause:
        return guest.run(machine, entries, patience, watch, files)
    booting, pausable = (replace(m, options=m.options + _PAUSABLE) for m in (booting, machine))
    waiting = {n: entry for n, entry in entries.items() if n != payload.JOB}
    waiting["pause"] = payload.Entry()
    root = hashlib.sha256(payload.initramfs(waiting)).hexdigest()
    loaded = booting.qemu.plugin if "-plugin" in booting.options else None
    plugin = loaded and digests.of_cached(loaded)
    # A cache that has been moved, or is mounted elsewhere on a node, is still the same.
    command = [word.replace(str(cache_dir()), "") for word in guest.command(booting)]
    key = digests.key_of([command, booting.qemu.version, root, plugin])
    path = cache_dir() / "snapshots" / key
    if not (snapshot := (kept := _load(path))):
        ending, state = _boot(booting, waiting, patience[0], watch)
        if _CANNOT_PAUSE in ending.console:
            _cannot_pause.add(kernel)
            return guest.run(machine, entries, patience, watch, files)
        if not state:
            return ending
        snapshot = _Snapshot(ending.console, state)
    ending = _resume(pausable, snapshot, entries[payload.JOB].data, patience, watch, files)
    # A kernel with a driver for the device pauses the guest when it panics, too.
    if ending.output and not kept:
        _keep(path, snapshot)
    return ending
