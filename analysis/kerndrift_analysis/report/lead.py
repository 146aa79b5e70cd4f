"""The page's first sentences: what got slower, since when, where, and in what kind of figure."""

from collections.abc import Iterator, Sequence

from ..base.text import figure, first, plural, short, signed
from ..compare import asides
from ..compare.verdicts import Cell, of_aside
from ..explain.calltree import Function
from ..explain.explanation import Explanation
from ..formats.metrics import DECLARED, MODELLED_NS, WAITED
from . import answer, facts
from .answer import Change
from .document import Sheet
from .trends import Trends

_FUNCTIONS = 3
# As a share of the largest gain. A function that was renamed loses what another gains.
_OFFSETTING = 0.75
_MODELLED = (
    "The figures are modelled time: an estimate, not a measurement, from instructions and cache "
    "misses that were counted under emulation"
)
_COUNTED = "The figures are counted under emulation. They are not times."


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _where(found: Explanation | None, unit: str | None) -> Iterator[str]:
    """Yield the functions that gained most, in the unit of the figure if they have that."""
    if not found:
        return
    if unit == MODELLED_NS and found.modelled:
        gains = [(one, round(one.new_ns - one.base_ns, 1)) for one in found.modelled.functions]
        named = [(Function(one.name, one.space == "kernel"), gain) for one, gain in gains]
    else:
        unit, steady = "instructions", (one for one in found.functions if not one.varies)
        named = [
            (Function(one.name, one.space == "kernel"), round(one.delta / found.operations, 2))
            for one in steady
        ]
    most = sorted((one for one in named if one[1] > 0), key=lambda one: -one[1])[:_FUNCTIONS]
    if parts := [f"{function} ({signed(gain)})" for function, gain in most]:
        yield f"The functions that gained most {unit} there are {_listed(parts)}."
        loser, loss = min(named, key=lambda one: one[1])
        if -loss >= _OFFSETTING * most[0][1]:
            yield f"Against that stands {loser} ({signed(loss)}), so work may only have moved."


def _subject(sheet: Sheet, label: str) -> str:
    summary = sheet.context.summary(sheet.map.sides[-1].run, label)
    return label + f" (“{summary}”)" * bool(summary)


def _of_change(sheet: Sheet, change: Change) -> Iterator[str]:
    labels, step = sheet.map.labels, change.step or change
    sides = f"on {labels[change.new]} than on {labels[change.base]}"
    yield f"{_subject(sheet, change.cell.label)} {change.claim} {sides}: {change.figures}."
    is_own_step = (step.base, step.new) != (change.base, change.new)
    between = f"between {labels[step.base]} and {labels[step.new]}"
    if (
        change.since is not None
        and is_own_step
        and step.new == change.since
        and not change.or_before
    ):
        yield f"That began {between}, which is also its largest step."
    elif change.since is not None and len(sheet.map.series) > 2:
        since = labels[change.since] + " or before" * change.or_before
        yield f"That began with {since}{f', and its largest step is {between}' * is_own_step}."
    if change.until is not None:
        yield f"It is gone in {labels[change.until]}."
    if change.open_from is not None:
        yield f"From {labels[change.open_from]} on it is inconclusive, so it may be gone."
    decides = step.cell.modelled and step.cell.modelled.decides
    found = facts.explained(sheet, step.cell, step.base, step.new)
    yield from _where(found, MODELLED_NS if decides else step.cell.unit)
    if step.other_compiler:
        yield "The compiler differs there too."
    if not change.counted:
        yield "Real times name no function; a run with --target count does."


def _of_aside(sheet: Sheet, metric: str, cell: Cell, base: int, new: int) -> Iterator[str]:
    own, found = of_aside(cell, metric), facts.explained(sheet, cell, base, new)
    figures = f"{figure(own.base_value or 0)} to {figure(own.new_value or 0)} {own.unit}"
    meaning = DECLARED[metric].meaning.removesuffix(".")
    yield (
        f"{_subject(sheet, cell.label)} went from {figures} between {sheet.map.labels[base]} and "
        f"{sheet.map.labels[new]}: {meaning[0].lower()}{meaning[1:]}."
    )
    if found and metric == WAITED and found.sleeps:
        yield f"The sleep that changed most is in {found.sleeps[0].stack[0]}."
    elif found and metric != WAITED and found.lines:
        line = max(found.lines, key=lambda one: one.new - one.base)
        yield f"The line that gained most transfers is {line.what}."


def _findings(sheet: Sheet) -> Iterator[str]:
    """Yield a paragraph for each benchmark that the headline names."""
    for change in sheet.slower[:1]:
        yield " ".join(_of_change(sheet, change))
    view = sheet.map.views[0]
    places = {id(c): (base, new) for new, (base, cells) in view.columns.items() for c in cells}
    for metrics in ([WAITED], asides.SHARING):
        if worst := answer.worst_aside(view.comparison.comparisons, metrics):
            yield " ".join(_of_aside(sheet, *worst, *places[id(worst[1])]))


def _method(sheet: Sheet) -> Iterator[str]:
    heat = sheet.map
    sides = [side for side in heat.sides if side.boots]
    if not sides or all(side.imported for side in sides):
        yield facts.method(sheet, "").text
        return
    what = "kernel" if len(heat.series) == len(heat.sides) else "kernel variant"
    benchmarks = plural(len(heat.benchmarks), "benchmark")
    yield f"kerndrift ran {benchmarks} on {plural(len(sides), what)}."
    timed = [
        label for label, s in zip(heat.labels, heat.sides, strict=True) if s.boots and not s.counted
    ]
    if len(timed) == len(sides):
        yield "The figures are real times and rates, as measured."
        return
    is_modelled = MODELLED_NS in facts.units(sheet, heat.views[0])
    yield f"{_MODELLED}, for the CPU {sheet.context.model.name}." if is_modelled else _COUNTED
    if timed:
        yield f"Real times are only those of “{first(timed)}”."


def of_sheet(sheet: Sheet, with_findings: bool = True) -> list[str]:
    """Return paragraphs. A search has a finding of its own."""
    found = list(_findings(sheet)) if with_findings else []
    return list(map(short, [*found[:1], " ".join(_method(sheet)), *found[1:]]))


def _of_nights(trends: Trends) -> Iterator[str]:
    if not (finding := trends.leading()):
        return
    figures = f"{figure(finding.base_value)} to {figure(finding.new_value)} {finding.unit}"
    when = f"on the night of {finding.night}"
    when = f"little by little since {finding.before}" if finding.kind == "creep" else when
    ends = finding.base_kernel, finding.new_kernel
    yield f"{finding.label} went from {figures} {when}, between {ends[0]} and {ends[1]}."
    regression, found = trends.culprit or (None, None)
    if regression and regression.commit:
        yield f"A bisection found commit {regression.commit[:12]} (“{regression.subject}”)."
    elif regression and (regression.last_good, regression.first_bad) != ends:
        yield f"Measured again, it lies between {regression.last_good} and {regression.first_bad}."
    yield from _where(found, finding.unit)


def of_history(trends: Trends) -> list[str]:
    units = {trend.unit for trend in trends.trends}
    kind = f"{_MODELLED}." if MODELLED_NS in units else _COUNTED
    kind = "The figures are real times, as measured." if trends.timed else kind
    method = (
        f"kerndrift runs the same benchmarks every night, on the kernels that it follows. {kind}"
    )
    return [*filter(None, [short(" ".join(_of_nights(trends)))]), method]
