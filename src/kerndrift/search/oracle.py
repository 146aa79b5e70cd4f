"""Answers a search's questions about points, booting them only as often as it has to."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, Literal, TypeVar

from kerndrift_analysis.stats.decide import QUARTILE, Decision, Floor, Rule, decide, nearer

P = TypeVar("P", bound=Hashable)
Answer = Literal["good", "bad", "skip", "undecided"]

# A search asks about this many times whether two points differ.
_QUESTIONS = 10


class BudgetSpent(Exception):
    pass


class Oracle(Generic[P]):
    def __init__(
        self,
        boot: Callable[[Sequence[P]], Sequence[float | None]],
        *,
        counts: bool,
        margin: float = 0.05,
        most_boots: int | None = None,
        budget: int | None = None,
        step: Callable[[], float] = lambda: 0,
        floor: Callable[[], Floor] = lambda: QUARTILE,
        deadline: float = math.inf,
    ) -> None:
        """`boot` gives a new figure for each entry, larger being slower, or None if it is broken.

        `most_boots` limits one question's boots of a point, and `budget` all boots together.
        `step` and `floor` give the rule's for the boots so far. After `deadline`, by
        `time.monotonic`, the budget counts as spent.
        """
        self._boot = boot
        self.counts = counts
        self._margin, self._floor = margin, floor
        self._first = 2 if counts else 5
        self._most = most_boots or (8 if counts else 40)
        self._budget = budget
        self._step = step
        self._deadline = deadline
        self.figures: dict[P, list[float]] = defaultdict(list)
        self.broken: set[P] = set()
        self.boots = 0

    @property
    def _rule(self) -> Rule:
        return Rule(self._margin, _QUESTIONS, floor=self._floor())

    def _take(self, points: Sequence[P]) -> None:
        points = [point for point in points if point not in self.broken]
        if self._budget is not None and self.boots + len(points) > self._budget:
            raise BudgetSpent
        if points and time.monotonic() > self._deadline:
            raise BudgetSpent
        self.boots += len(points)
        for point, figure in zip(points, self._boot(points) if points else (), strict=True):
            if figure is None:
                self.broken.add(point)
            else:
                self.figures[point].append(figure)

    def _fill(self, goals: dict[P, int]) -> None:
        """Boot until each point has that many figures, taking turns in alternating order."""
        lacking = {point: goal - len(self.figures[point]) for point, goal in goals.items()}
        turns = [[p for p in goals if lacking[p] > n] for n in range(max(lacking.values()))]
        self._take([p for n, turn in enumerate(turns) for p in (turn[::-1] if n % 2 else turn)])

    def _decide(self, before: list[float], after: list[float]) -> Decision:
        return decide(before, after, self._rule, counts=self.counts, step=self._step())

    def survey(self, points: Sequence[P]) -> None:
        """Look at every point once."""
        self._fill(dict.fromkeys(points, 1))

    def is_known(self, point: P) -> bool:
        """Whether its level is known well enough to start a search from."""
        enough = 1 if self.counts else self._first
        return point not in self.broken and len(self.figures.get(point, ())) >= enough

    def level(self, point: P) -> float:
        figures = self.figures[point]
        return (statistics.median_low if self.counts else statistics.geometric_mean)(figures)

    def gap(self, good: P, bad: P) -> float:
        """Return the apparent change, or zero if there is known to be none. Boots nothing."""
        so_far = self._decide(self.figures[good], self.figures[bad])
        return 0 if so_far.verdict == "unchanged" else so_far.new - so_far.base

    def differ(self, good: P, bad: P) -> Decision | None:
        """Decide whether two points differ. None if one of them is broken.

        Times are judged on new, interleaved boots alone: the earlier ones led the search here, so
        they lean towards a difference, and the machine may have drifted since.
        """
        start = {point: 0 if self.counts else len(self.figures[point]) for point in (good, bad)}
        boots = self._first
        while True:
            self._fill({point: skipped + boots for point, skipped in start.items()})
            if {good, bad} & self.broken:
                return None
            before, after = (self.figures[point][start[point] :] for point in (good, bad))
            decision = self._decide(before, after)
            boots = min(len(before), len(after))
            if decision.verdict != "inconclusive" or boots >= self._most:
                return decision
            if self.counts and not decision.more_boots:
                return decision
            boots = min(self._most, boots + (decision.more_boots if self.counts else 2))

    def side(self, point: P, good: P, bad: P) -> Answer:
        """Say which of two points, known to differ, this one is like."""
        self._fill({point: 2})
        if not self.counts and point not in self.broken:
            self._take([good, bad])  # Their levels then follow the machine's drift.
        while point not in self.broken:
            answer = nearer(*(self.figures[p] for p in (point, good, bad)))
            if answer:
                return "good" if answer == "base" else "bad"
            if len(self.figures[point]) >= self._most:
                return "undecided"
            self._take([point])
        return "skip"
