"""The paper's loop: disable the cause that explains most of a gap, and go on with what is left.

It does no I/O. An oracle has the figures, and its caller knows how a cause is disabled.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from kerndrift_analysis.search.attribution import ENOUGH, Finding, Outcome

from ..oracle import BudgetSpent, P
from .gaps import GapOracle, Pair, Weight

LEAST = 0.02
"""A cause that seems to explain less of the gap is not worth the boots that would confirm it."""

# How many of the spreads seen so far a first look at a count may be off by.
_SPREADS = 3
_ROUNDING = 1 + 1e-9
_NOISY = f"the noise hides whether more than {ENOUGH:.0%} of the gap is left"
_BROKEN = "a boot of the last pair failed"


@dataclass(frozen=True)
class Move(Generic[P]):
    """A cause, with the pair that disabling it on both sides would leave."""

    cause: str
    after: Pair[P]
    tier: int = 0
    """It is booted only once no cause of a lower tier helps."""


@dataclass(frozen=True)
class Trial(Generic[P]):
    before: Pair[P]
    move: Move[P]
    weight: Weight
    """Of the gap before, less the gap after."""


class Loop(Generic[P]):
    def __init__(
        self, oracle: GapOracle[P], ends: Pair[P], moves: Callable[[Pair[P]], Sequence[Move[P]]]
    ) -> None:
        """`moves` is only asked about pairs that have been booted."""
        self.oracle, self.ends, self._moves = oracle, ends, moves
        self.pair = ends
        """The ends, with the causes of `steps` disabled."""
        self.steps: list[Trial[P]] = []
        self.others: dict[str, tuple[Finding, Trial[P] | None]] = {}
        """The last word on each cause that has no share."""
        self.broken: dict[str, Move[P]] = {}
        self.outcome: Outcome = "inconclusive"
        self.reason = ""
        self._finished: set[str] = set()
        self._tier = self._batches = self._among = 0

    @property
    def whole(self) -> float:
        """The gap between the ends, as well as it is known by now."""
        ((base, new),) = self.oracle.levels(self.ends)
        return new - base

    def rest(self) -> Weight:
        return self.oracle.weigh(self.pair, among=self._among, within=ENOUGH * abs(self.whole))

    def run(self) -> None:
        try:
            self._search()
        except BudgetSpent:
            self.reason = "the budget of boots is spent"
            self.outcome = "partly-explained" if self.steps else "inconclusive"
        if not self.oracle.boots_of(self.ends):
            return
        # The search has booted the ends again, and those boots may tell another story.
        gap = self.oracle.weigh(self.ends)
        if not gap.sign:
            self.outcome = "no-gap" if gap.verdict == "unchanged" else "inconclusive"
            self.reason = self.reason if self.outcome == "inconclusive" else ""
            self.reason = self.reason or gap.reason
            self.pair, self.steps, self.others = self.ends, [], {}

    def _search(self) -> None:
        while (gap := self.oracle.settle(self.ends)) and gap.sign:
            rest = self._settled_rest() if self.steps else gap
            if rest and self._is_small(rest):
                self.outcome = "explained"
                return
            self.outcome = "partly-explained" if self.steps else "unexplained"
            if not rest or not self._is_large(rest):
                self.reason = _NOISY if rest else _BROKEN
                return
            if not (step := self._round(rest)):
                self._give_up()
                return
            self.steps.append(step)
            self._finished.add(step.move.cause)
            del self.others[step.move.cause]
            self.pair = step.move.after
        if not gap:
            self.reason = "a boot of one of the ends failed"

    def _give_up(self) -> None:
        self.reason = "no other cause helps" if self.steps else "no cause helps"
        if self.oracle.is_broken(self.pair):
            self.reason = _BROKEN
        elif any(finding == "inconclusive" for finding, _ in self.others.values()):
            self.reason = "the noise hides whether some causes help"
        else:
            return
        self.outcome = "partly-explained" if self.steps else "inconclusive"

    def _is_small(self, rest: Weight) -> bool:
        """Whether the rest is known to be small, whichever way it runs."""
        reach = max(map(abs, rest.interval or [math.inf]))
        return rest.verdict == "unchanged" or reach <= ENOUGH * abs(self.whole) * _ROUNDING

    def _is_large(self, rest: Weight) -> bool:
        return bool(rest.sign) and abs(rest.size) > ENOUGH * abs(self.whole)

    def _settled_rest(self) -> Weight | None:
        while not self.oracle.is_broken(self.pair):
            rest = self.rest()
            if self._is_small(rest) or self._is_large(rest) or not rest.next_boots:
                return rest
            self.oracle.measure([[self.pair]], rest.next_boots)
        return None

    def _round(self, rest: Weight) -> Trial[P] | None:
        """Return the cause that helps most, in the lowest tier that has one."""
        moves = [move for move in self._moves(self.pair) if move.cause not in self._finished]
        for move in moves:
            self.others.setdefault(move.cause, ("not-needed", None))
        for tier in sorted({max(move.tier, self._tier) for move in moves}):
            batch = [move for move in moves if move.tier <= tier]
            moves, self._tier = [move for move in moves if move.tier > tier], tier
            if step := self._best(batch, rest):
                return step
        return None

    def _best(self, moves: list[Move[P]], rest: Weight) -> Trial[P] | None:
        # Batch n gets 1 / (n (n + 1)) of the allowance, so all of them together get it once.
        self._batches += 1
        self._among = len(moves) * self._batches * (self._batches + 1)
        for move in moves:
            self.others[move.cause] = "inconclusive", None
        self.oracle.measure([[self.pair, move.after] for move in moves], self.oracle.first_look)
        trials: dict[str, Trial[P]] = {}
        while not self.oracle.is_broken(self.pair):
            trials |= {m.cause: t for m in moves if (t := self._open_trial(m, rest.sign))}
            if not trials:
                return None
            # Not the largest share: one that overshoots may leave more than a smaller one.
            leader = min(trials.values(), key=lambda trial: abs(rest.size - trial.weight.size))
            if leader.weight.sign == rest.sign:
                self.others |= {cause: ("not-needed", trial) for cause, trial in trials.items()}
                return leader
            del trials[leader.move.cause]
            moves = [leader.move] if leader.weight.next_boots else []
            if moves:
                self.oracle.measure([[self.pair, leader.move.after]], leader.weight.next_boots)
            else:
                self._finished.add(leader.move.cause)
        return None

    def _open_trial(self, move: Move[P], sign: int) -> Trial[P] | None:
        """Record what the boots so far say of a cause. Return that if the cause may still help."""
        if self.oracle.is_broken(move.after):
            self.broken[move.cause] = move
            self._finished.add(move.cause)
            del self.others[move.cause]
            return None
        enough, least = ENOUGH * abs(self.whole), LEAST * abs(self.whole)
        weight = self.oracle.weigh(self.pair, move.after, among=self._among, within=enough)
        trial, gain = Trial(self.pair, move, weight), weight.size * sign
        most = max((bound * sign for bound in weight.interval or ()), default=math.inf)
        if self.oracle.counts:
            most = min(most, gain + _SPREADS * self.oracle.spread(self.pair, move.after))
        widens = weight.sign == -sign
        if not (widens or weight.verdict == "unchanged" or (gain < least and most < enough)):
            self.others[move.cause] = "inconclusive", trial
            return trial
        self.others[move.cause] = "widens" if widens else "no-help", trial
        # One that moves the gap the wrong way is kept: an overshoot would make that the right way.
        if weight.verdict == "unchanged" or abs(gain) < least:
            self._finished.add(move.cause)
        return None
