"""Booting a guest under QEMU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from kerndrift import x86
from kerndrift.workloads import payload
from kerndrift_analysis.formats.records import Request

from .. import Outcome, Watch
from ..boot import process
from ..boot.process import Ending, MemoryFile
from . import binaries

# A panic restarts the machine at once, and -no-reboot turns any restart into QEMU's exit.
_PARAMETERS = f"{x86.CONSOLE} quiet panic=-1"


@dataclass(frozen=True)
class Machine:
    qemu: binaries.Qemu
    image: Path
    megabytes: int
    options: tuple[str, ...]
    parameters: str
    boot_seconds: float
    inherited: tuple[int, ...] = ()
    """Descriptors that its options name."""


Start = Callable[
    [Machine, Mapping[str, payload.Entry], Sequence[float], Watch, Sequence[MemoryFile]], Ending
]


def command(
    machine: Machine, initramfs: str = "INITRAMFS", console: str = "LOG", results: str = "RESULTS"
) -> list[str]:
    """Without an initramfs, the machine's options must restore a guest that has booted."""
    parameters = f"{_PARAMETERS} {machine.parameters}".strip()
    booting = ("-kernel", str(machine.image), "-initrd", initramfs, "-append", parameters)
    return [
        *machine.qemu.command,
        *("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot"),
        *("-m", str(machine.megabytes), *machine.options),
        *("-chardev", f"file,id=console,append=on,path={console}", "-serial", "chardev:console"),
        *("-chardev", f"file,id=port,append=on,path={results}", "-device", x86.RESULT_PORT),
        *("-chardev", f"file,id=spare,append=on,path={results}", "-serial", "chardev:spare"),
        *(booting if initramfs else ()),
    ]


def run(
    machine: Machine,
    entries: Mapping[str, payload.Entry] | None,
    patience: Sequence[float],
    watch: Watch,
    files: Sequence[MemoryFile] = (),
) -> Ending:
    """Boot with these entries in the guest's root, or restore it if they are None.

    `files` are named in the machine's options.
    """
    with (
        MemoryFile(b"" if entries is None else payload.initramfs(entries)) as initramfs,
        MemoryFile() as console,
        MemoryFile() as results,
    ):
        console.append_only()
        line = command(machine, initramfs.path * (entries is not None), console.path, results.path)
        others = [initramfs, *files]
        return process.follow(
            line, results, console, others, patience, watch, inherited=machine.inherited
        )


def measure(
    machine: Machine,
    request: Request,
    watch: Watch,
    counted: bool,
    files: Sequence[MemoryFile] = (),
    start: Start = run,
) -> Outcome:
    counting = {"slices": 1, "clock": "icount", "raw": True}
    entries = payload.carried(request, **(counting if counted else {}))
    patience = process.patience(request, machine.boot_seconds, counted)
    ending = start(machine, entries, patience, watch, files)
    outcome = process.outcome(request, ending)
    return Outcome(structs.replace(outcome.boot, qemu=machine.qemu.version), outcome.artifacts)
