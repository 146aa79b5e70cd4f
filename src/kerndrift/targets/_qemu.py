"""Booting a guest under QEMU."""

import functools
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.errors import InputError
from kerndrift_analysis.records import Request

from .. import payload
from ..paths import binary
from . import Outcome, Watch, _process
from ._process import Ending, MemoryFile

# A panic restarts the machine at once, and -no-reboot turns any restart into QEMU's exit.
_PARAMETERS = "console=ttyS0 quiet panic=-1"


@dataclass(frozen=True)
class Machine:
    image: Path
    megabytes: int
    options: tuple[str, ...]
    parameters: str
    boot_seconds: float


def program() -> str:
    name = os.environ.get("KERNDRIFT_QEMU") or "qemu-system-x86_64"
    found = shutil.which(name)
    if not found:
        raise InputError(
            f"cannot find {name}. Install QEMU (Debian: qemu-system-x86), or name it in "
            "KERNDRIFT_QEMU."
        )
    return found


@functools.cache
def version() -> str:
    done = subprocess.run([program(), "--version"], capture_output=True, text=True)
    if done.returncode or not done.stdout:
        problem = done.stderr.strip().partition("\n")[0]
        raise InputError(f"{program()} does not run: {problem}. Reinstall QEMU.")
    return done.stdout.splitlines()[0].removeprefix("QEMU emulator version ")


@functools.cache
def plugin_problem() -> str:
    """Return why this QEMU cannot load the plugin, or ""."""
    plugin = str(binary("kerndrift-plugin.so")).replace(",", ",,")
    command = [program(), "-machine", "none", "-accel", "tcg", "-plugin", f"file={plugin}"]
    command += ["-nodefaults", "-display", "none", "-monitor", "stdio"]
    try:
        done = subprocess.run(command, input="quit\n", capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        return "it did not answer"
    return (done.stderr.strip().partition("\n")[0] or "it failed") if done.returncode else ""


def command(
    machine: Machine, initramfs: str = "INITRAMFS", console: str = "LOG", results: str = "RESULTS"
) -> list[str]:
    return [
        *(program(), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"),
        *("-m", str(machine.megabytes), *machine.options),
        *("-chardev", f"file,id=console,append=on,path={console}", "-serial", "chardev:console"),
        # The init writes to the debug port, or to the second serial port if it may not.
        *("-chardev", f"file,id=port,append=on,path={results}"),
        *("-device", "isa-debugcon,chardev=port"),
        *("-chardev", f"file,id=spare,append=on,path={results}", "-serial", "chardev:spare"),
        *("-kernel", str(machine.image), "-initrd", initramfs),
        *("-append", f"{_PARAMETERS} {machine.parameters}".strip()),
    ]


def run(
    machine: Machine,
    entries: Mapping[str, payload.Entry],
    patience: Sequence[float],
    watch: Watch,
    files: Sequence[MemoryFile] = (),
) -> Ending:
    """Boot with these entries in the guest's root. `files` are named in the machine's options."""
    with (
        MemoryFile(payload.initramfs(entries)) as initramfs,
        MemoryFile() as console,
        MemoryFile() as results,
    ):
        console.append_only()
        line = command(machine, initramfs.path, console.path, results.path)
        return _process.follow(line, results, console, [initramfs, *files], patience, watch)


def measure(
    machine: Machine,
    request: Request,
    watch: Watch,
    counted: bool,
    files: Sequence[MemoryFile] = (),
) -> Outcome:
    extra = {"clock": "icount", "raw": True} if counted else {}
    entries = {
        "kerndrift-bench": payload.Entry(binary("kerndrift-bench").read_bytes()),
        "job.json": payload.Entry(payload.job(request, dir="/scratch", **extra)),
        **payload.carried(request),
    }
    patience = _process.patience(request, machine.boot_seconds, counted)
    ending = run(machine, entries, patience, watch, files)
    boot = structs.replace(_process.record(request, ending), qemu=version())
    return Outcome(boot, {"console.log": ending.console})
