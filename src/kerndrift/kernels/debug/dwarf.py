"""From addresses to files and lines, by binutils' addr2line."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from kerndrift.host.paths import tethered
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.explain.source import UNKNOWN, Frame
from kerndrift_analysis.formats.profiles import canonical

# Every kernel has it, so the path of its file shows where the tree was.
_LANDMARK, _ITS_FILE = "start_kernel", "init/main.c"
_IN_THE_TREE = (
    r"(?:^|/)((?:arch|include|lib|mm|fs|kernel|net|security|drivers|block|ipc|io_uring)/.*)"
)


def _run(vmlinux: Path, *command: str, data: str = "") -> str:
    done = subprocess.run(
        tethered(*command, str(vmlinux)),
        input=data,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        problem = done.stderr.strip().partition("\n")[0]
        raise InputError(
            f"cannot read {vmlinux} with {command[0]}: {problem}. "
            "Install binutils, or delete that file if it is damaged."
        )
    return done.stdout


def functions(vmlinux: Path) -> str:
    """Return its symbols, as in a System.map."""
    return _run(vmlinux, "nm", "-n")


def _stacks(vmlinux: Path, addresses: Iterable[str]) -> dict[str, list[Frame]]:
    asked = "".join(f"0x{address}\n" for address in addresses)
    answer = _run(vmlinux, "addr2line", "-afi", "-e", data=asked)
    found = {}
    for address, rest in re.findall(r"(?m)^0x0*(\w+)\n((?:(?!0x).*\n)*)", answer):
        pairs = re.findall(r"(.*)\n(.*):(\d+|\?).*\n", rest)
        found[address] = [
            Frame(canonical(name), os.path.normpath(file), int(line.replace("?", "0")))
            for name, file, line in reversed(pairs)
        ]
    return found


def frames(vmlinux: Path, addresses: Iterable[str]) -> tuple[dict[str, list[Frame]], str]:
    """Return the frames of each address, outermost first, and the folder of their files."""
    landmark = re.findall(rf"(?m)^(\w+) T {_LANDMARK}$", functions(vmlinux))
    found = _stacks(vmlinux, [*landmark, *sorted(addresses)])
    files = (frame.file for address in landmark for frame in found.get(address, ()))
    root = next((file.removesuffix(_ITS_FILE) for file in files if file.endswith(_ITS_FILE)), "")

    def relative(file: str) -> str:
        # Generated headers are in the build's own folder.
        inside = re.search(_IN_THE_TREE, file.removeprefix(root))
        return inside[1] if inside else file.removeprefix(root) or UNKNOWN

    return {
        address: [frame._replace(file=relative(frame.file)) for frame in own]
        for address, own in found.items()
    }, root
