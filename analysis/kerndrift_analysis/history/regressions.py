"""The regressions that a history's nights have confirmed."""

from pathlib import Path

from msgspec import Struct

from ..base.files import write_json
from ..compare import asides
from ..formats.records import FORMAT
from ..formats.runs import read_stored

LEDGER_NAME = "regressions.json"


class Effect(Struct, frozen=True, kw_only=True):
    """What a regression does to one benchmark of one series, measured side by side."""

    series: str
    benchmark: str
    """With its workers, as NAME@N."""
    unit: str
    base_value: float
    new_value: float
    change: float
    night: str
    """The first night that showed it."""

    @property
    def aside(self) -> str:
        return asides.BY_UNIT.get(self.unit, "")


class Regression(Struct, kw_only=True):
    """One change of a kernel, with all that it slows."""

    id: str
    kind: str
    """`step`, `creep`, or `branch` for a rebuilt branch against its base."""
    night: str
    last_good: str
    first_bad: str
    found: bool = False
    """Whether those two are neighbours. If not, they are the range that is left."""
    commit: str = ""
    patch_id: str = ""
    subject: str = ""
    effects: list[Effect] = []
    report: str = ""
    """The folder of its bisection, within the history."""
    note: str = ""
    to_bisect: str = ""
    """For a range: the command that searches it."""
    gone: bool = False
    """For a branch's regression with no known commit: a later night no longer showed it."""


class Ledger(Struct, kw_only=True):
    format: int = FORMAT
    regressions: list[Regression] = []
    settled: dict[str, str] = {}
    """The outcome for each suspect that needs no further look."""
    tries: dict[str, list[str]] = {}
    """For the others: the dates on which a look settled nothing."""


def load(history: Path) -> Ledger:
    path = history / LEDGER_NAME
    return read_stored(path, Ledger) if path.exists() else Ledger()


def save(history: Path, ledger: Ledger) -> None:
    write_json(history / LEDGER_NAME, ledger)
