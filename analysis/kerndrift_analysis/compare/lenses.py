"""A run or a comparison in one chosen metric."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import structs

from ..base.errors import InputError, suggest
from ..formats.metrics import (
    DECLARED,
    HEADLINE,
    MODELLED,
    MODELLED_CYCLES,
    MODELLED_NS,
    PRIMARY,
    PRINTED,
    PRINTED_COST,
    SIMULATED,
    SPINNING,
)
from ..formats.models import Model
from ..formats.records import Metric, Result
from ..formats.runs import Run
from . import asides
from .asides import Aside
from .model import can_model, is_simulated, nanoseconds
from .sides import Pair, Side
from .verdicts import Cell, Comparison, compare, without_sharing

_STATISTICS = ("median", "mean", "p99")


def _results(runs: Iterable[Run]) -> list[Result]:
    return [r for run in runs for boot in run.boots for r in boot.benchmarks if r.status == "ok"]


def in_modelled_time(cell: Cell) -> Cell:
    """Return a cell of instructions as one of modelled time, if it has any."""
    if not (found := cell.modelled) or cell.instructions:
        return cell
    own = without_sharing(cell)
    instructions = Aside(
        base_value=own.base_value or 0,
        new_value=own.new_value or 0,
        change=own.change or 0,
        verdict=found.overrules or own.verdict,
        interval=own.interval,
    )
    return structs.replace(
        own,
        metric=MODELLED,
        unit=MODELLED_NS,
        base_value=found.base_ns,
        new_value=found.new_ns,
        change=found.change,
        interval=found.interval,
        verdict=found.verdict,
        reason=found.reason,
        more_boots=found.more_boots,
        modelled=structs.replace(found, decides=False, overrules=None),
        instructions=instructions,
        typical=None,
    )


@dataclass(frozen=True)
class Lens:
    """One way to read a figure from a result."""

    name: str
    model: Model

    def is_modelled(self, result: Result) -> bool:
        return self.name == MODELLED or (self.name == HEADLINE and is_simulated(result))

    def read(self, result: Result) -> Metric | None:
        if result.status != "ok":
            return None
        if self.is_modelled(result):
            return (
                Metric.of(MODELLED, nanoseconds(self.model, result)) if can_model(result) else None
            )
        if self.name in (PRIMARY, HEADLINE):
            return result.metrics[result.primary]
        if self.name in _STATISTICS:
            time = result.metrics.get("time")
            if not time or (value := getattr(time, self.name)) is None:
                return None
            return Metric(unit=time.unit, better=time.better, value=value, converged=True)
        return result.metrics.get(self.name)

    def _result(self, result: Result, alone: bool) -> Result:
        if result.status != "ok" or self.name == result.primary:
            return result
        if metric := self.read(result):
            # These are judged beside the instructions.
            is_kept = not alone or self.name in (*asides.NAMES, *SIMULATED)
            metrics = (result.metrics if is_kept else {}) | {self.name: metric}
            return structs.replace(result, primary=self.name, metrics=metrics)
        reason = f"it has no {self.name}"
        return Result.lacking(result.label, "skipped", reason)

    def run(self, run: Run, alone: bool = True) -> Run:
        """Return the run with this as its primary metric, and if `alone` as its only one."""
        if self.name == PRIMARY:
            return run
        boots = (
            structs.replace(boot, benchmarks=tuple(self._result(r, alone) for r in boot.benchmarks))
            for boot in run.boots
        )
        return Run(run.lock, tuple(boots), run.folder)

    @property
    def judges_whole_runs(self) -> bool:
        """If not, `compare` must be given sides of runs that have come through `run`."""
        return self.name in (PRIMARY, HEADLINE, MODELLED)

    def seen(self, comparison: Comparison, pairs: Sequence[Pair]) -> Comparison:
        """Finish a comparison of such sides."""
        if self.name not in (HEADLINE, MODELLED):
            return comparison
        cells, rows = comparison.comparisons, len(comparison.comparisons) // max(1, len(pairs))

        def shown(cell: Cell, pair: Pair) -> Cell:
            if self.name == MODELLED and cell.verdict != "missing" and not cell.modelled:
                reason = "it was not counted with the plugin, so it has no modelled time"
                return structs.replace(cell.bare(), status="not-applicable", reason=reason)
            good = (result for side in pair for result in side.measured[cell.label].good)
            return in_modelled_time(cell) if all(map(self.is_modelled, good)) else cell

        every = (shown(cell, pairs[place // rows]) for place, cell in enumerate(cells))
        return structs.replace(comparison, comparisons=tuple(every))

    def compare(
        self,
        pairs: list[Pair],
        runs: list[Run],
        *,
        margin: float | None = None,
        force: bool = False,
        only: str | None = None,
    ) -> Comparison:
        if not self.judges_whole_runs:
            through = {
                id(run): self.run(run) for run in (*runs, *(s.run for p in pairs for s in p))
            }
            seen = [
                [Side.of(through[id(side.run)], side.variant) for side in pair] for pair in pairs
            ]
            pairs, runs = [(base, new) for base, new in seen], [through[id(run)] for run in runs]
        found = compare(pairs, runs, self.model, margin=margin, force=force, only=only)
        return self.seen(found, pairs)


def _offered(runs: Iterable[Run], model: Model, names: Iterable[str]) -> list[str]:
    results = _results(runs)
    return [name for name in names if any(map(Lens(name, model).read, results))]


def lenses(runs: Sequence[Run], model: Model) -> list[Lens]:
    """Return those that a page offers, the headline first. Misses are left to `explain`."""
    results = _results(runs)
    simulated = any(map(is_simulated, results))
    others = dict.fromkeys(
        name
        for r in results
        for name, metric in r.metrics.items()
        if name not in (r.primary, SPINNING, PRINTED_COST, *SIMULATED) and metric.value
    )
    first = [HEADLINE, PRIMARY] if simulated else [PRIMARY]
    names = [*[MODELLED] * (not simulated), *_STATISTICS, *others]
    return [Lens(name, model) for name in first + _offered(runs, model, dict.fromkeys(names))]


def require_known(asked: str | None) -> None:
    """Refuse a misspelt metric before anything is booted."""
    names = [name for name in (*sorted(DECLARED), *_STATISTICS) if name != MODELLED_CYCLES]
    is_printed = asked and asked.lower().startswith(PRINTED)
    if asked and asked.lower() not in (*names, PRIMARY, MODELLED_CYCLES) and not is_printed:
        hint = suggest(asked, names, f"The metrics are {', '.join(names)}.")
        raise InputError(f"no metric is named '{asked}'. {hint}")


def named(asked: str | None, runs: Sequence[Run], model: Model, default: str = PRIMARY) -> Lens:
    """Return the lens that --metric asks for."""
    if not asked:
        return Lens(default, model)
    results = _results(runs)
    name = MODELLED if asked.lower() == MODELLED_CYCLES else asked.lower()
    if name == PRIMARY or {result.primary for result in results} <= {name} <= DECLARED.keys():
        return Lens(PRIMARY, model)
    stored = dict.fromkeys(name for result in results for name in result.metrics)
    names = _offered(runs, model, [MODELLED, *stored, *_STATISTICS])
    if name not in names:
        hint = suggest(name, names, f"They have {', '.join(names) or 'none'}.")
        raise InputError(f"these results have no metric '{asked}'. {hint}")
    return Lens(name, model)
