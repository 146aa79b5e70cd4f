"""Times that were not taken in turns: the machine's own change of speed, and taking it out.

docs/lab/noise.md has the measurements behind these figures.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, geometric_mean

from ..base.text import percent
from ..formats.records import Result
from ..stats.decide import Decision, Rule, decide
from .cell_text import size_of

# How a kernel operation's time follows the references. They add up to one, so that a change of
# frequency, which moves both alike, is taken out whole.
_WEIGHTS = {"frequency": 0.65, "arithmetic": 0.35}
# What is left between two runs: a share of the figure, of a boot's noise, and of the correction,
# as no benchmark follows the references exactly.
_LEFT, _LEFT_PER_NOISE, _LEFT_PER_CORRECTION = 0.005, 0.1, 0.25
# And of the change in the references that have no weight: caches and memory.
_LEFT_PER_OTHER = 0.05
# Without references, nothing within the runs can show the drift.
_UNSEEN, _UNSEEN_PER_NOISE = 0.03, 2.0
_LEAST_AS_MEASURED = 0.25
_WORTH_SAYING = 0.02


def _has_references(results: Sequence[Result]) -> bool:
    names = results[0].references.keys()
    return names >= _WEIGHTS.keys() and all(
        r.references.keys() == names and all(r.references.values()) for r in results
    )


def _slowness(result: Result) -> float:
    return math.prod(result.references[name] ** weight for name, weight in _WEIGHTS.items())


def _changes(base: Sequence[Result], new: Sequence[Result]) -> dict[str, float]:
    """Return the logarithm of each reference's ratio."""

    def level(side: Sequence[Result], name: str) -> float:
        return fmean(math.log(result.references[name]) for result in side)

    return {name: level(new, name) - level(base, name) for name in base[0].references}


def unseen(rule: Rule) -> Rule:
    """Return the rule for figures from which the drift is not taken out."""
    return replace(rule, bias=_UNSEEN, drift=_UNSEEN_PER_NOISE)


def decide_apart(
    base: Sequence[Result], new: Sequence[Result], metric: str, rule: Rule, step: float
) -> tuple[Decision, float | None]:
    """Return the decision, with the figures as measured, and how much slower the machine got."""
    sides = base, new
    flipped = base[0].metrics[metric].better == "higher"
    values = [[result.metrics[metric].value for result in side] for side in sides]
    plain = decide(values[flipped], values[not flipped], unseen(rule), counts=False, step=step)
    if not _has_references([*base, *new]):
        return plain, None
    usual, later = (geometric_mean(map(_slowness, side)) for side in sides)
    steady = [
        [
            value * (usual / _slowness(r)) ** (-1 if flipped else 1)
            for value, r in zip(*both, strict=True)
        ]
        for both in zip(values, sides, strict=True)
    ]
    others = (abs(change) for name, change in _changes(base, new).items() if name not in _WEIGHTS)
    left = _LEFT_PER_CORRECTION * abs(math.log(later / usual)) + _LEFT_PER_OTHER * max(
        others, default=0
    )
    rule = replace(rule, bias=_LEFT + left, drift=_LEFT_PER_NOISE)
    found = decide(steady[flipped], steady[not flipped], rule, counts=False, step=step)
    machine, reasons = later / usual - 1, [found.reason]
    # The references may have moved alone, or by the kernel's doing, as in its choice of frequency.
    as_measured = plain.change / found.change if found.change else 0
    if found.verdict in ("slower", "faster") and as_measured < _LEAST_AS_MEASURED:
        found = replace(found, verdict="inconclusive")
    if abs(machine) > _WORTH_SAYING and found.verdict != "inconclusive":
        reasons.append(
            f"{percent(plain.change)} as measured, {percent(machine)} of it the machine's"
        )
    reason = "; ".join(filter(None, reasons))
    if found.verdict == "inconclusive" and not reason:
        reason = "the figure did not follow the machine's own change of speed"
    return replace(found, base=plain.base, new=plain.new, reason=reason), machine


def note(base: Sequence[Result], new: Sequence[Result]) -> str:
    """Say what was done about the drift between two sides, given all their results."""
    if not (base and new and _has_references([*base, *new])):
        return "the sides did not take turns, so the intervals allow for the machine's drift"
    changes = {name: math.expm1(log) for name, log in _changes(base, new).items()}
    whole = math.prod((1 + changes[name]) ** weight for name, weight in _WEIGHTS.items()) - 1
    each = ", ".join(f"{name} {percent(change)}" for name, change in changes.items())
    if abs(whole) <= _WORTH_SAYING:
        return f"the sides did not take turns, but the machine kept its speed ({each})"
    way = "slower" if whole > 0 else "faster"
    return (
        f"the sides did not take turns, and the machine itself ran {size_of(whole)} {way} for the "
        f"new one, by loops that never enter the kernel ({each}). That is taken out of each change"
    )
