"""What a bisection found. docs/reference/formats.md describes the fields."""

from typing import Literal

from msgspec import Struct

from ..explain.explanation import Explanation
from ..formats.labels import label_of
from ..formats.records import FORMAT
from ..stats.decide import Verdict


class Change(Struct, frozen=True, kw_only=True):
    base_value: float
    new_value: float
    change: float
    interval: tuple[float, float] | None
    verdict: Verdict


class FoundStep(Struct, frozen=True, kw_only=True):
    last_good: str
    first_bad: str
    figures: Change | None
    share: float
    """Of the change between the ends. A step the other way has a negative share."""
    commit: str = ""
    description: str = ""
    missing: bool = False
    """The commit is one that the good end has and the bad end lacks."""
    settings: tuple[str, ...] = ()
    between: tuple[str, ...] = ()
    doubt: str = ""


class Tried(Struct, frozen=True, kw_only=True):
    name: str
    value: float | None = None
    boots: int = 0
    skipped: str = ""


class Bisection(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    outcome: Literal["found", "not-reproduced", "inconclusive"]
    last_good: str | None
    first_bad: str | None
    reason: str = ""
    steps: tuple[FoundStep, ...] = ()
    benchmark: str
    workers: int = 0
    size: int = 0
    """Only if it was named as one of several."""
    searched: str
    good: str
    bad: str
    target: str
    unit: str = ""
    qemu: str = ""
    ends: Change | None = None
    revert: Change | None = None
    """The bad end against itself with the commit reverted."""
    revert_note: str = ""
    explanation: Explanation | None = None
    reproduce: str = ""
    boots: int = 0
    tried: tuple[Tried, ...] = ()
    notes: tuple[str, ...] = ()
    releases: "Bisection | None" = None
    """The search over releases that led into these commits."""

    @property
    def label(self) -> str:
        return label_of(self.benchmark, self.workers, self.size)
