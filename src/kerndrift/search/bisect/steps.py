"""Finding the steps in a history. This does no I/O: it only asks the oracle."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic

from kerndrift_analysis.stats.decide import Decision

from ..oracle import BudgetSpent, Oracle, P

# Among noisy times, a range with less of the whole change than this is not worth a search.
_SMALLEST_TIMED_SHARE = 0.25
# After this many broken points in a row, the rest of a range is taken to be broken too.
_MOST_SKIPS = 12


@dataclass(frozen=True)
class Step(Generic[P]):
    before: P
    after: P
    size: float
    decision: Decision | None
    """The confirmation. None if there was none."""
    between: tuple[P, ...] = ()
    doubt: str = ""
    """Why it is only a range, or only a suspicion. Empty for a step that is found."""


def moves(decision: Decision | None, direction: float) -> bool:
    """Return whether a decision is for a change in that direction."""
    return bool(decision and decision.verdict == ("slower" if direction > 0 else "faster"))


@dataclass
class Search(Generic[P]):
    """Searches the range with the widest gap first, so the largest step is known when every range
    that is left has a smaller gap. Steps that cancel between two tried points stay unseen."""

    oracle: Oracle[P]
    whole: float
    """The confirmed change between the ends."""
    finer: Callable[[P, P], Sequence[Sequence[P]]] = lambda before, after: ()
    """The chains of points hidden between two neighbours: point releases, or a merged branch."""
    every: bool = False
    cancels: Callable[[P, P], bool] = lambda before, after: False
    """Whether a step has its opposite elsewhere, and so is no part of the whole change."""
    steps: list[Step[P]] = field(default_factory=list)
    _chains: list[Sequence[P]] = field(default_factory=list)
    _closed: set[tuple[P, ...]] = field(default_factory=set)
    _confirmed: set[tuple[P, P]] = field(default_factory=set)
    _open: Sequence[P] = ()
    _owed: float = 0
    """The sum of the steps that cancel. Until their opposites are found, those can hide others."""

    def run(self, chain: Sequence[P]) -> list[Step[P]]:
        """Return the steps found, the largest in the direction of the whole change first."""
        self._chains, self._open = [chain], chain
        self._confirmed = {(chain[0], chain[-1])}
        try:
            while widest := max(self._ranges(), key=lambda one: one[0], default=None):
                gap, self._open = widest
                if not self.every and any(self._along(step.size) >= gap for step in self.steps):
                    break
                self._search(self._open)
        except BudgetSpent:
            self._record(self._open, None, "the budget is spent")
        if not any(self._along(step.size) > 0 for step in self.steps):
            self._record(chain, None, "no single step stands out from the noise")
        return sorted(self.steps, key=lambda s: (self._along(s.size) < 0, -abs(s.size)))

    def _along(self, gap: float) -> float:
        return gap if self.whole > 0 else -gap

    def _ranges(self) -> Iterator[tuple[float, Sequence[P]]]:
        """Yield the ranges between neighbouring known points that may hold a wanted step."""
        edges = {closed[end] for closed in self._closed for end in (0, -1)} - self.oracle.broken
        least = 0 if self.oracle.counts or self.every else abs(self.whole) * _SMALLEST_TIMED_SHARE
        both_ways = self.every or self._along(self._owed) * 2 > abs(self.whole)
        for chain in self._chains:
            known = [n for n, p in enumerate(chain) if p in edges or self.oracle.is_known(p)]
            for low, high in pairwise(known):
                if tuple(chain[low : high + 1]) not in self._closed:
                    gap = self.oracle.gap(chain[low], chain[high])
                    if (gap := abs(gap) if both_ways else self._along(gap)) > least:
                        yield gap, chain[low : high + 1]

    def _record(self, chain: Sequence[P], decision: Decision | None, doubt: str) -> None:
        size = self.oracle.level(chain[-1]) - self.oracle.level(chain[0])
        if decision:
            size = decision.new - decision.base
        self.steps.append(Step(chain[0], chain[-1], size, decision, tuple(chain[1:-1]), doubt))

    def _search(self, chain: Sequence[P]) -> None:
        ends = chain[0], chain[-1]
        direction = self.oracle.gap(*ends)
        # Counts are exact enough to search on; whatever is found is confirmed in the end.
        trusted = self.oracle.counts or len(chain) == 2 or ends in self._confirmed
        if not trusted and not moves(self.oracle.differ(*ends), direction):
            self._closed.add(tuple(chain))
            return
        chain, doubt = self._narrow(chain)
        ends = chain[0], chain[-1]
        self._closed.add(tuple(chain))
        decision = self.oracle.differ(*ends)
        if not decision or decision.verdict == "inconclusive":
            self._record(chain, decision, doubt or "the two do not differ clearly enough")
        elif decision.verdict != "unchanged" and not doubt and self.cancels(*ends):
            self._owed += decision.new - decision.base
        elif decision.verdict != "unchanged":
            size = decision.new - decision.base
            hidden, blocked = (0, False) if doubt else self._look_inside(*ends, size)
            if blocked:
                doubt = "an end of what lies between them does not build or boot"
            # What the finer chains do not account for is the pair's own, as a bad merge is.
            if abs(hidden) * 2 < abs(size):
                self._record(chain, decision, doubt)

    def _look_inside(self, before: P, after: P, size: float) -> tuple[float, bool]:
        """Take on the finer chains that share the change. Return how much of it they hold."""
        hidden, blocked = 0.0, False
        for chain in self.finer(before, after):
            inner = size
            if (chain[0], chain[-1]) != (before, after):
                whole, (chain, decision) = chain, self._working_ends(chain)
                blocked |= not decision or len(chain) < len(whole)
                inner = decision.new - decision.base if decision and moves(decision, size) else 0
            if inner:
                self._chains.append(chain)
                self._confirmed.add((chain[0], chain[-1]))
                hidden += inner
        return hidden, blocked

    def _working_ends(self, chain: Sequence[P]) -> tuple[Sequence[P], Decision | None]:
        """Compare a chain's ends, moving inwards from those that are broken."""
        for _ in range(_MOST_SKIPS):
            if len(chain) < 2:
                break
            if decision := self.oracle.differ(chain[0], chain[-1]):
                return chain, decision
            chain = chain[1:] if chain[0] in self.oracle.broken else chain[:-1]
        return chain, None

    def _narrow(self, chain: Sequence[P]) -> tuple[Sequence[P], str]:
        """Halve the chain down to where it crosses the level midway between its ends."""
        low, high, skips = 0, len(chain) - 1, 0
        unclear: set[int] = set()
        while skips < _MOST_SKIPS:
            self._open = chain[low : high + 1]
            # Broken points come in stretches, so go for the middle of the longest untried one.
            useless = (n for n in range(low, high) if chain[n] in self.oracle.broken)
            marks = sorted({low, high, *useless, *(n for n in unclear if low < n < high)})
            left, right = max(pairwise(marks), key=lambda pair: pair[1] - pair[0])
            if right - left == 1:
                break
            probe = (left + right) // 2
            answer = self.oracle.side(chain[probe], chain[0], chain[-1])
            skips = skips + 1 if answer == "skip" else 0
            if answer == "good":
                low = probe
            elif answer == "bad":
                high = probe
            elif answer == "undecided":
                unclear.add(probe)
        self._open = chain[low : high + 1]
        if unclear & set(range(low, high)):
            return self._open, "the points between are too noisy to place"
        return self._open, "the points between do not build or boot" * (high - low > 1)


def smallest_set(
    oracle: Oracle[P], point: Callable[[Sequence[int]], P], last: int, size: float
) -> list[int] | None:
    """Return the fewest items that bring a step about, or None if that cannot be told.

    The step is of `size`, and came with item `last` when all earlier items were on. `point` gives
    the point with just some items on.
    """
    kept = [last]

    def shows(earlier: int) -> bool:
        others = [*range(earlier), *kept[:-1]]
        decision = oracle.differ(point(others), point([*others, last]))
        if not decision or decision.verdict == "inconclusive":
            raise BudgetSpent
        return moves(decision, size) and abs(decision.new - decision.base) * 2 >= abs(size)

    with suppress(BudgetSpent):
        while not shows(0):
            # It needs a partner. That is the last item of the shortest prefix which will do.
            low, high = 0, kept[0]
            if not high:
                return None
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if shows(middle) else (middle, high)
            kept.insert(0, high - 1)
        return kept
    return None
