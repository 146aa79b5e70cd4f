"""What an attribution found. docs/guide/attribute.md describes the fields."""

from typing import Literal

from msgspec import Struct

from ..explain.explanation import Explanation
from ..formats.records import FORMAT
from ..stats.decide import Verdict

ENOUGH = 0.10
"""The part of a gap that may stay unexplained, as in the paper."""

Outcome = Literal["explained", "partly-explained", "unexplained", "no-gap", "inconclusive"]
Finding = Literal["no-help", "widens", "inconclusive", "not-needed"]


class Gap(Struct, frozen=True, kw_only=True):
    base: str
    new: str
    base_value: float
    new_value: float
    gap: float
    """New less base."""
    share: float | None
    """Of the original gap, if there is one. Negative if this one runs the other way."""
    interval: tuple[float, float] | None
    """Of `gap`."""
    verdict: Verdict


class Share(Struct, frozen=True, kw_only=True):
    """A cause that was disabled, with those before it disabled already."""

    cause: str
    title: str
    config: str
    how: str
    amount: float
    """The gap with the cause, less the gap without it."""
    share: float
    interval: tuple[float, float] | None
    """Of `amount`."""
    after: Gap


class Other(Struct, frozen=True, kw_only=True):
    """A cause that could be disabled, and was given no share."""

    cause: str
    finding: Finding
    apparent_share: float | None = None
    """As its boots showed it, which may be noise. None if it was never booted."""
    boots: int = 0
    """Of each variant that it was judged on."""


class Untried(Struct, frozen=True, kw_only=True):
    cause: str
    reason: str
    variant: str = ""
    absent: bool = False
    """There is nothing to disable."""


class Attribution(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    outcome: Outcome
    reason: str = ""
    benchmark: str
    target: str
    unit: str
    gap: Gap | None = None
    causes: tuple[Share, ...] = ()
    rest: Gap | None = None
    others: tuple[Other, ...] = ()
    untried: tuple[Untried, ...] = ()
    explanation: Explanation | None = None
    explain: str = ""
    """The command that looks into the rest."""
    boots: int = 0
    notes: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
