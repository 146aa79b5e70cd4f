"""What the analysis of a history reports."""

from typing import Literal

from msgspec import Struct

from ..formats.labels import label_of
from ..formats.records import FORMAT

Kind = Literal["step", "creep", "machine"]


class Finding(Struct, frozen=True, kw_only=True):
    kind: Kind
    series: str
    benchmark: str
    workers: int = 0
    size: int = 0
    """Only if it is one of several."""
    unit: str
    night: str
    """The first night at the new level. For creep, the night on which it became certain."""
    before: str
    """The last night at the old level, or the baseline for creep."""
    base_value: float
    new_value: float
    """What base_value becomes by this finding alone."""
    change: float
    """0.05 is 5% worse."""
    verdict: Literal["slower", "faster"]
    reason: str = ""
    base_kernel: str = ""
    new_kernel: str = ""
    """The series' kernels on `before` and on `night`."""

    @property
    def label(self) -> str:
        return label_of(self.benchmark, self.workers, self.size)


class Total(Struct, frozen=True, kw_only=True):
    """A benchmark's steps and creep since the baseline, taken together."""

    series: str
    benchmark: str
    workers: int = 0
    size: int = 0
    """Only if it is one of several."""
    change: float
    unit: str = ""
    """Waiting, transfers and IPIs have totals of their own."""

    @property
    def label(self) -> str:
        return label_of(self.benchmark, self.workers, self.size)


class History(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    nights: int = 0
    baseline: str = ""
    latest: str = ""
    margin: float = 0.05
    findings: tuple[Finding, ...] = ()
    """Oldest first."""
    totals: tuple[Total, ...] = ()
    """Most slowed first."""
    notes: tuple[str, ...] = ()
