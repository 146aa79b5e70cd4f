"""Changes in the median, the mean and the tail of timed samples, to which K-best is blind."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from statistics import geometric_mean

from msgspec import Struct

from ..formats.records import Metric
from .decide import Decision, Rule, Verdict, decide

_STATISTICS = ("median", "mean", "p99")
# A tail is noisy enough to use up any budget, so it gets more boots only when nearly decided.
_FEW_MORE = 5


class Shift(Struct, frozen=True, kw_only=True):
    statistic: str
    base_value: float
    new_value: float
    change: float
    interval: tuple[float, float] | None
    verdict: Verdict


@functools.lru_cache
def _sharing(rule: Rule) -> Rule:
    return replace(rule, comparisons=rule.comparisons * len(_STATISTICS))


def missed(
    base: Sequence[Metric], new: Sequence[Metric], best: Decision, rule: Rule, step: float
) -> tuple[tuple[Shift, ...], int]:
    """Return the shifts that `best` does not show, and the boots that might decide another."""
    shifts, more = [], 0
    for name in _STATISTICS:
        old, fresh = list(map(attrgetter(name), base)), list(map(attrgetter(name), new))
        if not all(old + fresh):
            continue
        if abs(geometric_mean(fresh) / geometric_mean(old) / (1 + best.change) - 1) <= rule.margin:
            continue
        found = decide(old, fresh, _sharing(rule), counts=False, step=step)
        low, high = found.interval or (found.change, found.change)
        if found.verdict == best.verdict and low <= best.change <= high:
            continue
        if found.verdict in ("slower", "faster"):
            shifts.append(
                Shift(
                    statistic=name,
                    base_value=found.base,
                    new_value=found.new,
                    change=found.change,
                    interval=found.interval,
                    verdict=found.verdict,
                )
            )
        elif found.more_boots <= _FEW_MORE:
            more = max(more, found.more_boots)
    return tuple(shifts), more
