"""An oracle for questions about the gap between two points, and about how two gaps differ."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kerndrift_analysis.stats.decide import Rule, Verdict, decide, seeds_for_exactness

from ..oracle import Oracle, P

Pair = tuple[P, P]
"""Base, then new."""

_TIMED_AT_ONCE = 2


@dataclass(frozen=True)
class Weight:
    """A gap, or one gap less another, in the unit of the figures."""

    size: float
    interval: tuple[float, float] | None
    verdict: Verdict
    """`slower` if the size is above zero beyond the noise, `faster` if below."""
    boots: int
    next_boots: int
    """How many to look at next. Zero if more would tell nothing, or are not allowed."""
    reason: str = ""

    @property
    def sign(self) -> int:
        return {"slower": 1, "faster": -1}.get(self.verdict, 0)


class GapOracle(Oracle[P]):
    """Its questions are about one pair or two. Times are only ever set against times that were
    taken in the same turn, so that a drifting machine favours no point."""

    @cached_property
    def _turns(self) -> list[dict[P, float]]:
        return []

    @property
    def first_look(self) -> int:
        """The fewest boots that say anything."""
        return min(self._most, 1 if self.counts else self._first)

    def _series(self, pairs: Sequence[Pair[P]]) -> dict[P, list[float]]:
        points = [point for pair in pairs for point in pair]
        if self.counts:
            seeds = min(len(self.figures[point]) for point in points)
            return {point: self.figures[point][:seeds] for point in points}
        shared = [turn for turn in self._turns if all(point in turn for point in points)]
        return {point: [turn[point] for turn in shared] for point in points}

    def boots_of(self, *pairs: Pair[P]) -> int:
        return len(self._series(pairs)[pairs[0][0]])

    def is_broken(self, *pairs: Pair[P]) -> bool:
        return any(point in self.broken for pair in pairs for point in pair)

    def measure(self, questions: Sequence[Sequence[Pair[P]]], boots: int) -> None:
        """Bring each question up to that many boots, all in one batch."""
        questions = [pairs for pairs in questions if not self.is_broken(*pairs)]
        if self.counts and questions:
            self._fill({point: boots for pairs in questions for pair in pairs for point in pair})
            return
        lacking = [(pairs, boots - self.boots_of(*pairs)) for pairs in questions]
        turns = []
        for n in range(max((number for _, number in lacking), default=0)):
            due = (pair for pairs, number in lacking if number > n for pair in pairs)
            turn = list(dict.fromkeys(point for pair in due for point in pair))
            turns.append(turn[::-1] if (len(self._turns) + n) % 2 else turn)
        known = {point: len(self.figures[point]) for turn in turns for point in turn}
        self._take([point for turn in turns for point in turn])
        fresh = {point: iter(self.figures[point][start:]) for point, start in known.items()}
        for turn in turns:
            self._turns.append({p: next(fresh[p]) for p in turn if p not in self.broken})

    def levels(self, *pairs: Pair[P]) -> list[tuple[float, float]]:
        """Return each pair's figures, in a form in which they can be set against each other."""
        if self.counts:
            return [(self.level(base), self.level(new)) for base, new in pairs]
        mean = {p: statistics.geometric_mean(own) for p, own in self._series(pairs).items()}
        return [(mean[base], mean[new]) for base, new in pairs]

    def spread(self, *pairs: Pair[P]) -> float:
        """Return the widest range that any of these points has shown."""
        series = (self.figures[point] for pair in pairs for point in pair)
        return max(max(own) - min(own) for own in series)

    def weigh(self, *pairs: Pair[P], among: int = 0, within: float = math.inf) -> Weight:
        """Judge the first pair's gap, less the second's if there is one. Boots nothing.

        `among` questions share the allowance for false alarms, and `unchanged` is never said of
        what may be larger than `within`.
        """
        # (new - base) - (new' - base') is (new + base') - (base + new'): two positive figures,
        # which the one rule can judge. A point that is in both sums would only add its noise.
        (base, new), *others = pairs
        plus = Counter([new, *(pair[0] for pair in others)])
        minus = Counter([base, *(pair[1] for pair in others)])
        terms = [list(side.elements()) for side in (minus - plus, plus - minus)]
        series, boots = self._series(pairs), self.boots_of(*pairs)
        if not terms[0]:
            return Weight(0, (0, 0), "unchanged", boots, 0)
        low, high = ([sum(series[p][n] for p in side) for n in range(boots)] for side in terms)
        if self.counts and not others:
            # One side may have been given more seeds, and those may show a second state.
            low, high = self.figures[base], self.figures[new]
        margin = min(self._rule.margin, within / statistics.median(low))
        rule = replace(self._rule, margin=margin, comparisons=among or self._rule.comparisons)
        found = decide(low, high, rule, counts=self.counts, step=self._step() * len(terms[0]))
        bounds = found.interval and (found.interval[0] * found.base, found.interval[1] * found.base)
        wanted = min(self._most, self._next(boots, found.verdict, found.more_boots, rule))
        more = wanted if wanted > boots else 0
        return Weight(found.new - found.base, bounds, found.verdict, boots, more, found.reason)

    def _next(self, boots: int, verdict: Verdict, more: int, rule: Rule) -> int:
        if boots < self._first:
            return self._first
        if verdict == "inconclusive" and not more:
            return 0
        if not self.counts:
            return boots + _TIMED_AT_ONCE
        # Up to that many seeds, even a decided count's interval is widened for rare states.
        return boots + more if more else seeds_for_exactness(rule)

    def settle(self, pair: Pair[P]) -> Weight | None:
        """Decide whether there is a gap. None if one of the points is broken."""
        boots = min(self._most, self._first)
        while True:
            self.measure([[pair]], boots)
            if self.is_broken(pair):
                return None
            weight = self.weigh(pair)
            if weight.verdict != "inconclusive" or not (boots := weight.next_boots):
                return weight
