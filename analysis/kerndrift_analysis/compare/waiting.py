"""The verdict on `waited`: how long a counted guest had nothing to run."""

from statistics import median_low

from msgspec import Struct

from ..formats.metrics import WAITED
from ..stats.decide import Rule, Verdict, decide_waits
from .measured import Measured, window_edge


class Waited(Struct, frozen=True, kw_only=True):
    base_value: float
    new_value: float
    """In the guest's nanoseconds, per operation."""
    change: float
    """As a share of the base's guest time, its waiting and its instructions together."""
    verdict: Verdict
    interval: tuple[float, float] | None = None
    reason: str = ""
    more_boots: int = 0


def step_of(*sides: Measured) -> float:
    results = (result for side in sides for result in side.good if WAITED in result.metrics)
    return max((window_edge(r.metrics[WAITED], r.samples) for r in results), default=0)


def judge(base: Measured, new: Measured, rule: Rule) -> Waited | None:
    """Return None unless both sides counted it."""
    if WAITED not in base.metrics or WAITED not in new.metrics:
        return None
    old, fresh = ([result.metrics[WAITED].value for result in side.good] for side in (base, new))
    if not any(old + fresh):
        return Waited(base_value=0, new_value=0, change=0, verdict="unchanged", interval=(0, 0))
    work = max(1, median_low(result.metrics["instructions"].value for result in base.good))
    found = decide_waits(old, fresh, work, rule, step_of(base, new))
    return Waited(
        base_value=found.base,
        new_value=found.new,
        change=found.change,
        verdict=found.verdict,
        interval=found.interval,
        reason=found.reason,
        more_boots=found.more_boots,
    )
