"""Latency budgets by hook, and holding estimates to them."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..base.errors import InputError
from ..base.terminal import table
from .estimates import Estimate, Program, Unknown, amount

Budgets = dict[str, Annotated[float, Meta(gt=0, le=1e30)]]
_SPELLINGS = (("tracepoint", "tp"), ("raw_tracepoint", "raw_tp"), ("classifier", "tc"))


class Policy(Struct, frozen=True, kw_only=True):
    """By unit, since a count is no time. A key is a glob of section names, or a program type."""

    instructions: Budgets = {}
    ns: Budgets = {}


class Ruling(Struct, frozen=True, kw_only=True):
    variant: str
    program: str
    section: str
    unit: str
    hook: str
    """The key of the budget that applies: the strictest of those that match."""
    budget: float
    worst: float | None
    verdict: Literal["within", "breach", "unknown"]
    unknowns: tuple[Unknown, ...]


def _names(program: Program) -> set[str]:
    """Return the program's type, its section in each spelling, and that section's first word."""
    # A section that starts with ? is the same hook, only not loaded unless asked for.
    head, slash, rest = program.section.removeprefix("?").partition("/")
    heads = next((group for group in _SPELLINGS if head in group), (head,))
    return {program.type, *heads, *(own + slash + rest for own in heads)}


def _ruling(estimate: Estimate, program: Program, budgets: Budgets, name: str) -> Ruling:
    matching = [key for key in budgets if any(fnmatchcase(own, key) for own in _names(program))]
    # Were it to pass, so would every program under a mistyped key.
    if not matching:
        raise InputError(
            f"policy {name} has no budget for {program.name} ({program.section}). Add a key for "
            f'it under [{estimate.unit}], or "*" for every hook.'
        )
    hook = min(matching, key=budgets.__getitem__)
    budget = budgets[hook]
    verdict: Literal["within", "breach", "unknown"] = "unknown"
    if program.worst is not None:
        verdict = "breach" if program.worst > budget else "within"
    return Ruling(
        variant=estimate.variant,
        program=program.name,
        section=program.section,
        unit=estimate.unit,
        hook=hook,
        budget=budget,
        worst=program.worst,
        verdict=verdict,
        unknowns=program.unknowns,
    )


def rulings(estimates: Sequence[Estimate], policy: Policy, name: str) -> list[Ruling]:
    found: list[Ruling] = []
    for estimate in estimates:
        if not (
            budgets := {"instructions": policy.instructions, "ns": policy.ns}.get(estimate.unit)
        ):
            raise InputError(
                f"policy {name} has no budgets in {estimate.unit}, in which {estimate.variant} "
                f"was measured. Add a table [{estimate.unit}], or choose another --target."
            )
        found += (_ruling(estimate, program, budgets, name) for program in estimate.programs)
    return found


def lines(found: Sequence[Ruling]) -> Iterator[str]:
    rows = [("verdict", "worst", "budget", "program")]
    for one in found:
        text = f"{one.program} ({one.section}) on {one.variant}, in {one.unit}"
        rows.append((one.verdict, amount(one.worst), amount(one.budget), text))
    yield from table(rows)
    reasons = (f"{r.program}, at {u.where()}: {u.reason}" for r in found for u in r.unknowns)
    yield from dict.fromkeys(reasons)
