"""Which known causes and debug options each kernel has, and where in a series they change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct

from ..formats import kconfig
from ..formats.records import FORMAT
from .causes import Finding, Known, State, System, judge, version

# "Linux/x86 4.14.15 Kernel Configuration", or before 3.0 "Linux kernel version: 2.6.32".
_HEADER = re.compile(r"^# Linux(?:/(\S+)| kernel version:) (\d+\.\d\S*)", re.MULTILINE)
_IN_NAME = re.compile(r"(?<![\d.])\d+(\.\d+)+(-rc\d+)?")
_X86 = ("", "x86", "x86_64", "i386")


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A kernel, or a description of one, to audit."""

    name: str
    system: System
    arch: str = ""
    configs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Audited(Struct, frozen=True, kw_only=True):
    name: str
    release: str
    configs: tuple[str, ...]
    booted: bool
    """Whether the kernel itself said which mitigations it uses on its CPU."""
    incomplete: bool = False
    """Whether its Kconfig was cut short."""
    causes: dict[str, State]
    debug: tuple[str, ...]
    evidence: dict[str, str]
    """For each cause and each flagged debug option, what decided."""
    notes: tuple[str, ...]


class Step(Struct, frozen=True, kw_only=True):
    """A cause that is in another state than in the last kernel where it could be told."""

    cause: str
    base: str
    new: str
    state: State


class Audit(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    kernels: tuple[Audited, ...]
    changes: tuple[Step, ...]


def described(name: str, text: str | None, release: str = "", file_name: str = "") -> Subject:
    """Return what a Kconfig tells. Its version is `release`, its header's or its file name's."""
    if text is None:
        note = "its Kconfig cannot be found. Name its config file, or the package that has it"
        return Subject(name=name, system=System(options=None, release=release), notes=(note,))
    header, named = _HEADER.search(text), _IN_NAME.search(file_name)
    release = release or (header[2] if header else named[0] if named else "")
    options = kconfig.by_current_name(text)
    incomplete = kconfig.is_incomplete(text)
    partial = incomplete or not kconfig.is_generated(text)
    notes = []
    if incomplete:
        notes.append(
            f"its Kconfig is {kconfig.INCOMPLETE}. The options that it leaves out are unknown. "
            "Copy the whole file again"
        )
    elif partial:
        notes.append("a fragment or defconfig. Name the .config that make olddefconfig makes of it")
    if not release:
        notes.append("no version in its header or name. Name the file as config-6.1")
    return Subject(
        name=name,
        system=System(
            options=options,
            spelled=kconfig.former_names(text),
            partial=partial,
            incomplete=incomplete,
            release=release,
        ),
        arch=(header and header[1]) or "",
        notes=tuple(notes),
    )


def _audited(subject: Subject, known: Known) -> Audited:
    system = subject.system
    elsewhere = Finding("unknown", f"known for x86 only, and this is {subject.arch}")
    causes = {
        cause.name: elsewhere
        if cause.x86 and subject.arch not in _X86
        else judge(cause.rules, system)
        for cause in known.causes
    }
    judged = ((option.name, judge(option.rules, system)) for option in known.debug)
    debug = {name: finding for name, finding in judged if finding.state == "on"}
    return Audited(
        name=subject.name,
        release=system.release,
        configs=subject.configs,
        booted=bool(system.environment and system.environment.mitigations),
        incomplete=system.incomplete,
        causes={name: finding.state for name, finding in causes.items()},
        debug=tuple(debug),
        evidence={name: finding.evidence for name, finding in (causes | debug).items()},
        notes=subject.notes,
    )


def _age(subject: Subject) -> tuple[bool, tuple[int, ...], bool, int]:
    release = subject.system.release
    numbers = version(release)
    candidate = re.search(r"rc(\d{1,3})", release)
    padded = (*numbers, 0, 0, 0)[:4]
    return not numbers, padded, not candidate, int(candidate[1]) if candidate else 0


def _steps(kernels: Sequence[Audited]) -> Iterator[Step]:
    last: dict[str, Audited] = {}
    for kernel in kernels:
        for cause, state in kernel.causes.items():
            if state == "unknown":
                continue
            base = last.get(cause, kernel)
            if base.causes[cause] != state:
                yield Step(cause=cause, base=base.name, new=kernel.name, state=state)
            last[cause] = kernel


def audit(subjects: Sequence[Subject], known: Known) -> Audit:
    """Audit the subjects, oldest first. Those of one version keep the order they came in."""
    kernels = tuple(_audited(subject, known) for subject in sorted(subjects, key=_age))
    return Audit(kernels=kernels, changes=tuple(_steps(kernels)))
