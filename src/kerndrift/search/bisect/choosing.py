"""Whether a counted search goes by instructions or by waiting."""

from collections.abc import Callable
from contextlib import suppress

from kerndrift_analysis.base.text import figure
from kerndrift_analysis.compare.cell_text import claim
from kerndrift_analysis.formats.metrics import WAITED

from ..oracle import BudgetSpent, Oracle
from ..points import Point
from ..prober import Prober


def by_the_larger_change(
    prober: Prober, oracle_of: Callable[[Prober], Oracle[Point]], good: Point, bad: Point
) -> tuple[Prober, Oracle[Point], tuple[str, ...]]:
    """Return what to search with, and a note on the other metric if the ends differ in both.

    A loss comes before a gain. The guest's clock gives each instruction a nanosecond.
    """
    oracle, is_given = oracle_of(prober), prober.metric or prober.model
    with suppress(BudgetSpent):
        if is_given or not oracle.counts or not oracle.differ(good, bad) or not prober.has_waited():
            return prober, oracle, ()
        waiting = prober.by(WAITED)
        moved = [
            (one, own, found)
            for one, own in ((prober, oracle), (waiting, oracle_of(waiting)))
            if (found := own.differ(good, bad)) and found.verdict in ("slower", "faster")
        ]
        moved.sort(key=lambda one: (one[2].verdict == "slower", abs(one[2].new - one[2].base)))
        notes = tuple(
            f"The bad end also {claim(found.verdict, one.unit, found.change)}: "
            f"{figure(found.base - one.work)} to {figure(found.new - one.work)} {one.unit}. "
            f"--metric {one.metric} searches by that."
            for one, _, found in moved[:-1]
        )
        if moved:
            return *moved[-1][:2], notes
    return prober, oracle, ()
