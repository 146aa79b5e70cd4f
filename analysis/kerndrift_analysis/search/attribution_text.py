"""An attribution, or the costs of a kernel's causes, as plain lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..base.groups import grouped
from ..base.terminal import table
from ..base.text import few, figure, limited, percent, signed
from ..compare.cell_text import MISSING, change_mark
from ..explain.explanation import Explanation
from ..explain.explanation_text import event_lines, function_lines
from ..formats.metrics import MODELLED_CYCLES, MODELLED_NS, is_exact_unit
from . import method_of
from .attribution import Attribution, Gap, Other, Untried
from .costs import Cost, Costs

_FUNCTIONS = 8
_NOTABLE = 0.02
_REASONS = 12
_FINDINGS = {
    "widens": "Widen the gap",
    "inconclusive": "Inconclusive",
    "no-help": "No help",
    "not-needed": "Not needed",
}


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"  {line}" for line in lines]
    return ["", title, *body] if body else []


def _share(share: float) -> str:
    """Keep a digit more where rounding would cross zero or the limit of a tenth."""
    return f"{share:.1%}" if 0 < abs(share) < 0.105 else f"{share:.0%}"


def _opening(result: Attribution, gap: Gap) -> str:
    figures = f"{figure(gap.base_value)} to {figure(gap.new_value)} {result.unit}"
    if gap.share is not None:
        return (
            f"{result.benchmark} is {gap.verdict} on {gap.new} than on {gap.base}: {figures} "
            f"({percent(gap.gap / gap.base_value)})."
        )
    claim = "has no gap" if result.outcome == "no-gap" else "may or may not differ"
    why = f" ({result.reason})" * bool(result.reason)
    return f"{result.benchmark} {claim} between {gap.base} and {gap.new}: {figures}{why}."


def conclusion(result: Attribution, rest: Gap) -> str:
    share, number = rest.share or 0, len(result.causes)
    if not number:
        return f"None of the gap is explained: {result.reason}."
    these = "This cause" if number == 1 else f"These {number} causes"
    if result.outcome == "explained":
        left = f"leaving {_share(abs(share))} of it{' the other way' * (share < 0)}"
        what = f"the gap, {left}" if share else "the whole gap"
        return f"{these} explain{'s' * (number == 1)} {what}."
    if share < 0 and rest.verdict in ("slower", "faster"):
        return (
            f"{these} overshoot{'s' * (number == 1)}: what is left runs the other way, is "
            f"{_share(-share)} of the gap in size, and is unexplained: {result.reason}."
        )
    return f"{_share(abs(share))} of the gap is unexplained: {result.reason}."


def shares(result: Attribution, gap: Gap, rest: Gap) -> Iterator[str]:
    def figures(pair: Gap) -> tuple[str, str, str]:
        return figure(pair.base_value), figure(pair.new_value), signed(pair.gap)

    rows = [("share", "amount", "base", "new", "gap", "cause")]
    rows.append(("", "", *figures(gap), "as given"))
    for found in result.causes:
        rows.append((_share(found.share), signed(found.amount), *figures(found.after), found.cause))
        rows.append(("", "", "", "", "", f"  {found.how}"))
        if found.interval and not is_exact_unit(result.unit):
            low, high = map(signed, found.interval)
            rows.append(("", "", "", "", "", f"  between {low} and {high}"))
    rows.append((_share(rest.share or 0), signed(rest.gap), "", "", "", "the rest"))
    yield from table(rows)


def _others(others: Sequence[Other]) -> Iterator[str]:
    def named(other: Other) -> str:
        share = other.apparent_share or 0
        return f"{other.cause} ({share:+.0%}?)" if abs(share) >= _NOTABLE else other.cause

    for finding, title in _FINDINGS.items():
        if names := [named(other) for other in others if other.finding == finding]:
            yield f"{title}: {', '.join(names)}"
    if any(named(other) != other.cause for other in others):
        yield "? marks a share as it appeared; the loop did not take it"


def _untried(untried: Sequence[Untried], everywhere: Sequence[str]) -> list[str]:
    def where(group: list[Untried]) -> str:
        names = [one.variant for one in group if one.variant]
        return f" on {', '.join(names)}" if names and names != list(everywhere) else ""

    groups = grouped(((one.cause, "" if one.absent else one.reason), one) for one in untried)
    reasons = [f"{cause}{where(g)}: {reason}" for (cause, reason), g in groups.items() if reason]
    absent = grouped(
        (where(group).strip(), cause) for (cause, reason), group in groups.items() if not reason
    )
    lacking = (f"{on}{': ' * bool(on)}{', '.join(names)}" for on, names in sorted(absent.items()))
    return _section("Not tried", reasons) + _section("Absent", lacking)


def _rest(result: Attribution) -> Iterator[str]:
    found, rest = result.explanation, result.rest
    if found and found.functions and rest and rest.gap:
        yield from ("", "The rest in instructions, by function, leaving out callees")
        yield from function_lines(found.functions, _FUNCTIONS)
    if found and _events_differ(found):
        yield from ("", "Costly events that still differ, and their modelled cycles")
        yield from event_lines(found)
        if result.unit not in (MODELLED_NS, MODELLED_CYCLES):
            yield "  --metric modelled attributes the gap in modelled time"


def _events_differ(found: Explanation) -> bool:
    return bool(found.comparison.modelled and found.comparison.modelled.events)


def lines(result: Attribution) -> Iterator[str]:
    """Yield all but `command_lines`, which must not be wrapped."""
    gap, rest = result.gap, result.rest
    yield _opening(result, gap) if gap else f"{result.benchmark}: inconclusive; {result.reason}."
    if gap and rest:
        if result.causes:
            yield from ("", *shares(result, gap, rest))
        yield from ("", conclusion(result, rest))
    yield from _rest(result)
    yield from _section("Other causes", _others(result.others))
    yield from _untried(result.untried, ())
    yield from _section("Notes", result.notes)
    yield from _section("Failed", result.failures)
    how = method_of(result.unit)
    yield ""
    yield f"Figures are per operation, {how} (target {result.target}), from {result.boots} boots."


def command_lines(result: Attribution) -> list[str]:
    """Return the command that explains the rest, if there is any."""
    last, found = result.rest or result.gap, result.explanation
    left = (last and last.gap) or (found and _events_differ(found))
    return _section("To look into what is left:", [result.explain] if left else [])


def _mark(cost: Cost) -> str:
    if cost.cost is None:
        return MISSING[cost.status]
    if cost.verdict == "unchanged" or (cost.by_events and not cost.cost):
        return "="
    return change_mark(cost.cost, "inconclusive" if cost.by_events else cost.verdict)


def _modelled_mark(cost: Cost) -> str:
    if cost.modelled is None:
        return ""
    return f"~{percent(cost.modelled)}{'?' * (cost.by_events and cost.verdict == 'inconclusive')}"


def _cost_rows(found: Costs) -> Iterator[str]:
    """Yield a table for each benchmark, the largest cost first."""
    series = len(found.variants) > 1
    by_benchmark = grouped((cost.benchmark, cost) for cost in found.largest)

    def size(cost: Cost) -> tuple[bool, float]:
        by_model = found.largest_by_model and cost.modelled is not None
        return cost.cost is not None, (cost.modelled if by_model else cost.cost) or 0

    for benchmark, own in by_benchmark.items():
        unit = next((cost.unit for cost in own if cost.unit), "")
        yield from ("", f"{benchmark}{f', in {unit}' * bool(unit)}")
        rows = [["cost", "modelled", "with", "without", "kernel", "cause"]]
        flat = [cost for cost in own if cost.verdict == "unchanged" and cost.modelled is None]
        unseen = [cost for cost in own if cost.status == "unseen"]
        for cost in sorted((c for c in own if c not in flat + unseen), key=size, reverse=True):
            values = ("" if v is None else figure(v) for v in (cost.value, cost.value_without))
            rows.append([_mark(cost), _modelled_mark(cost), *values, cost.kernel, cost.cause])
        hidden = {1} if all(cost.modelled is None for cost in own) else set()
        hidden |= set() if series else {4}
        if rows[1:]:
            yield from table([[c for n, c in enumerate(row) if n not in hidden] for row in rows])
        for title, group in (("Unchanged", flat), ("Cannot be seen", unseen)):
            if group:
                yield f"  {title}: {', '.join(cost.cause for cost in group)}"


def _reasons(found: Costs, chosen: Iterable[Cost]) -> list[str]:
    groups = defaultdict(list)
    for cost in chosen:
        on = f" on {cost.kernel}" * (len(found.variants) > 1)
        groups[f"{cost.cause}{on}", cost.reason].append(cost.benchmark)
    texts = [f"{cause}, {few(names, 'benchmark')}: {why}" for (cause, why), names in groups.items()]
    return limited(texts, _REASONS, "; see --json")


def cost_lines(found: Costs) -> Iterator[str]:
    names = ", ".join(found.variants)
    if not found.costs:
        yield f"No cause's cost could be measured{f' on {names}' * bool(names)}."
    elif len(found.variants) > 1:
        by = ", by modelled time," * found.largest_by_model
        yield f"The largest cost of each cause{by} over {names}: with it, against without it"
    else:
        yield f"What each cause costs {names}: with it, against without it"
    yield from _cost_rows(found)
    if found.costs:
        yield from ("", "+ is worse with the cause, = unchanged, ? this figure is not settled")
    if any(cost.modelled is not None for cost in found.largest):
        yield "~ modelled time, where it or a costly event differs: an estimate"
    undecided = (cost for cost in found.costs if cost.verdict == "inconclusive")
    yield from _section("Inconclusive", _reasons(found, undecided))
    missing = (cost for cost in found.costs if cost.status in ("skipped", "not-applicable"))
    yield from _section("Not compared", _reasons(found, missing))
    yield from _untried(found.untried, found.variants)
    yield from _section("Notes", found.notes)
    yield from _section("Failed", found.failures)
