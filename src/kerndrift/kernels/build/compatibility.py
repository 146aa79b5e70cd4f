"""Which compiler suits a version of Linux, and the flags with which a newer one builds it too."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from kerndrift_analysis.base.errors import InputError

from . import compiler
from .compiler import Compiler
from .repo import GitError, Repo

Line = tuple[int, int]
"""A version of Linux, such as (6, 1)."""

# The first line that knew each gcc.
_KNOWN_SINCE = {
    **{4: (2, 6), 5: (4, 2), 6: (4, 6), 7: (4, 11), 8: (4, 17), 9: (5, 2), 10: (5, 7)},
    **{11: (5, 13), 12: (5, 18), 13: (6, 4), 14: (6, 9), 15: (6, 15), 16: (7, 1)},
}
# The first line that refuses anything older.
_NEEDED_SINCE = {4: (2, 6), 5: (5, 15), 8: (6, 15)}
# A line that knew this gcc needs only flags for the later ones. Those before it may build and then
# crash at boot, until a9a3ed1eff36 ("x86: Fix early boot crash on gcc-10, third try").
_FLAGS_SUFFICE_FROM = 10
_TOOLCHAINS = "https://www.kernel.org/pub/tools/crosstool/"
# What no flag mends: the error, the newest binutils without it, and the commit that did.
_TOO_NEW_BINUTILS = (
    (r"Unsupported relocation type: R_X86_64_PLT32", "2.30", "b21ebf2fb4cd"),
    (r"objtool: missing symbol for section", "2.35", "44f6a7c0755d"),
    (r"thunk_64\.o: .*objtool: missing symbol for insn", "2.35", "5e6dca82bcaa"),
)


@dataclass(frozen=True)
class Flags:
    """None of these changes the code of a kernel that builds without it."""

    defaults: tuple[str, ...]
    """What older compilers did unasked. They go first, so that a makefile's own flags win."""
    thunks: tuple[str, ...]
    """For arch/x86/entry/thunk_64.S."""


def line_of(repo: Repo, treeish: str) -> Line | None:
    with suppress(GitError):
        makefile = repo.text("cat-file", "blob", f"{treeish}:Makefile")
        if found := re.search(r"^VERSION *= *(\d+)\s+PATCHLEVEL *= *(\d+)", makefile, re.MULTILINE):
            return int(found[1]), int(found[2])
    return None


def _gcc_of(line: Line, since: dict[int, Line]) -> int:
    return max((major for major, first in since.items() if first <= line), default=min(since))


def choose(lines: Collection[Line]) -> Compiler | None:
    """Return the installed gcc that best suits all these lines. In a tie, that is the default."""
    least, most = _gcc_of(max(lines), _NEEDED_SINCE), _gcc_of(min(lines), _KNOWN_SINCE)

    def misfit(one: Compiler) -> tuple[bool, int]:
        return one.major < least, max(0, min(one.major, _FLAGS_SUFFICE_FROM) - most)

    with suppress(InputError):
        if not any(misfit(default := compiler.named(""))):
            return default
    return min(
        compiler.installed(),
        key=lambda one: (misfit(one), one.command != compiler.DEFAULT, -one.major),
        default=None,
    )


def flags(cc: Compiler, line: Line | None, host: bool = False) -> Flags:
    """Return what `cc` needs for the kernel, or with `host` for the tools that build it."""
    gcc = cc.major if cc.family == "gcc" else 0

    def before(mended: Line) -> bool:
        return line is not None and line < mended

    defaults = {
        # C23 reserves bool, true and false, and the boot code named no standard: ee2ab467bddf,
        # b3bee1e7c3f2, 8ba14d9f490a.
        "-std=gnu17": gcc >= 15,
        # gcc 14 made errors of some warnings. Those that the kernel makes errors stay so.
        "-fpermissive": gcc >= 14 and before((6, 9)),
        # The decompressor and dtc defined variables twice: df6d4f9db79c, e33a814e772c. The kernel
        # proper asks for -fno-common.
        "-fcommon": before((5, 7)),
        # Ubuntu's default cannot go with retpolines. Later lines turn it off: 29be86d7f9cb.
        "-fcf-protection=none": gcc >= 8 and before((5, 3)) and not host,
        # Nor can the kernel's code model go with most distributions' PIE: 8ae94224c9d7.
        "-fno-PIE": before((4, 9)) and not host,
    }
    # From binutils 2.36 an empty object has no symbol table, which objtool refused: 1d489151e9f9.
    symbol = bool(gcc) and before((5, 12))
    return Flags(
        defaults=tuple(flag for flag, wanted in defaults.items() if wanted),
        thunks=("-Wa,--defsym,not_empty=0",) * symbol,
    )


def _how_to_get(major: int, least: int, most: int) -> str:
    ready = [one for one in compiler.installed() if least <= one.major <= most]
    if ready:
        return f"use --cc {min(ready, key=lambda one: abs(one.major - major)).command}."
    return f"install gcc-{major}, or unpack it from {_TOOLCHAINS}, and name it with --cc."


def advice(output: str, cc: Compiler, line: Line | None) -> str:
    """Return which compiler a build that failed with `output` needs, or "" if `cc` suits it."""
    if found := re.search(r"^\*\*\* +Minimum (\w+) version: ((\d+)\S*)", output, re.MULTILINE):
        name, least = found[1].lower(), int(found[3])
        how = _how_to_get(least, least, 99) if name == "gcc" else "name one with --cc."
        return f"It needs {name} {found[2]} or newer, not {cc}: {how}"
    for pattern, binutils, commit in _TOO_NEW_BINUTILS:
        if re.search(pattern, output):
            return (
                f"It needs binutils {binutils} or older, or commit {commit} as a patch. The "
                f"compilers at {_TOOLCHAINS} bring the binutils of their day: name one with --cc."
            )
    if line is None:
        return ""
    least, most = _gcc_of(line, _NEEDED_SINCE), _gcc_of(line, _KNOWN_SINCE)
    if cc.family == "gcc" and (least <= cc.major <= most or cc.major > most == max(_KNOWN_SINCE)):
        return ""
    return (
        f"If {cc} is to blame, Linux {line[0]}.{line[1]} needs the gcc {most} of its day: "
        + _how_to_get(most, least, most)
    )
