"""A user's command: finding its program, interpreter and libraries, to carry them into a guest."""

import mmap
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.records import Program

from .. import x86
from ..host import program_cache
from ..spec.commands import Command

MARKS = "KERNDRIFT_MARKS"
"""The variable that kerndrift/mark.h reads. It must come last, for the harness to fill in."""
_LARGEST = 1 << 30
_LONGEST_LINE = 8000
_MOST_LINKS = 40
_GUESTS_OWN = ("proc", "sys", "dev", "scratch", "init", "job.json", "kerndrift-bench")


@dataclass
class _GuestFiles:
    """Files by their paths, with every folder and link on the way to them."""

    name: str
    env: dict[str, str]
    for_guest: bool
    files: dict[str, Path] = field(default_factory=dict)
    program_folders: list[str] = field(default_factory=list)
    library_folders: list[str] = field(default_factory=list)
    size: int = 0
    is_marked: bool = False
    _opened: set[Path] = field(default_factory=set)

    def reach(self, path: Path, links: int = 0) -> Path:
        """Take what it needs to get to `path` under that very name. Return where it leads."""
        at = Path("/")
        for part in path.absolute().parts[1:]:
            at = at.parent if part == ".." else at / part
            if self.for_guest and at.name and at.parts[1] in _GUESTS_OWN:
                raise InputError(
                    f"{self.name} needs {path}, but a guest has its own /{at.parts[1]}. Move it."
                )
            if at.name:
                at.lstat()
                self.files[str(at)[1:]] = at
            if at.is_symlink():
                if links > _MOST_LINKS:
                    raise InputError(f"{self.name} needs {path}, a loop of links. Mend it.")
                at = self.reach(at.parent / at.readlink(), links + 1)
        return at

    def take(self, named: Path) -> None:
        path = self.reach(named)
        if path in self._opened:
            return
        self._opened.add(path)
        if path.is_dir():
            for child in path.iterdir():
                if child.is_file() or child.is_dir():
                    self.take(child)
            return
        if not path.is_file():
            raise InputError(f"{self.name} needs {named}, which is no plain file. Leave it out.")
        self.size += path.stat().st_size
        if self.for_guest and self.size > _LARGEST:
            raise InputError(f"the files of {self.name} are over 1 GiB with {named}. Name fewer.")
        with path.open("rb") as stream:
            start = stream.read(256)
            if start.startswith(b"\x7fELF"):
                with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    self.is_marked |= data.find(MARKS.encode() + b"\0") >= 0
        if start.startswith(b"\x7fELF") and start[18:20] == x86.ELF_MACHINE.to_bytes(2, "little"):
            self._take_libraries(path)
        elif start.startswith(b"#!") and os.access(path, os.X_OK):
            self._take_interpreter(os.fsdecode(start[2:].partition(b"\n")[0]).split(" "))

    def program(self, word: str) -> Path | None:
        found = shutil.which(word, path=self.env.get("PATH"))
        if found:
            self.program_folders.append(str(Path(found).absolute().parent))
            self.take(Path(found))
        return Path(found).absolute() if found else None

    def _take_interpreter(self, words: list[str]) -> None:
        first, *rest = [word for word in words if word] or [""]
        # A script that is only among the files may never be run, so a lack is left to show then.
        if self.program(first) and Path(first).name == "env":
            self.program(next((word for word in rest if word[0] != "-" and "=" not in word), ""))

    def _take_libraries(self, path: Path) -> None:
        if not shutil.which("ldd"):
            raise InputError(f"cannot find the libraries of {path} without ldd. Install it.")
        env = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")} | self.env
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LD_LIBRARY_PATH": env["LD_LIBRARY_PATH"],
        }
        listing = os.fsdecode(subprocess.run(["ldd", path], env=env, capture_output=True).stdout)
        for asked, library in re.findall(r"(?m)^\t(\S+ => )?([./].*) \(0x\w+\)$", listing):
            self._opened.add(self.reach(Path(library)))
            self.library_folders += [str(Path(library).absolute().parent)] * bool(asked)
        lost = re.search(r"(\S+) => not found", listing)
        if lost and path.suffix != ".so" and ".so." not in path.name:
            raise InputError(
                f"{path} needs {lost[1]}, which cannot be found. Install it, or name its folder "
                "in LD_LIBRARY_PATH."
            )


def gather(name: str, command: Command, words: list[str], keep: bool) -> Program:
    """Return the command with all its files. With `keep`, they are copied into the cache."""
    variables = [f"{key}={value}" for key, value in command.env.items()]
    line = "".join(words + variables)
    if "\0" in line or len(line.encode()) > _LONGEST_LINE:
        raise InputError(f"the command {name} is empty or too long. Name a program or a script.")
    needed = _GuestFiles(name, command.env, for_guest=keep)
    try:
        program = needed.program(os.path.expanduser(words[0]))  # noqa: PTH111
        if not program:
            raise InputError(
                f"cannot run {words[0]}, the program of {name}: it is not on PATH, or not "
                "executable. Give its path, as ./PROGRAM."
            )
        for text in command.files:
            path = Path(text).expanduser()
            if path.exists() or "/" in text or not needed.program(text):
                needed.take(path)
        # What an argument names beside the plan is surely read. "." would hold the results too.
        for word in words[1:] if keep else ():
            beside = not word.startswith(("/", "..")) and Path(word) != Path()
            if beside and os.path.exists(word):  # noqa: PTH110
                needed.take(Path(word))
        folder = needed.reach(Path.cwd())
        found = (program_cache.add if keep else program_cache.describe)(needed.files)
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}, which {name} needs: {error.strerror}. Check the path."
        ) from error

    def joined(folders: list[str]) -> str:
        return ":".join(dict.fromkeys(folders))

    env = {
        "PATH": joined([*needed.program_folders, "/usr/local/bin", "/usr/bin", "/bin"]),
        "HOME": "/tmp",
    } | command.env
    if needed.is_marked:  # Or the loader would bind each function at its first call.
        env.setdefault("LD_BIND_NOW", "1")
    own = [env["LD_LIBRARY_PATH"]] if env.get("LD_LIBRARY_PATH") else []
    env["LD_LIBRARY_PATH"] = joined(own + needed.library_folders)
    variables = [f"{key}={value}" for key, value in env.items() if value or key in command.env]
    return structs.replace(
        found,
        kind="marked" if needed.is_marked else "",
        origin=str(program),
        run=(str(program), *words[1:]),
        folder=str(folder),
        env=(*variables, *[f"{MARKS}="] * needed.is_marked),
    )
