"""One call of `kerndrift nightly`: finish what was interrupted, measure, judge and announce."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct, structs

from kerndrift_analysis import history as histories
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.nights import NIGHTS_FOLDER, Night
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.history import regressions
from kerndrift_analysis.history.regressions import Effect, Ledger, Regression

from ..host import locks
from ..kernels import Options
from ..spec.plan import Plan
from . import following, ledger, messages, night, outbox
from .investigation import Budget, Case, kernel_of
from .outbox import Announcement
from .suspects import Suspect, Suspects, apparent

# A suspect that is neither confirmed nor cleared is looked at on so many nights.
_MOST_TRIES = 3


class Report(Struct, kw_only=True):
    format: int = FORMAT
    history: str
    busy: bool = False
    """Another nightly has the history, so this one did nothing."""
    nights: list[str] = []
    """Those that this call added or finished."""
    announcements: list[Announcement] = []
    failures: list[str] = []


@contextmanager
def _claimed(history: Path) -> Iterator[bool]:
    made = not history.exists()
    inner = outbox.FOLDER, f"{NIGHTS_FOLDER}/*"
    with locks.claimed(history, inner, "Set another history in [nightly].") as ours:
        try:
            yield ours
        finally:
            # A refused plan leaves nothing behind.
            if made and ours:
                with suppress(OSError):
                    history.rmdir()


class Routine:
    def __init__(self, plan: Plan, options: Options, date: str) -> None:
        following.check(plan)
        self._plan, self._options, self._date = plan, options, date
        self._channels = outbox.channels(plan.nightly)
        self._history = Path(os.path.expanduser(plan.nightly.history))  # noqa: PTH111
        self._budget = Budget(plan.nightly.bisect_boots, plan.nightly.bisect_minutes * 60)
        self._report = Report(history=str(self._history))

    def run(self) -> Report:
        history = self._history
        with _claimed(history) as ours:
            if not ours:
                return structs.replace(self._report, busy=True)
            try:
                self._work()
            except Exception as error:
                if isinstance(error, InputError) and not night.names(history):
                    raise
                # What gets here has defeated the outbox too, as a full disk does.
                line = night.described(error)
                id_, measured = ledger.id_of(self._date, line), bool(self._report.nights)
                alarm = messages.of_failures(history, id_, self._date, [line], measured=measured)
                outbox.shout(alarm, self._channels)
                self._report.failures.append(line)
                self._report.announcements.append(alarm)
        return self._report

    def _work(self) -> None:
        with locks.cache_in_use():
            for name in night.unfinished(self._history):
                self._add(night.finish(self._history, name, self._plan, self._options))
            # The last call may have been killed before it had judged its night.
            self._guarded("judging the nights", self._judge)
            self._guarded("beginning a night", self._begin)
        self._deliver()

    def _begin(self) -> None:
        if new := night.begin(self._history, self._date, self._plan, self._options):
            self._add(new)
            self._guarded("judging the nights", self._judge)

    def _add(self, new: Night) -> None:
        self._report.nights.append(new.name)
        self._report.failures += new.failures
        if not new.failures and not night.has_figures(new):
            self._report.failures.append("no benchmark gave a figure")

    def _guarded(self, what: str, work: Callable[[], None]) -> None:
        """A lab takes silence for good news, so whatever stops the work has to reach it."""
        try:
            work()
        except Exception as error:
            if isinstance(error, InputError) and not night.names(self._history):
                raise
            self._fail(f"{what} failed: {night.described(error)}")

    def _fail(self, line: str) -> None:
        if line not in self._report.failures:
            self._report.failures.append(line)
            self._announce_failures(self._date, [line], measured=True)

    def _announce_failures(self, name: str, failures: list[str], *, measured: bool) -> None:
        id_ = ledger.id_of(name.partition(".")[0], *sorted(night.kinds(failures)))
        announcement = messages.of_failures(self._history, id_, name, failures, measured=measured)
        outbox.queue(self._history, announcement)

    def _judge(self) -> None:
        if not (nights := histories.load(self._history)):
            return
        last = nights[-1]
        if not night.has_figures(last):
            self._announce_failures(last.name, list(last.failures), measured=False)
        else:
            # A branch that stays broken for a week is one piece of news.
            before = [one for one in nights[:-1] if night.has_figures(one)][-1:] + nights[-2:-1]
            old = night.kinds(line for one in before for line in one.failures)
            if new := [line for line in last.failures if night.kinds([line]) - old]:
                self._announce_failures(last.name, new, measured=True)

        known, settings = regressions.load(self._history), self._plan.nightly
        if _note_what_is_gone(known, last, settings.threshold / 100):
            regressions.save(self._history, known)
        accused = Suspects(nights, settings.threshold / 100, self._plan.margin / 100)
        by_name = {one.name: one for one in nights}
        # Steps come up again because a timed one that is cleared casts doubt on its neighbours.
        for find in (accused.steps, accused.steps, accused.within_nights, accused.creep):
            for suspects in self._grouped(find(known), known):
                self._try(suspects, known, by_name[suspects[0].night])

    def _grouped(self, suspects: Iterable[Suspect], known: Ledger) -> Iterable[list[Suspect]]:
        """Return those that need a look, by their pair of kernels, the oldest first."""
        groups: dict[tuple[str, str], dict[str, Suspect]] = {}
        for suspect in sorted(suspects, key=lambda suspect: suspect.night):
            looked_at = suspect.key in known.settled or self._date in known.tries.get(
                suspect.key, ()
            )
            if suspect.good.sha256 != suspect.bad.sha256 and not looked_at:
                ends = kernel_of(suspect.good.pinned), kernel_of(suspect.bad.pinned)
                groups.setdefault(ends, {})[suspect.key] = suspect
        return [list(group.values()) for group in groups.values()]

    def _try(self, suspects: list[Suspect], known: Ledger, seen: Night) -> None:
        first = suspects[0]
        between = f"from {first.good.pinned} to {first.bad.pinned}"
        benchmarks = ", ".join(dict.fromkeys(suspect.benchmark for suspect in suspects))
        self._options.say(f"Looking into {benchmarks} {between}.")
        # Another seed gives a later look boots of its own.
        seed = self._plan.seed + max(len(known.tries.get(s.key, ())) for s in suspects)
        target = seen.machine.get("target", self._plan.target)
        fragments = following.fragments_of(first.series, seen, self._plan)
        plan = structs.replace(self._plan, seed=seed, target=target, fragments=fragments)
        case = Case(
            *(self._history, plan, self._options, known, self._budget, suspects),
            counted=seen.counted,
            on_new=self._announce,
        )
        try:
            case.run()
        except Exception as error:
            case.outcomes.clear()
            reason = night.described(error)
            self._fail(f"{benchmarks} may be slower {between}, which was not confirmed: {reason}")
        for suspect in suspects:
            tries = [*known.tries.pop(suspect.key, ()), self._date]
            if suspect.key in case.outcomes or len(tries) >= _MOST_TRIES:
                known.settled[suspect.key] = case.outcomes.get(suspect.key, "undecided")
            else:
                known.tries[suspect.key] = tries
        regressions.save(self._history, known)

    def _announce(self, regression: Regression) -> None:
        # Queued before the ledger is saved: after a kill between the two it is found again, under
        # the same id.
        outbox.queue(self._history, messages.of_regression(self._history, regression))

    def _deliver(self) -> None:
        for announcement in outbox.waiting(self._history):
            regression = announcement.regression
            if regression and ledger.is_accepted(self._history, regression):
                self._options.say(f"Regression {regression.id} is accepted, and not announced.")
                list(outbox.deliver(self._history, announcement, {}))
                continue
            problems = outbox.deliver(self._history, announcement, self._channels)
            self._report.failures += [f"{line}. The next run tries again." for line in problems]
            self._report.announcements.append(announcement)


def _note_what_is_gone(known: Ledger, last: Night, threshold: float) -> bool:
    """With no patch-id to go by, a branch's regression counts as the same until it goes away."""
    branches = {series.name: series for series in last.series}

    def lasts(effect: Effect) -> bool:
        own = branches.get(effect.series)
        change = (
            apparent(own.base, own.head, effect.benchmark, effect.aside)
            if own and own.base
            else None
        )
        return change is None or change >= threshold / 2

    gone = [
        regression
        for regression in known.regressions
        if regression.kind == "branch"
        and not (regression.patch_id or regression.gone)
        and not any(map(lasts, regression.effects))
    ]
    for regression in gone:
        regression.gone = True
    return bool(gone)
