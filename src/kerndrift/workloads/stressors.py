"""A stressor of Debian's stress-ng as a benchmark."""

import functools
import re
import subprocess
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.formats.records import Program

from .. import x86
from ..host import cache, program_cache
from ..host.paths import binary
from ..kernels import Options
from ..spec.robot_names import STRESSOR
from . import debian_programs
from .user_command import MARKS

_MARKING = "kerndrift-stressor-marks.so"
# These start other stressors, end this one early, or hide the titles by which it is followed.
_OURS = {"all", "class", "job", "keep-name", "permute", "quiet", "random", "randprocname"}
_OURS |= {"seq", "sequential", "timeout", "with", "yaml"}
_OURS_IN_SHORT = "ajkqrtY"


@functools.cache
def _with_marks(fetched: Program) -> Program:
    files = {path.name: path for path in program_cache.folder(fetched).iterdir()}
    if not (version := re.search(r" (?:\d+:)?(\d+)\.(\d+)\.(\d+)", fetched.origin)):
        raise InputError(f"cannot read the version of {fetched.origin}. Upgrade kerndrift.")
    return structs.replace(
        program_cache.add(files | {_MARKING: binary(_MARKING)}),
        origin=fetched.origin,
        kind="stressor",
        revision=int("{}{:0>2}{:0>2}".format(*version.groups())),
    )


def _ask(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Only for what starts no stressor."""
    loading = folder / x86.LOADER, "--library-path", folder, "--argv0", "stress-ng"
    with cache.scratch() as work:
        command = [*map(str, loading), str(folder / "stress-ng"), *arguments]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=work)


@functools.cache
def _names(folder: Path) -> list[str]:
    return _ask(folder, "--stressors").stdout.split()


def _require_own_options(stressor: str, options: list[str], folder: Path) -> None:
    for option in options:
        name = option.partition("=")[0].removeprefix("--")
        if name == f"{stressor}-ops":
            raise InputError(
                f"give the bogo operations as --size {STRESSOR}{stressor}=N, not {option}."
            )
        if name == stressor and option.startswith("--"):
            raise InputError(
                f"give the instances of {STRESSOR}{stressor} as --workers N, not {option}."
            )
        is_ours = option.startswith("--") and (name in _OURS or name in _names(folder))
        if is_ours or re.match(f"-[{_OURS_IN_SHORT}]", option):
            raise InputError(
                f"kerndrift decides what stress-ng runs and reports. Leave out {option}."
            )
    if options and (tried := _ask(folder, "--dry-run", f"--{stressor}=1", *options)).returncode:
        said = (tried.stderr or tried.stdout).strip().partition("\n")[0].removeprefix("stress-ng: ")
        raise InputError(
            f"stress-ng refuses the options of {STRESSOR}{stressor}: {said}. Its manual has them."
        )


def fetch(words: list[str], env: dict[str, str], options: Options) -> Program:
    """`words` are stress-ng:NAME and that stressor's options."""
    program = _with_marks(debian_programs.fetch("stress-ng:usr/bin/stress-ng", options))
    stressor, folder = words[0].removeprefix(STRESSOR), program_cache.folder(program)
    if stressor not in _names(folder):
        hint = suggest(
            words[0], (STRESSOR + name for name in _names(folder)), "Its manual lists them."
        )
        raise InputError(f"{program.origin} has no stressor '{stressor}'. {hint}")
    _require_own_options(stressor, words[1:], folder)
    # The harness fills in the first and the last.
    variables = (
        "KERNDRIFT_INSTANCES=",
        *(f"{key}={value}" for key, value in env.items()),
        f"{MARKS}=",
    )
    return structs.replace(program, options=(stressor, *words[1:]), env=variables)
