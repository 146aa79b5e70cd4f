"""Comparison: a verdict for each benchmark on each pair of variants."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median_low

from msgspec import Struct, structs

from ..base.text import figure
from ..formats.labels import label_of
from ..formats.metrics import DECLARED, PRINTED_COST, is_exact
from ..formats.models import Model
from ..formats.records import FAILURES, FORMAT, Metric, Result
from ..formats.runs import Run
from ..stats import tails
from ..stats.decide import LUMPY_DIFFERENCE, Rule, Verdict, decide
from ..stats.tails import Shift
from . import asides, conditions, drift, floors, methods, modelled, patches, sides
from .asides import Aside
from .cell_text import direction
from .measured import clock_doubt
from .model import can_model
from .modelled import Modelled
from .sides import Pair, Side

# In instructions. No transfer or IPI is cheaper, and with many CPUs one costs far more.
_LEAST_COST_OF_SHARING = 50
_DECIDED = {"slower", "faster"}


class Typical(Struct, frozen=True, kw_only=True):
    """The count of an operation in which nothing rare happens."""

    base_value: float
    new_value: float
    change: float


class Cell(Struct, frozen=True, kw_only=True):
    benchmark: str
    size: int = 0
    swept: bool = False
    """Its size is one of several, and so is part of its label."""
    workers: int = 0
    """Zero for a benchmark that has none."""
    base: str
    new: str
    metric: str | None = None
    unit: str | None = None
    base_value: float | None = None
    new_value: float | None = None
    change: float | None = None
    """0.05 is 5% worse."""
    interval: tuple[float, float] | None = None
    verdict: Verdict = "missing"
    reason: str = ""
    status: str = "ok"
    """For `missing`: skipped, failed, or not-applicable."""
    boots: tuple[int, int] = (0, 0)
    more_boots: int = 0
    modelled: Modelled | None = None
    """Wherever both sides were counted with the plugin."""
    instructions: Aside | None = None
    """Only where `metric` is modelled time: what the cell would otherwise say."""
    machine_change: float | None = None
    """For times taken apart: how much slower the machine was. `change` has that taken out."""
    typical: Typical | None = None
    waited: Aside | None = None
    transfers: Aside | None = None
    ipis: Aside | None = None
    """Each with a verdict of its own, wherever both sides counted it."""
    before_sharing: Verdict | None = None
    """If transfers or IPIs have changed `verdict`: what it would be without them."""
    tails: tuple[Shift, ...] = ()
    """For a time: a change in the median, mean or p99 that the verdict does not show."""
    exercised: tuple[str, ...] | None = None
    """Between two builds of one source: the changed functions that the benchmark ran."""

    @property
    def label(self) -> str:
        return label_of(self.benchmark, self.workers, self.size * self.swept)

    def asides(self, names: Sequence[str] = asides.NAMES) -> dict[str, Aside]:
        return {name: aside for name in names if (aside := getattr(self, name))}

    def verdicts(self) -> set[Verdict]:
        return {self.verdict, *(aside.verdict for aside in self.asides().values())}

    def bare(self) -> "Cell":
        """Return it without figures."""
        kept = ("benchmark", "size", "swept", "workers", "base", "new", "boots")
        return Cell(**{name: getattr(self, name) for name in kept})


class Comparison(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    comparisons: tuple[Cell, ...]
    notes: tuple[str, ...]
    failures: tuple[str, ...]
    refusals: tuple[str, ...]
    """Pairs that were left uncompared because more than the kernel differs."""


def compare_run(run: Run, model: Model | None = None) -> Comparison:
    return compare(sides.pairs_within(run, run.lock.baseline), [run], model)


def compare(
    pairs: list[Pair],
    runs: list[Run],
    model: Model | None = None,
    *,
    margin: float | None = None,
    force: bool = False,
    only: str | None = None,
) -> Comparison:
    """Judge every benchmark of `runs`, or `only` one, on each pair."""
    tasks = {task.label: task for run in runs for task in run.lock.benchmarks}
    benchmarks = [only] if only else list(tasks)
    margin = margin or runs[0].lock.margin
    cells: list[Cell] = []
    notes: list[str] = []
    refusals = []
    for base, new in pairs:
        title = f"{new.name} against {base.name}"
        rule = Rule(margin, len(pairs) * len(benchmarks))
        status, reason = _hindrance(base, new)
        if not reason and (obstacle := conditions.obstacle(base, new)):
            if force:
                notes.append(f"{title}: {obstacle}")
            else:
                status, reason = "not-applicable", obstacle
                refusals.append(f"{title}: {obstacle}")
                notes += [f"{title}: {note}" for note in conditions.differences(base, new)]
        if not reason:
            notes += [f"{new.name}: {note}" for note in new.proof().notes]
            notes += [f"{title}: {note}" for note in conditions.caveats(base, new)]
        unseen = "" if reason else sides.unseen(base, new)
        notes += [f"{title}: {unseen}"] * bool(unseen)
        unseen = unseen or ("" if reason else sides.idle(base, new))
        exercised = {} if reason else patches.exercised(base, new)
        notes += [] if reason else [f"{title}: {note}" for note in patches.notes(base, new)]
        took_turns = not base.counted and sides.interleaved(base, new)
        paired = replace(rule, paired=True) if took_turns else None
        for benchmark in benchmarks:
            task = tasks[benchmark]
            size = next((r.size for r in new.results(benchmark)), task.size)
            cell = Cell(
                benchmark=task.name,
                size=size,
                swept=task.swept,
                workers=task.workers,
                base=base.name,
                new=new.name,
            )
            if reason:
                cells.append(structs.replace(cell, status=status, reason=reason))
                continue
            cell = structs.replace(cell, exercised=exercised.get(benchmark))
            cell = _judged(cell, base, new, rule, paired, force)
            cell = _with_modelled(cell, base, new, rule, model) if model else cell
            cell = _with_sharing(cell) if cell.transfers else cell
            others = {cell.modelled.verdict} if cell.modelled else set()
            is_blank = unseen and cell.verdicts() | others == {"unchanged"}
            cells.append(_unseen(cell, unseen) if is_blank else cell)
            if not (base.imported or new.imported):
                notes += methods.notes(benchmark, base.measured[benchmark], new.measured[benchmark])
    return Comparison(
        comparisons=tuple(cells),
        notes=tuple(dict.fromkeys(notes)),
        failures=tuple(dict.fromkeys(line for run in runs for line in failures(run))),
        refusals=tuple(refusals),
    )


def failures(run: Run) -> Iterator[str]:
    """Yield a line for each piece of work that failed."""
    with_program = {task.label for task in run.lock.benchmarks if task.program}
    for variant in run.lock.variants:
        side = Side.of(run, variant)
        if failure := side.proof().failure or (variant.kernel and variant.kernel.failure):
            yield f"{side.name}: {failure}"
        logged = set()
        for boot in side.boots:
            if boot.status in FAILURES and boot.reason not in logged:
                logged.add(boot.reason)
                log = run.artifact(boot, "console")
                yield f"{side.name}: {boot.reason}" + (f". Its output is in {log}" if log else "")
            for result in boot.benchmarks:
                if result.status in FAILURES:
                    line = f"{side.name}: {result.label} {result.status}: {result.reason}"
                    log = run.artifact(boot, "console") if result.external else None
                    if result.label in with_program:
                        log = run.artifact(boot, "output") or log
                    if line not in logged:
                        logged.add(line)
                        yield line + (f". Its output is in {log}" if log else "")


def _hindrance(base: Side, new: Side) -> tuple[str, str]:
    """Return the status and reason that every cell of this pair shares, if any."""
    for side in (base, new):
        # One that needed a reboot has boots once its user has made that reboot.
        if side.variant.unavailable and not side.boots:
            unbuilt = side.variant.kernel and side.variant.kernel.failure
            return "failed" if unbuilt else "not-applicable", side.variant.unavailable
        if failure := side.proof().failure:
            return "failed", failure
        if reason := side.proof().inapplicable:
            return "not-applicable", reason
    default = new.default()
    is_own_kernel = default and base.run is new.run and default.name == base.name
    if not is_own_kernel:
        return "not-applicable", ""
    own, other = new.variant, base.variant
    same_image = own.kernel and other.kernel and own.kernel.sha256 == other.kernel.sha256
    only_builds = all(
        c.needs_build() and not (c.cmdline or c.acts_at_run_time()) for c in new.added()
    )
    if same_image and only_builds:
        already = "; ".join(filter(None, (config.already for config in new.added())))
        return "not-applicable", already or "it builds the very same image as the default"
    return "not-applicable", new.proof().no_effect


def _unseen(cell: Cell, reason: str) -> Cell:
    """Replace a verdict of `unchanged` where the target misses the change, or there was none."""
    reason = f"no change in {cell.unit}, but {reason}"
    return structs.replace(cell.bare(), status="not-applicable", reason=reason)


def absence(side: Side, results: list[Result]) -> tuple[str, str] | None:
    """Return the status and reason if a side has no figure to trust."""
    # One failure spoils the rest: the boots that survived may be the lucky ones.
    bad = [result for result in results if result.status in FAILURES]
    if bad or (results and all(result.status == "skipped" for result in results)):
        first = (bad or results)[0]
        return "failed" if bad else "skipped", f"{first.status} on {side.name}: {first.reason}"
    if results:
        return None
    for boot in side.boots:
        if boot.status in FAILURES:
            return "failed", f"{side.name}: {boot.reason}"
    return "not-applicable", f"not measured on {side.name}"


def _judged(
    cell: Cell, base: Side, new: Side, rule: Rule, paired: Rule | None, force: bool
) -> Cell:
    before, after = base.measured[cell.label], new.measured[cell.label]
    old, fresh = before.good, after.good
    if before.failed or after.failed or not (old and fresh):
        lacks = filter(None, [absence(base, before.results), absence(new, after.results)])
        status, reason = min(lacks, key=lambda lack: lack[0] != "failed")
        return structs.replace(cell, status=status, reason=reason)
    # A baseline takes further turns for other variants' sake, in other moods of the machine.
    if paired and (turns := sorted(before.by_turn.keys() & after.by_turn.keys())):
        old, fresh = [before.by_turn[n] for n in turns], [after.by_turn[n] for n in turns]
        rule = paired
    if len(sizes := list({result.size: None for result in old + fresh})) > 1:
        reason = f"measured at different sizes, {sizes[0]} and {sizes[1]}"
        return structs.replace(cell, status="not-applicable", reason=reason)
    if not (force or base.imported or new.imported) and (reason := methods.obstacle(before, after)):
        return structs.replace(cell, status="not-applicable", reason=reason)

    liked = old[0].primary, fresh[0].primary, *before.metrics
    shared = [name for name in liked if name in before.metrics and name in after.metrics]
    if not shared and not force:
        return structs.replace(cell, status="not-applicable", reason="no metric in common")
    metrics = [[r.metrics[shared[0] if shared else r.primary] for r in s] for s in (old, fresh)]
    beside = {name: asides.judge(name, before, after, rule) for name in asides.NAMES}
    if shared and beside.get(shared[0]):
        return of_aside(structs.replace(cell, boots=(len(old), len(fresh)), **beside), shared[0])
    if shared and shared[0] in asides.MAY_BE_ZERO:
        own = structs.asdict(asides.judge_alone(shared[0], before, after, rule))
        cell = structs.replace(cell, boots=(len(old), len(fresh)), metric=shared[0])
        return structs.replace(cell, unit=DECLARED[shared[0]].unit, **own)
    mixed = methods.are_mixed(before, after)
    values = [[(mixed and metric.typical) or metric.value for metric in side] for side in metrics]
    if min(values[0] + values[1]) <= 0:
        return structs.replace(cell, status="not-applicable", reason="too short for this clock")

    first = metrics[0][0]
    flipped = first.better == "higher"
    counts = bool(shared) and is_exact(shared[0])
    doubt = 0 if counts else clock_doubt(before, after)
    step = max(before.step, after.step) + doubt
    if counts:
        rule = replace(
            rule, floor=methods.MIXED if mixed else floors.widest(before.floor, after.floor)
        )
    machine, is_apart = None, bool(shared) and not counts and not paired
    if is_apart:
        decision, machine = drift.decide_apart(old, fresh, shared[0], rule, step)
        rule = drift.unseen(rule)
    else:
        decision = decide(values[flipped], values[not flipped], rule, counts=counts, step=step)
    if doubt and decision.verdict == "inconclusive":
        reason = f"the clocks differ, which alone may explain {figure(doubt)} {first.unit}"
        decision = replace(decision, reason=f"{reason}; {decision.reason}")
    if base.imported or new.imported:
        reason = "an imported figure shows no noise; for a verdict, measure with kerndrift run"
        decision = replace(
            decision, verdict="inconclusive", interval=None, reason=reason, more_boots=0
        )
    shifts, more = (
        tails.missed(metrics[0], metrics[1], decision, rule, step) if not counts else ((), 0)
    )
    unsettled = sum(not metric.converged for side in metrics for metric in side)
    reasons = [
        methods.BY_TYPICAL * (counts and mixed),
        decision.reason,
        f"K-best did not converge in {unsettled} boots" * bool(unsettled),
    ]
    figures = (decision.base, decision.new)
    return structs.replace(
        cell,
        metric=shared[0] if shared else f"{old[0].primary} against {fresh[0].primary}",
        unit=first.unit if shared else f"{first.unit} against {metrics[1][0].unit}",
        base_value=figures[flipped],
        new_value=figures[not flipped],
        change=decision.change,
        interval=decision.interval,
        verdict=decision.verdict,
        reason="; ".join(filter(None, reasons)),
        boots=(len(old), len(fresh)),
        more_boots=max(
            [decision.more_boots or more, *(a.more_boots for a in beside.values() if a)]
        ),
        typical=None if mixed else _typical(*metrics),
        machine_change=machine,
        tails=shifts,
        **beside,
    )


def of_aside(cell: Cell, metric: str) -> Cell:
    """Return the cell as if this were all that had been measured."""
    if not (aside := cell.asides().get(metric)):
        return structs.replace(cell.bare(), status=cell.status, reason=cell.reason)
    own = structs.asdict(aside)
    return structs.replace(cell.bare(), metric=metric, unit=DECLARED[metric].unit, **own)


def without_sharing(cell: Cell) -> Cell:
    """Return the cell with the verdict of its own metric."""
    if not cell.before_sharing:
        return cell
    return structs.replace(cell, verdict=cell.before_sharing, before_sharing=None, reason="")


def _with_sharing(cell: Cell) -> Cell:
    """Let transfers and IPIs decide, unless the work has moved far the other way."""
    both = cell.asides(asides.SHARING)
    moved = {n: one for n, one in both.items() if one.verdict in _DECIDED}
    ways = {one.verdict for one in moved.values()}
    ignored = LUMPY_DIFFERENCE if cell.verdict == "unchanged" else 0
    rises = [a for a in both.values() if a.verdict == "inconclusive" and a.change > ignored]
    if cell.verdict in ("faster", "unchanged") and rises and not moved:
        work = f"{direction(cell.verdict, cell.unit)}, but " * (cell.verdict in _DECIDED)
        reason = f"{work}CPUs may share more: {rises[0].reason}"
        return structs.replace(
            cell, verdict="inconclusive", before_sharing=cell.verdict, reason=reason
        )
    if not moved or ways == {cell.verdict}:
        return cell
    said = " and ".join(direction(one.verdict, DECLARED[n].unit) for n, one in moved.items())
    gains = [(cell.new_value or 0) - (cell.base_value or 0)]
    gains += [cell.modelled.event_cycles] if cell.modelled and cell.modelled.events else []
    against = max(gain * (1 if ways == {"faster"} else -1) for gain in gains)
    least = _LEAST_COST_OF_SHARING * sum(abs(a.new_value - a.base_value) for a in moved.values())
    verdict: Verdict
    if len(ways) == 1 and (cell.verdict == "unchanged" or against <= least):
        verdict, reason = ways.pop(), f"judged by its {said}"
    elif len(ways) == 1 and cell.verdict == "inconclusive":
        return cell
    else:
        work = f"{direction(cell.verdict, cell.unit)}, but " * (cell.verdict in _DECIDED)
        verdict, reason = "inconclusive", f"{work}{said}; which weighs more depends on the machine"
    return structs.replace(cell, verdict=verdict, before_sharing=cell.verdict, reason=reason)


def _typical(base: list[Metric], new: list[Metric]) -> Typical | None:
    if not all(metric.typical for metric in base + new):
        return None
    old, fresh = (median_low(metric.typical or 0 for metric in side) for side in (base, new))
    return Typical(base_value=old, new_value=fresh, change=fresh / old - 1)


def cost_metric(result: Result) -> str:
    """Return the metric to search by. Larger must be slower, so an app's is its time."""
    if PRINTED_COST in result.metrics:
        return PRINTED_COST
    return result.primary if result.metrics[result.primary].better == "lower" else "time"


def _with_modelled(cell: Cell, base: Side, new: Side, rule: Rule, model: Model) -> Cell:
    """Add the modelled change. It decides where the instructions do not."""
    both = base.measured[cell.label], new.measured[cell.label]
    if cell.metric != "instructions" or methods.are_mixed(*both):
        return cell
    if not all(can_model(result) for side in both for result in side.good):
        return cell
    found = modelled.judge(model, *both, rule, cell.asides(asides.SHARING))
    matters = found.verdict in _DECIDED or abs(found.change) > rule.margin
    # Instructions that lean the other way, however slightly, have to be settled first.
    agrees = found.verdict in _DECIDED and found.change * (cell.change or 0) >= 0
    is_open = cell.verdict == "unchanged" or (cell.verdict == "inconclusive" and agrees)
    # Waiting and sharing have verdicts of their own.
    is_aside = any(aside.verdict != "unchanged" for aside in cell.asides().values())
    more_boots = max(cell.more_boots, found.more_boots * matters)
    has_say = found.verdict in _DECIDED or (found.events and found.verdict != "unchanged")
    if not (has_say and matters and is_open) or is_aside:
        return structs.replace(cell, modelled=found, more_boots=more_boots)
    events = ", ".join(found.events)
    reason = f"judged by its costly events: {events}" if events else "judged by its misses"
    return structs.replace(
        cell,
        modelled=structs.replace(found, decides=True, overrules=cell.verdict),
        verdict=found.verdict,
        reason="; ".join(filter(None, [reason, found.reason])),
        more_boots=more_boots,
    )
