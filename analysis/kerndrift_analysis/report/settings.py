"""What the variants of a map are made of: known causes, and the Kconfig options that differ."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from ..audit.audit import Subject, audit, described
from ..audit.causes import Known, State
from ..compare.sides import Side
from ..formats import kconfig


class Timeline(Struct, frozen=True, kw_only=True):
    """One known cause, with an entry for each variant."""

    title: str
    states: tuple[State, ...]
    costs_when: State
    evidence: tuple[str, ...]

    def varies(self) -> bool:
        return {"on", "off"} <= set(self.states)


class Options(Struct, frozen=True):
    known: list[bool]
    """For each variant, whether its Kconfig is."""
    values: dict[str, list[str | None]]
    """The options that differ between any two, the likeliest to cost something first."""


def subjects(sides: Sequence[Side], texts: Sequence[str | None]) -> list[Subject]:
    """Return each side as it was booted, given the text of its Kconfig."""
    parsed: dict[tuple[str | None, str], Subject] = {}
    found = []
    for side, text in zip(sides, texts, strict=True):
        kernel, booted = side.variant.kernel, next(iter(side.environments), None)
        key = text, (kernel and kernel.release) or (booted.release if booted else "")
        if key not in parsed:
            parsed[key] = described(side.name, *key)
        system = replace(
            parsed[key].system,
            cmdline=side.variant.parameters(),
            environment=booted,
            files=side.variant.knobs(),
            running=not kernel,
        )
        found.append(replace(parsed[key], name=side.name, system=system))
    return found


def timelines(booted: Sequence[Subject], known: Known) -> list[Timeline]:
    """Return the causes of which anything is known, those that come and go first."""
    audited = [audit([subject], known).kernels[0] for subject in booted]
    found = [
        Timeline(
            title=cause.title,
            states=tuple(kernel.causes[cause.name] for kernel in audited),
            costs_when=cause.costs_when,
            evidence=tuple(kernel.evidence[cause.name] for kernel in audited),
        )
        for cause in known.causes
    ]
    told = (line for line in found if set(line.states) != {"unknown"})
    return sorted(told, key=lambda line: not line.varies())


def options(booted: Sequence[Subject]) -> Options:
    tables = [None if s.system.incomplete else s.system.options for s in booted]
    names = kconfig.differing([table for table in tables if table is not None])
    values = {name: [table.get(name) if table else None for table in tables] for name in names}
    return Options([table is not None for table in tables], values)
