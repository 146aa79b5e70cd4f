"""A bisection's report: plain text, fit for a kernel mailing list."""

import textwrap
from collections.abc import Iterator

from ..base.text import figure, percent, printable, short
from ..compare.cell_text import SHARING_UNITS, WAITING, claim
from ..compare.modelled import DEPENDS
from ..explain import explanation_text, lines, split
from ..formats.metrics import DECLARED, MODELLED_CYCLES, MODELLED_NS
from . import method_of
from .bisection import Bisection, Change, FoundStep

_WIDTH = 74
_FUNCTIONS = 8
_LINES = 4
_LISTED = 8
_MODELLED = MODELLED_NS, DECLARED[MODELLED_CYCLES].unit


def _paragraph(text: str) -> list[str]:
    wrapped = textwrap.wrap(short(text), _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [*wrapped, ""]


def figures(found: Change, unit: str) -> str:
    text = f"{figure(found.base_value)} to {figure(found.new_value)} {unit}"
    if unit in SHARING_UNITS:
        return text
    spread = found.interval if unit == "ns" else None
    within = f", between {percent(spread[0])} and {percent(spread[1])}" if spread else ""
    return f"{text} ({percent(found.change)}{' of its guest time' * (unit == WAITING)}{within})"


def cause(step: FoundStep) -> str:
    if step.doubt:
        return f"somewhere from {step.last_good} to {step.first_bad}"
    if step.commit:
        return f"{'without' if step.missing else 'since'} commit {step.description}"
    if step.settings:
        settings = (s if s.startswith("without ") else f"with {s}" for s in step.settings)
        return " and ".join(settings) + " together" * (len(step.settings) > 1)
    return f"on {step.first_bad} than on {step.last_good}"


def cpu_doubt(result: Bisection) -> str:
    """Return what pulls either way, if the step's sign is only that of one model's weights."""
    cell = result.explanation.comparison if result.explanation else None
    if result.unit not in _MODELLED or not (cell and cell.modelled and cell.modelled.depends):
        return ""
    return f"The step is real, but its sign {cell.modelled.reason}."


def headline(result: Bisection) -> str:
    if result.outcome != "found":
        return f"{result.label}: {result.outcome}; {result.reason}."
    step = result.steps[0]
    assert step.figures
    doubt = f", though that {DEPENDS}" * bool(cpu_doubt(result))
    return f"{result.label} {claim(step.figures.verdict, result.unit)} {cause(step)}{doubt}."


def evidence(result: Bisection) -> Iterator[str]:
    """Yield how much of the change the step is, and what a revert showed."""
    step = result.steps[0]
    assert step.figures and result.ends
    yield (
        f"That is {step.share:.0%} of the change from {result.good} to {result.bad}: "
        f"{figures(result.ends, result.unit)}."
    )
    if result.revert:
        undone = result.revert.verdict in {"slower", "faster"} - {step.figures.verdict}
        yield (
            f"Reverting it at the bad end {'confirms' if undone else 'does NOT confirm'} this: "
            f"{figures(result.revert, result.unit)}."
        )
    elif result.revert_note:
        yield f"It was not confirmed by a revert: {result.revert_note}"


def _found(result: Bisection) -> Iterator[str]:
    step = result.steps[0]
    assert step.figures
    yield from _paragraph(headline(result))
    yield short(f"  before: {step.last_good}")
    yield short(f"  after:  {step.first_bad}")
    yield from (f"  {figures(step.figures, result.unit)}", "")
    for text in filter(None, [cpu_doubt(result), *evidence(result)]):
        yield from _paragraph(text)


def _unsettled(result: Bisection) -> Iterator[str]:
    yield from _paragraph(headline(result))
    if result.ends:
        yield from _paragraph(
            f"From {result.good} to {result.bad}: {figures(result.ends, result.unit)}."
        )
    for step in result.steps[:1]:
        left = [*step.between, step.first_bad] if not step.settings else list(step.settings)
        yield short(f"What is left after {step.last_good}:")
        shown = left if len(left) <= _LISTED else [left[0], f"({len(left) - 2} more)", left[-1]]
        yield from (*(short(f"  {name}") for name in shown), "")


def _explanation(result: Bisection) -> Iterator[str]:
    found = result.explanation
    if not found:
        return
    if result.unit == MODELLED_NS and found.modelled:
        yield from (*split.lines(found.modelled, _FUNCTIONS), "")
    if result.unit in SHARING_UNITS:
        yield f"{explanation_text.LINES}:"
        yield from (*lines.text(found.lines, _LINES), "")
    if result.unit == WAITING:
        yield f"Where it slept, in {WAITING} with nothing to run:"
        yield from (*explanation_text.sleep_lines(found.sleeps), "")
    elif found.functions:
        yield "Instructions by function, leaving out callees:"
        yield from (*explanation_text.function_lines(found.functions, _FUNCTIONS), "")
    if result.unit != WAITING and any(event.base != event.new for event in found.events.values()):
        yield "Costly events, and the modelled cycles of the difference:"
        yield from (*explanation_text.event_lines(found), "")
    if found.kconfig and result.searched != "options":
        yield from _paragraph(f"{len(found.kconfig):,} Kconfig options differ as well.")


def _lines(result: Bisection) -> Iterator[str]:
    yield from _found(result) if result.outcome == "found" else _unsettled(result)
    if len(result.steps) > 1:
        yield "All steps, with their shares of the change:"
        for step in result.steps:
            change = percent(step.figures.change) if step.figures else ""
            yield short(f"  {step.share:+5.0%}  {change:>5}  {cause(step)}")
        yield ""
    if earlier := result.releases:
        yield from _paragraph(
            f"These commits were searched because the largest step from {earlier.good} to "
            f"{earlier.bad} is between {earlier.last_good} and {earlier.first_bad}."
        )
    yield from _explanation(result)
    for note in result.notes:
        yield from _paragraph(note)
    if skipped := [
        point for point in result.tried if point.skipped and "revert=" not in point.name
    ]:
        yield "Skipped:"
        for point in skipped[:_LISTED]:
            yield from (short(f"  {point.name}"), f"    {point.skipped}")
        yield ""
    how = method_of(result.unit)
    qemu = f", QEMU {result.qemu.partition(' ')[0]}" if result.qemu else ""
    yield from _paragraph(
        f"Figures are per operation, {how} (kerndrift target {result.target}{qemu}), from "
        f"{result.boots} boots in all."
    )
    if result.reproduce:
        yield "To measure time:" if result.outcome == "not-reproduced" else "To reproduce:"
        yield short(f"  {result.reproduce}", is_command=True)


def report(result: Bisection) -> str:
    return "\n".join(map(printable, _lines(result))).rstrip() + "\n"
