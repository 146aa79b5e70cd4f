"""Compiling a user's C file: a program with a main, or benchmarks for the harness."""

import functools
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import structs

from kerndrift_analysis.base import inputs
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.benchmarks import Benchmark
from kerndrift_analysis.formats.records import Program

from ..host import cache, locks, program_cache
from ..host.paths import binary, include_dir
from . import limits

SOURCES = "source.d"
"""The folder beside the binary that holds the file and its own headers."""
HARNESS, SYMBOLS = "program", "program.map"
_USUAL_FLAGS = "-O2 -static"
# Each file's code has addresses of its own, so that one list of symbols serves a whole boot.
_FIRST_ADDRESS, _ROOM, _MOST_FILES = 0x1000_0000, 0x100_0000, 96
_USUAL = {"samples": 10_000, "count_samples": 512, "revision": 1}


@dataclass(frozen=True)
class Compiled:
    program: Program
    executable: Path
    benchmarks: tuple[Benchmark, ...]
    """Empty for a program with a main of its own."""


class _Listing(msgspec.Struct):
    benchmarks: list[Benchmark]


def _cc(source: Path, *arguments: str | Path) -> None:
    """The compiler's messages go to the user as they are."""
    include = include_dir()
    # A file copied from src/bench says "../bench.h", and one written beside it "bench.h".
    folders = include, include / "kerndrift", include / "kerndrift/system"
    command = [*shlex.split(os.environ.get("CC") or "cc"), *(f"-I{folder}" for folder in folders)]
    sys.stderr.flush()
    try:
        done = subprocess.run([*command, *arguments], stdin=subprocess.DEVNULL, stdout=2)
    except OSError as error:
        raise InputError(
            f"cannot compile {source} with {command[0]}: {error.strerror}. Install a C compiler, "
            "or name one in CC."
        ) from error
    if done.returncode:
        raise InputError(
            f"cannot compile {source}. Mend what the compiler reports above; --cflags gives it "
            f"other options than {_USUAL_FLAGS}."
        )


def _included(source: Path, flags: list[str], work: Path) -> list[Path]:
    """Return the file and the headers that are not the system's."""
    _cc(source, "-MM", "-MT", "", "-MF", work / "rule", "-w", source, *flags)
    rule = os.fsdecode((work / "rule").read_bytes()).replace("\\\n", " ").partition(":")[2]
    words = re.findall(r"(?:\\[ #]|\S)+", rule)
    return [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")).resolve() for word in words]


def _declared(source: Path, executable: Path) -> tuple[Benchmark, ...]:
    listed = subprocess.run([executable, "--list", "--json"], capture_output=True)
    try:
        found = msgspec.json.decode(listed.stdout, type=_Listing).benchmarks
    except msgspec.DecodeError as error:
        raise InputError(
            f"cannot list the benchmarks of {source}. Let it print nothing before they start."
        ) from error

    def completed(one: Benchmark) -> Benchmark:
        usual = {key: getattr(one, key) or value for key, value in _USUAL.items()}
        unit = one.size_unit or "units" * bool(one.size)
        return structs.replace(one, size_unit=unit, size=one.size or bool(unit), **usual)

    return tuple(map(completed, found))


@functools.cache
def compiled(typed: str, cflags: str, number: int) -> Compiled:
    """`number` tells it from the plan's other files."""
    source = Path(typed).expanduser()
    source = source.absolute() if str(source)[0] in "-@" else source
    with inputs.reading(f"the C file {typed}", "Name a smaller one", "Check the path"):
        inputs.read(source, limits.SOURCE_MIB * inputs.MIB)
    limits.require(number + 1, _MOST_FILES, "the plan", "C files", limits.SPLIT)
    try:
        flags = shlex.split(cflags or _USUAL_FLAGS)
    except ValueError as error:
        raise InputError(
            f"cannot read the --cflags of {typed}: {error}. Mend its quotes."
        ) from error
    with locks.cache_in_use(), cache.scratch() as work:
        included, ours = _included(source, flags, work), include_dir().resolve()
        declares = ours / "kerndrift/bench.h" in included
        name = HARNESS if declares else source.stem
        files = {name: work / "out", SOURCES: work}
        files |= {f"{SOURCES}/{p.name}": p for p in reversed(included) if ours not in p.parents}
        if declares:
            address = f"-Wl,--gc-sections,-Ttext-segment={_FIRST_ADDRESS + number * _ROOM:#x}"
            harness = str(binary("kerndrift-harness.o"))
            flags = ["-O2", "-D_GNU_SOURCE=", *flags, harness, "-static", "-no-pie", address]
        _cc(source, "-o", work / "out", source, *flags, "-pthread", "-lm")
        benchmarks = _declared(source, work / "out") if declares else ()
        if declares:
            with (work / SYMBOLS).open("wb") as listing:
                subprocess.run(["nm", "-n", work / "out"], stdout=listing, check=True)
            files[SYMBOLS] = work / SYMBOLS
        program = program_cache.add(files)
    program = structs.replace(program, origin=str(source.absolute()), source=program.sha256)
    return Compiled(program, program_cache.folder(program) / name, benchmarks)
