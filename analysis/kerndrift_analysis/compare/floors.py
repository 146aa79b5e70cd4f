"""How far a benchmark's count differs between boots of one kernel: its floor."""

import functools
from pathlib import Path

import msgspec

from ..formats.records import Result
from ..stats.decide import QUARTILE, UNMEASURED, Floor

PATH = Path(__file__).with_suffix(".toml")
# A lower quartile moves further with how a real workload's processes take turns, and, for these
# benchmarks, with the free pages that others left.
_STATES = 0.06
_BY_FREE_PAGES = ("big-send", "big-recv")


class Entry(msgspec.Struct, frozen=True):
    revision: int
    size: int
    samples: int
    floor: float
    transfers: float | None = None
    ipis: float | None = None
    """These are no shares: luck adds or saves whole lines."""


@functools.cache
def _measured() -> dict[str, Entry]:
    return msgspec.toml.decode(PATH.read_bytes(), type=dict[str, Entry])


def entry_of(result: Result, whatever_samples: bool = False) -> Entry | None:
    """A measured floor holds only for the benchmark as it was measured."""
    known = _measured().get(result.label)
    if not known or (known.revision, known.size) != (result.revision, result.size):
        return None
    return known if whatever_samples or result.samples >= known.samples else None


def floor_of(result: Result) -> Floor:
    metric = result.metrics[result.primary]
    if not result.averaged or result.primary == "icount":
        ranked = metric.quantiles
        among = ranked[len(ranked) // 2] - ranked[len(ranked) // 8] if len(ranked) >= 8 else 0
        has_states = result.external or result.name in _BY_FREE_PAGES
        return Floor(QUARTILE.share + among / (metric.value or 1) + _STATES * has_states)
    known = entry_of(result)
    return Floor(known.floor, measured=True) if known else UNMEASURED


def widest(*floors: Floor) -> Floor:
    return max(floors, key=lambda floor: (not floor.measured, floor.share))
