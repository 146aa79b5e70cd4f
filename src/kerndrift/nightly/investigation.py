"""One pair of kernels under suspicion: confirm it, bisect it, and share out what it costs."""

import math
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from kerndrift_analysis.base.errors import InputError, WorkError
from kerndrift_analysis.compare.verdicts import Cell, compare_run, of_aside, without_sharing
from kerndrift_analysis.formats.records import Kernel
from kerndrift_analysis.history.regressions import Effect, Ledger, Regression
from kerndrift_analysis.search.bisection import Bisection, FoundStep

from ..kernels import Options
from ..kernels.build.repo import Repo, open_repo
from ..kernels.sources import git
from ..run import resolve, runfolder
from ..search import session
from ..search.prober import COST
from ..spec import configs
from ..spec.plan import Plan
from ..workloads import payload
from . import following, ledger, night
from .ledger import id_of
from .suspects import NOT_REPRODUCED, Suspect, apparent

FOLDER = "cases"
_ROUNDING = 1e-9


@dataclass
class Budget:
    """For all the bisections of one night. Its clock runs only while they do."""

    boots: int
    seconds: float

    def is_spent(self) -> bool:
        return self.boots <= 0 or self.seconds <= 0


@dataclass
class _Open:
    """A confirmed slowdown that is not yet put down to a cause."""

    suspect: Suspect
    cell: Cell
    shares: dict[str, float]
    """The changes that known regressions account for, by their patch-ids or ids."""
    searched_all: bool = False


def kernel_of(variant: str) -> str:
    return configs.split_variant(variant)[0]


def _with_configs(kernel: str, suspect: Suspect) -> str:
    return kernel + suspect.bad.pinned.removeprefix(kernel_of(suspect.bad.pinned))


def _effect(suspect: Suspect, cell: Cell) -> Effect:
    assert cell.unit and cell.change is not None
    assert cell.base_value is not None and cell.new_value is not None
    return Effect(
        series=suspect.series,
        benchmark=suspect.benchmark,
        unit=cell.unit,
        base_value=cell.base_value,
        new_value=cell.new_value,
        change=cell.change,
        night=suspect.night,
    )


def _cost(regression: Regression, series: str, benchmark: str, aside: str) -> float | None:
    wanted = series, benchmark, aside
    own = (e.change for e in regression.effects if (e.series, e.benchmark, e.aside) == wanted)
    return max(own, default=None)


def _least(cell: Cell) -> float:
    return cell.interval[0] if cell.interval else cell.change or 0


@dataclass
class Case:
    history: Path
    plan: Plan
    options: Options
    ledger: Ledger
    budget: Budget
    suspects: list[Suspect]
    """They share their two kernels, whatever their series and benchmark."""
    counted: bool
    on_new: Callable[[Regression], None]
    outcomes: dict[str, str] = field(default_factory=dict)
    """By suspect. One that is left out needs another look."""

    @property
    def _threshold(self) -> float:
        return self.plan.nightly.threshold / 100

    @property
    def _ends(self) -> tuple[str, str]:
        return kernel_of(self.suspects[0].good.pinned), kernel_of(self.suspects[0].bad.pinned)

    def _exceeds(self, change: float, shares: dict[str, float]) -> bool:
        """Whether what is left of a change, beyond the known shares, is worth a word."""
        left = (1 + change) / math.prod(1 + share for share in shares.values()) - 1
        noise = 0 if self.counted else self.plan.margin / 100
        return left > max(self._threshold, noise, _ROUNDING)

    def run(self) -> None:
        standing = list(self._standing())
        shares = {suspect.key: self._shares(standing, suspect) for suspect in self.suspects}
        for suspect in self.suspects:
            change = apparent(suspect.good, suspect.bad, suspect.benchmark, suspect.aside) or 0
            if shares[suspect.key] and not self._exceeds(change, shares[suspect.key]):
                self.outcomes[suspect.key] = "known"
        opened = []
        unknown = [suspect for suspect in self.suspects if suspect.key not in self.outcomes]
        for suspect, cell in self._side_by_side(*self._ends, unknown):
            own = shares[suspect.key]
            if cell.status == "failed":
                raise WorkError(cell.reason)
            if cell.verdict == "inconclusive":
                continue
            if cell.verdict != "slower":
                self.outcomes[suspect.key] = NOT_REPRODUCED
            elif own and not self._exceeds(_least(cell), own):
                self.outcomes[suspect.key] = "known"
            elif (cell.change or 0) < self._threshold:
                self.outcomes[suspect.key] = "below-threshold"
            else:
                self.outcomes[suspect.key] = "confirmed"
                opened.append(_Open(suspect, cell, own))
        self._explain(opened)

    def _standing(self) -> Iterator[Regression]:
        """Yield the known regressions that lie between the two ends, to spare a search."""
        if self.suspects[0].kind == "branch":
            yield from (
                known
                for known in self.ledger.regressions
                if known.kind == "branch" and not known.patch_id and not known.gone
            )
        culprits = [known for known in self.ledger.regressions if known.patch_id]
        if not culprits or not all(end.startswith("git:") for end in self._ends):
            return
        (path, good), (_, bad) = map(git.split, self._ends)
        repo = open_repo(path)
        gained, lost = repo.subjects(f"{good}..{bad}"), repo.subjects(f"{bad}..{good}")
        others = {*lost.values()}, {*gained.values()}
        for known in culprits:
            if known.subject in others[0] or f'Revert "{known.subject}"' in others[1]:
                continue
            # Thousands of patch-ids would take minutes. A reworded culprit is bisected once more.
            namesakes = (commit for commit, subject in gained.items() if subject == known.subject)
            if any(ledger.patch_id(repo, commit) == known.patch_id for commit in namesakes):
                yield known

    @staticmethod
    def _shares(standing: list[Regression], suspect: Suspect) -> dict[str, float]:
        shares: dict[str, float] = {}
        for known in standing:
            if (cost := _cost(known, suspect.series, suspect.benchmark, suspect.aside)) is not None:
                cause = known.patch_id or known.id
                shares[cause] = max(cost, shares.get(cause, 0))
        return shares

    def _plan(self, good: str, bad: str, benchmarks: Iterable[str]) -> Plan:
        return structs.replace(
            self.plan,
            kernels=(),
            configs=(),
            append=(),
            variants=(good, bad),
            benchmarks=tuple(sorted(benchmarks)),
            workers=(),
            baseline="first",
            boots=None,
        )

    def _folder(self, what: str, plan: Plan) -> Path:
        name = id_of(repr(plan.table()), payload.binary_sha256())
        return self.history / FOLDER / f"{what}-{name}"

    def _side_by_side(
        self, good: str, bad: str, suspects: list[Suspect]
    ) -> Iterator[tuple[Suspect, Cell]]:
        """Measure two kernels in one run for each set of configs."""
        for ends in dict.fromkeys(
            (_with_configs(good, s), _with_configs(bad, s)) for s in suspects
        ):
            own = [suspect for suspect in suspects if _with_configs(bad, suspect) == ends[1]]
            plan = self._plan(*ends, {suspect.benchmark for suspect in own})
            lock = resolve.lock_plan(plan, self.options)
            plan = night.with_exact_counts(plan, lock)
            lock = structs.replace(lock, plan=plan.table())
            run = runfolder.run_plan(plan, self._folder("pair", plan), self.options, lock)
            cells = {cell.label: cell for cell in compare_run(run).comparisons}
            for suspect in own:
                cell = cells[suspect.benchmark]
                yield (
                    suspect,
                    of_aside(cell, suspect.aside) if suspect.aside else without_sharing(cell),
                )

    def _explain(self, opened: list[_Open]) -> None:
        """Bisect the worst slowdown, take out of all what its culprit does to them, and repeat."""
        report, note, seen = "", "", set[str]()
        ends, creep = self._ends, self.suspects[0].kind == "creep"
        while waiting := [one for one in opened if not one.searched_all]:
            worst = max(waiting, key=_size)
            if self.budget.is_spent():
                report, note = "", "It was not bisected: the night's budget is spent."
                break
            # The largest step may be the known one.
            worst.searched_all = every = bool(worst.shares)
            try:
                result, kernels, report = self._bisect(worst.suspect, every)
            except (InputError, WorkError) as error:
                report, note = "", f"It could not be bisected: {night.described(error)}"
                break
            if result.outcome == "not-reproduced":
                self.outcomes[worst.suspect.key] = NOT_REPRODUCED
                opened.remove(worst)
                continue
            before = len(worst.shares)
            for step in result.steps:
                pair = kernels.get(step.last_good), kernels.get(step.first_bad)
                figures = None if step.doubt or creep else step.figures
                large = (
                    figures and figures.verdict == "slower" and figures.change >= self._threshold
                )
                if large and pair[0] and pair[1] and step.first_bad not in seen:
                    seen.add(step.first_bad)
                    self._blame(step, pair[0], pair[1], opened, report)
            opened[:] = [
                o for o in opened if not o.shares or self._exceeds(_least(o.cell), o.shares)
            ]
            if len(worst.shares) == before and worst in opened:
                # Bisecting the others would run into the same obstacle.
                break
        if opened:
            if any(one.shares for one in opened):
                note = f"These figures leave out what known regressions cost. {note}".strip()
            self._record(
                Regression(
                    id=id_of(self.suspects[0].good.sha256, self.suspects[0].bad.sha256),
                    kind=self.suspects[0].kind,
                    night=self.suspects[0].night,
                    last_good=ends[0],
                    first_bad=ends[1],
                    effects=[_unexplained(one) for one in opened],
                    report=report,
                    note=note,
                    to_bisect="" if creep else _command(max(opened, key=_size).suspect),
                )
            )

    def _bisect(self, suspect: Suspect, every: bool) -> tuple[Bisection, dict[str, Kernel], str]:
        plan = self._plan(suspect.good.pinned, suspect.bad.pinned, [suspect.benchmark])
        what = "bisect" + "-all" * every + f"-{suspect.aside}" * bool(suspect.aside)
        folder, started = self._folder(what, plan), time.monotonic()
        try:
            metric = suspect.aside or COST
            with session.opened(plan, folder, self.options, None, metric=metric) as (
                prober,
                good,
                bad,
            ):
                deadline = started + self.budget.seconds
                result = session.bisect(
                    prober, good, bad, self.budget.boots, every, deadline=deadline
                )
        finally:
            self.budget.seconds -= time.monotonic() - started
        self.budget.boots -= result.boots
        kernels = {point.name: v.kernel for point, v in prober.points.resolved.items() if v.kernel}
        return result, kernels, str(folder.relative_to(self.history))

    def _blame(
        self, step: FoundStep, before: Kernel, after: Kernel, opened: list[_Open], report: str
    ) -> None:
        """Record a step with all that it slows."""
        repo: Repo | None = open_repo(after.build.repository) if after.build else None
        commit = step.commit if repo and not step.missing else ""
        patch = ledger.patch_id(repo, commit) if repo and commit else ""
        regression = Regression(
            id=id_of(patch) if patch else id_of(before.sha256, after.sha256),
            kind=self.suspects[0].kind,
            night=self.suspects[0].night,
            last_good=before.pinned,
            first_bad=after.pinned,
            found=True,
            commit=commit,
            patch_id=patch,
            subject=ledger.subject(repo, commit) if repo and commit else "",
            report=report,
        )
        by_key = {one.suspect.key: one for one in opened}
        measured = [(one.suspect, one.cell) for one in opened]
        first = self.suspects[0]
        if (before.sha256, after.sha256) != (first.good.sha256, first.bad.sha256):
            ends = following.name_to_keep(before), following.name_to_keep(after)
            measured = list(self._side_by_side(*ends, [one.suspect for one in opened]))
        twins = [r for r in self.ledger.regressions if patch and r.patch_id == patch]
        for suspect, cell in measured:
            if cell.verdict != "slower" or (cell.change or 0) < self._threshold:
                continue
            regression.effects.append(_effect(suspect, cell))
            by_key[suspect.key].shares[patch or regression.id] = cell.change or 0
            known = self._shares(twins, suspect)
            if known and _least(cell) > known[patch] + self.plan.margin / 100 * (1 + known[patch]):
                regression.id = id_of(patch, after.sha256)
                regression.note = f"This patch is known as {twins[0].id}, but now costs more."
        if regression.effects:
            self._record(regression)

    def _record(self, regression: Regression) -> None:
        known = next((r for r in self.ledger.regressions if r.id == regression.id), None)
        if not known:
            self.ledger.regressions.append(regression)
            self.on_new(regression)
            return
        self.options.say(f"That is the known regression {known.id}.")
        known.subject, known.gone = regression.subject or known.subject, False
        known.effects += [
            effect
            for effect in regression.effects
            if effect.change > (_cost(known, effect.series, effect.benchmark, effect.aside) or 0)
        ]


def _size(one: _Open) -> float:
    return one.cell.change or 0


def _command(suspect: Suspect) -> str:
    ends = "--good", suspect.good.pinned, "--bad", suspect.bad.pinned
    flags = ["--metric", suspect.aside] * bool(suspect.aside) + ["--all", "--plan", "PLAN"]
    return shlex.join(["kerndrift", "bisect", suspect.benchmark, *ends, *flags])


def _unexplained(one: _Open) -> Effect:
    effect = _effect(one.suspect, one.cell)
    known = math.prod(1 + share for share in one.shares.values())
    # A throughput falls as its cost grows.
    base = effect.base_value * (known if effect.new_value > effect.base_value else 1 / known)
    return structs.replace(effect, base_value=base, change=(1 + effect.change) / known - 1)
