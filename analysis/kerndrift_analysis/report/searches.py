"""What a bisection or an attribution adds to the report of its boots."""

import re
from collections.abc import Iterator

from ..base.text import percent, short
from ..compare.cell_text import claim
from ..search import attribution_text, bisection_text
from ..search.attribution import Attribution
from ..search.bisection import Bisection
from . import facts
from .document import Search, Sheet
from .facts import Block


def _version(side_name: str, sheet: Sheet) -> list[str]:
    kernel = next((s.variant.kernel for s in sheet.map.sides if s.name == side_name), None)
    found = re.match(r"debian:(\d+\.\d+)(?:\.([1-9]\d*))?", kernel.pinned) if kernel else None
    return [part for part in found.groups() if part] if found else []


def introduced(search: Search, sheet: Sheet) -> str:
    """Return the commit or the range of tags that brought a slowdown, as regzbot takes it."""
    if not isinstance(search, Bisection) or search.outcome != "found":
        return ""
    if bisection_text.cpu_doubt(search):
        return ""
    step = search.steps[0]
    if not step.figures or step.figures.verdict != "slower" or step.missing or step.settings:
        return ""
    if step.commit:
        return step.commit[:12]
    good, bad = _version(step.last_good, sheet), _version(step.first_bad, sheet)
    if not (good and bad) or good == bad:
        return ""
    # A stable release is no ancestor of a later line.
    return f"v{'.'.join(good if good[0] == bad[0] else good[:1])}..v{'.'.join(bad)}"


def _bisection(result: Bisection, briefly: bool) -> Iterator[Block]:
    if result.outcome != "found":
        yield Block(short(bisection_text.headline(result)))
        if result.ends:
            yield Block(
                short(
                    f"From {result.good} to {result.bad}: "
                    f"{bisection_text.figures(result.ends, result.unit)}."
                )
            )
        return
    step = result.steps[0]
    assert step.figures
    if step.commit:
        said = f"{result.label} {claim(step.figures.verdict, result.unit, step.figures.change)}"
        yield Block(
            f"{said} {'without' if step.missing else 'since'} commit", [f"  {step.description}"]
        )
    else:
        yield Block(short(bisection_text.headline(result)))
    yield Block(f"An operation goes from {bisection_text.figures(step.figures, result.unit)}.")
    yield from map(Block, filter(None, [bisection_text.cpu_doubt(result)]))
    if not briefly:
        yield from (Block(short(text)) for text in bisection_text.evidence(result))
    if result.steps[1:] and not briefly:
        lines = (
            f"  {percent(s.figures.change) if s.figures else '':>5}  "
            + short(bisection_text.cause(s))
            for s in result.steps[1:]
        )
        yield Block("Further steps:", [*lines])


def opening(search: Search, briefly: bool = False) -> Iterator[Block]:
    if isinstance(search, Bisection):
        yield from _bisection(search, briefly)
        return
    yield Block(short(next(iter(attribution_text.lines(search)))))
    if search.causes and search.gap and search.rest:
        yield Block(
            attribution_text.conclusion(search, search.rest),
            [*attribution_text.shares(search, search.gap, search.rest)],
        )


def closing(search: Search, sheet: Sheet) -> Iterator[Block]:
    yield from (Block(short(note)) for note in search.notes)
    yield from facts.repeating(
        sheet, search.explain if isinstance(search, Attribution) else search.reproduce
    )
