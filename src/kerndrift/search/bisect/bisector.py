"""One bisection: confirm the ends, find the steps, and confirm and explain the largest."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec import structs

from kerndrift.spec import configs
from kerndrift_analysis.base.errors import WorkError
from kerndrift_analysis.compare import conditions
from kerndrift_analysis.search.bisection import Bisection, Change, FoundStep, Tried
from kerndrift_analysis.stats.decide import Decision

from ..oracle import BudgetSpent, Oracle
from ..points import Point
from ..prober import Prober
from .spaces import Space
from .steps import Search, Step, moves, smallest_set

# Counting every kernel of a list this short costs little, and shows steps that would cancel.
_SURVEYED = 12
TIMED_BUDGET = 400
_OUTWEIGHED = 1.5


@dataclass
class Bisector:
    prober: Prober
    oracle: Oracle[Point]
    space: Space
    every: bool

    def run(self) -> Bisection:
        good, bad = self.space.chain[0], self.space.chain[-1]
        task = self.prober.lock.benchmarks[0]
        result = Bisection(
            benchmark=task.name,
            workers=task.workers,
            size=task.size * task.swept,
            searched=self.space.kind,
            target=self.prober.points.target,
            good=good.name,
            bad=bad.name,
            outcome="inconclusive",
            last_good=good.name,
            first_bad=bad.name,
            reason="the budget is spent",
            notes=self.space.notes,
        )
        with suppress(BudgetSpent):
            result = self._search(result, good, bad)
        self.prober.keep_kconfigs()
        qemu = next((boot.qemu for boot in self.prober.boots), "")
        return structs.replace(
            result,
            unit=self.prober.unit,
            qemu=qemu,
            boots=self.oracle.boots,
            tried=self._tried(),
            notes=(*result.notes, *self._conditions(result)),
        )

    def _change(self, decision: Decision) -> Change:
        return Change(
            base_value=round(decision.base - self.prober.work, 6),
            new_value=round(decision.new - self.prober.work, 6),
            change=decision.change,
            interval=decision.interval,
            verdict=decision.verdict,
        )

    def _conditions(self, result: Bisection) -> Iterator[str]:
        """Yield what differs, other than the kernel, between the ends and across each step."""
        points = {point.name: point for point in self.prober.points.resolved}
        pairs = [(result.good, result.bad), *((s.last_good, s.first_bad) for s in result.steps)]
        for good, bad in dict.fromkeys(pairs):
            if good in points and bad in points:
                base, new = self.prober.side(points[good]), self.prober.side(points[bad])
                found = conditions.obstacle(base, new), *conditions.differences(base, new)
                yield from (f"{bad} against {good}: {note}." for note in found if note)

    def _search(self, result: Bisection, good: Point, bad: Point) -> Bisection:
        ends = self.oracle.differ(good, bad)
        if not ends:
            broken = good if good in self.prober.points.skipped else bad
            raise WorkError(
                f"cannot measure the end {broken.name}: {self.prober.points.skipped[broken]}"
            )
        result = structs.replace(result, ends=self._change(ends))
        if ends.verdict == "inconclusive":
            return structs.replace(result, reason=f"the ends may not differ: {ends.reason}")
        if ends.verdict == "unchanged":
            return self._not_reproduced(result, good, bad)

        whole, chain = ends.new - ends.base, self.space.chain
        if (
            self.oracle.counts
            and self.space.kind in ("releases", "list")
            and len(chain) <= _SURVEYED
        ):
            self.oracle.survey(chain)
        found = Search(self.oracle, whole, self.space.finer, self.every, self.space.cancels).run(
            chain
        )
        steps = [self._minimal(step) for step in (found if self.every else found[:1])]
        first = steps[0][0]
        result = structs.replace(
            result,
            outcome="inconclusive" if first.doubt else "found",
            reason=first.doubt,
            last_good=first.before.name,
            first_bad=first.after.name,
            steps=tuple(self._described(step, items, whole) for step, items in steps),
            reproduce=self.prober.explaining(first.before, first.after),
        )
        if first.size / whole > _OUTWEIGHED and not self.every:
            note = "Other steps go the opposite way; --all finds them."
            result = structs.replace(result, notes=(*result.notes, note))
        if first.doubt:
            return result
        explanation = self.prober.explanation(first.before, first.after)
        return self._reverted(structs.replace(result, explanation=explanation), first)

    def _not_reproduced(self, result: Bisection, good: Point, bad: Point) -> Bisection:
        reason = f"no change in time beyond {self.prober.lock.margin:.0%}"
        advice = self.prober.explaining(good, bad, timed_bisect=True) if self.oracle.counts else ""
        notes = result.notes
        if self.oracle.counts:
            reason = f"no change in {self.prober.unit}; time not measured"
            found, by_model = self.prober.cell(good, bad).modelled, self.prober.is_modelled
            if found and not by_model and (found.events or found.verdict in ("slower", "faster")):
                what = f"Costly events do differ ({', '.join(found.events)})"
                what = what if found.events else "Misses do differ"
                notes += (f"{what}; --metric modelled bisects on those.",)
        return structs.replace(
            result,
            outcome="not-reproduced",
            reason=reason,
            last_good=None,
            first_bad=None,
            reproduce=advice,
            notes=notes,
        )

    def _minimal(self, step: Step[Point]) -> tuple[Step[Point], tuple[str, ...]]:
        """For a set of settings, restate the step as the fewest that bring it about."""
        subset = self.space.subset
        if not subset or not self.space.items:
            return step, ()
        first, last = (self.space.chain.index(point) for point in (step.before, step.after))
        if step.doubt:
            return step, tuple(self.space.items[first:last])
        kept, decision = smallest_set(self.oracle, subset, last - 1, step.size), None
        with suppress(BudgetSpent):
            decision = self.oracle.differ(subset([]), subset(kept)) if kept else None
        if not (kept and decision and moves(decision, step.size)):
            doubt = "it could not be told which of the earlier settings this one needs"
            unsure = Step(step.before, step.after, step.size, step.decision, doubt=doubt)
            return unsure, (self.space.items[last - 1],)
        minimal = Step(subset([]), subset(kept), decision.new - decision.base, decision)
        return minimal, tuple(self.space.items[n] for n in kept)

    def _described(self, step: Step[Point], items: tuple[str, ...], whole: float) -> FoundStep:
        commit, repo = self._culprit(step), self.space.repo
        return FoundStep(
            last_good=step.before.name,
            first_bad=step.after.name,
            figures=self._change(step.decision) if step.decision else None,
            share=step.size / whole,
            commit=commit,
            description=repo.describe(commit) if repo and commit else "",
            missing=bool(commit) and commit == self.space.commits[step.before],
            settings=items,
            between=tuple(point.name for point in step.between),
            doubt=step.doubt,
        )

    def _culprit(self, step: Step[Point]) -> str:
        """Return whichever of a found step's two commits is the other's child."""
        repo = self.space.repo
        if not repo or step.doubt:
            return ""
        before, after = (self.space.commits[point] for point in (step.before, step.after))
        return before if after in repo.parents(before) else after

    def _reverted(self, result: Bisection, step: Step[Point]) -> Bisection:
        found, bad = result.steps[0], self.space.chain[-1]
        if not found.commit or found.missing or step.after == bad:
            return result
        undone = Point(bad.kernel, (*bad.change, configs.reverting(found.commit)))
        try:
            decision = self.oracle.differ(bad, undone)
        except BudgetSpent:
            return structs.replace(result, revert_note="the budget is spent")
        if not decision:
            reason = self.prober.points.skipped.get(undone) or self.prober.points.skipped[bad]
            note = "it does not revert cleanly" if "does not apply" in reason else reason
            return structs.replace(result, revert_note=note)
        return structs.replace(result, revert=self._change(decision))

    def _tried(self) -> tuple[Tried, ...]:
        points = dict.fromkeys([*self.oracle.figures, *self.prober.points.skipped])
        return tuple(
            Tried(name=point.name, skipped=self.prober.points.skipped[point])
            if point in self.prober.points.skipped
            else Tried(
                name=point.name,
                value=round(self.oracle.level(point) - self.prober.work, 6),
                boots=boots,
            )
            for point in points
            if (boots := len(self.oracle.figures.get(point, ())))
            or point in self.prober.points.skipped
        )
