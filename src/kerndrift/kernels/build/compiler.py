"""The compilers on this machine, and what each says of itself."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kerndrift import x86
from kerndrift_analysis.base.errors import InputError

DEFAULT = "gcc"
SETUP = "Install it: ./run.sh setup build-kernels, or see docs/guide/building.md."
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Compiler:
    command: str
    """A name on PATH, or an absolute path."""
    banner: str
    family: str
    """gcc or clang."""
    major: int

    def __str__(self) -> str:
        return f"{self.family} {self.major}"

    @property
    def _path(self) -> Path:
        return Path(shutil.which(self.command) or self.command)

    @functools.cached_property
    def identity(self) -> tuple[str, ...]:
        """What a cached build is filed under. A script that adds flags has its gcc's banner."""
        if self.command == DEFAULT:
            return (self.banner,)
        return self.banner, hashlib.sha256(self._path.read_bytes()).hexdigest()

    def binutils(self) -> tuple[Path, str] | None:
        """Return the folder and prefix of the binutils that a toolchain brings along."""
        prefix = re.fullmatch(r"([\w.-]+-)gcc(-[\d.]+)?", self._path.name)
        if prefix and self._path.with_name(f"{prefix[1]}ld").exists():
            return self._path.parent, prefix[1]
        return None


def _ask(command: str, *arguments: str) -> str:
    try:
        return subprocess.run(
            [command, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=_ANSWER_SECONDS,
            check=True,
        ).stdout
    except subprocess.CalledProcessError as error:
        problem = error.stderr.strip().partition("\n")[0] or f"exit status {error.returncode}"
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    raise InputError(f"the compiler {command} does not run: {problem}. Name another with --cc.")


@functools.cache
def named(typed: str) -> Compiler:
    """Return the compiler that --cc names, or the default for "", or raise InputError."""
    command = typed or DEFAULT
    if "/" in command:
        command = os.path.abspath(os.path.expanduser(command))  # noqa: PTH100, PTH111
    if not shutil.which(command):
        if command == DEFAULT:
            raise InputError(f"cannot build a kernel without {DEFAULT}. {SETUP}")
        raise InputError(
            f"cannot find the compiler '{typed}'. Install it, or give --cc the name or path of "
            "one program, without arguments."
        )
    listing = _ask(command, "-dM", "-E", "-x", "c", os.devnull)
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", listing, re.MULTILINE))
    if not {"__GNUC__", f"__{x86.MACHINE}__"} <= macros.keys():
        raise InputError(f"{command} is no gcc or clang for x86-64. Name one with --cc.")
    clang = macros.get("__clang_major__")
    banner = _ask(command, "--version").partition("\n")[0]
    return Compiler(command, banner, "clang" if clang else "gcc", int(clang or macros["__GNUC__"]))


def installed() -> list[Compiler]:
    """Return the gccs on PATH that work, under the names that distributions give them."""
    paths = (path for folder in os.get_exec_path() for path in Path(folder).glob("*gcc*"))
    form = rf"({x86.MACHINE}-[\w-]+-)?gcc(-?[\d.]+)?"
    names = {path.name for path in paths if re.fullmatch(form, path.name)}
    found = []
    for name in sorted(names, key=lambda name: (len(name), name)):
        with suppress(InputError):
            found.append(named(name))
    return [one for one in found if one.family == "gcc"]
