"""The report as the text of a mail to a kernel list, or of a commit message. Nothing is sent."""

from collections.abc import Iterable, Iterator

from ..base import mail_text
from ..base.errors import InputError
from ..search.bisection import Bisection
from . import facts, searches
from .document import Report, Sheet
from .facts import Block


def _blocks(report: Report, sheet: Sheet, briefly: bool) -> Iterator[Block]:
    search, units = report.search, facts.units(sheet, sheet.map.views[0])
    yield from searches.opening(search, briefly) if search else [Block(facts.finding(sheet))]
    if not search and not sheet.patches:
        yield from facts.tables(sheet)
        yield from [Block(facts.key(sheet))] * bool(sheet.map.views[0].units())
    yield from facts.summaries(sheet) if not search else ()
    if briefly:
        yield facts.method(sheet, search.unit if search else units, briefly)
        return
    yield from facts.functions(search.explanation if search else facts.explanation(sheet))
    sides = sheet.map.sides
    yield facts.kernels(sheet, [sides[0], sides[-1]] if sheet.patches else sides)
    yield facts.method(sheet, search.unit if search else units)
    yield from (
        searches.closing(search, sheet)
        if search
        else (*facts.caveats(sheet), *facts.repeating(sheet))
    )


def _laid_out(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        yield from mail_text.wrapped(block.text)
        yield from [""] * bool(block.lines or block.command)
        for line in block.lines:
            yield from mail_text.row(line)
        yield from mail_text.command(block.command) if block.command else ()
        yield ""


def text(report: Report, briefly: bool) -> str:
    if not report.sheets:
        raise InputError("a mail tells of one run. Name a night's folder, or a bisection's.")
    sheet, search = report.sheets[0], report.search
    lines = [*_laid_out(_blocks(report, sheet, briefly))]
    culprit = searches.introduced(search, sheet) if search else ""
    if culprit and not briefly:
        lines.append(f"#regzbot introduced: {culprit}")
    elif culprit and isinstance(search, Bisection) and search.steps[0].commit:
        # Scripts read this tag, so the kernel's rules exempt it from wrapping.
        lines.append(f"Fixes: {mail_text.as_ascii(search.steps[0].description)}")
    return "\n".join(lines).rstrip() + "\n"
