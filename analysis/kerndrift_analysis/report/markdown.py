"""The report's tables in GitHub's Markdown, for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..base import mail_text
from ..base.text import figure, percent, printable
from ..compare import overheads_table
from ..compare.verdicts_table import own_mark
from . import facts, marks, searches
from .answer import Change
from .bars import Bar, Panel
from .document import Report, Sheet
from .facts import Block
from .levels import level
from .maps import Map, View
from .trends import Trends

_KEY = (
    "`+` is worse, `-` better, `=` unchanged, `?` inconclusive. `*`: modelled time gives the "
    "verdict. `w`: the waiting differs. `s`: the sharing between CPUs differs. "
    "`c`: the sign depends on the CPU. `!`: the median, mean or tail changed."
)


# What is quoted stays together, and the punctuation around a word stays outside its code span.
_WORD = r"(\(*)('[^']+'|\S+?)(\)*[,;:.]?\)?)(?: +|$)"
_PLAIN = r"[+±-]?(\d[\d,]*(\.\d+)*|\.\d+)%?|[^\W_]+([-'][^\W_]+)*"


def _code(text: str) -> str:
    """Show a name as it is. In a code span, nothing is markup, a link or a mention."""
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _prose(text: str) -> str:
    """Show a sentence, of which any word may have come from a user."""
    pieces = []
    for before, word, after in re.findall(_WORD, printable(text)):
        # A bracket that the word itself opened belongs to it.
        while after.startswith(")") and word.count("(") > word.count(")"):
            word, after = f"{word})", after[1:]
        is_quoted = len(word) > 2 and word[0] == word[-1] == "'"
        is_plain = re.fullmatch(_PLAIN, word)
        pieces.append(
            before + (word if is_plain else _code(word[1:-1] if is_quoted else word)) + after
        )
    return " ".join(pieces)


def _fenced(lines: Sequence[str], language: str = "text") -> list[str]:
    lines = [printable(line) for line in lines]
    fence = "`" * max([2, *(len(run) for line in lines for run in re.findall("`+", line))]) + "`"
    return [fence + language, *lines, fence, ""]


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        yield from (_prose(block.text), "")
        yield from _fenced(block.lines) if block.lines else ()
        yield from _fenced([*mail_text.command(block.command)], "sh") if block.command else ()


def _mark(text: str) -> str:
    return text.replace("*", "\\*")


def _table(rows: Sequence[Sequence[str]], figures: Iterable[int] = ()) -> Iterator[str]:
    right = set(figures)
    rule = ["--:" if place in right else "---" for place in range(len(rows[0]))]
    for row in (rows[0], rule, *rows[1:]):
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
    yield ""


def _bullets(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield from (f"### {title}", "", *(f"- {_prose(line)}" for line in lines), "")


def _changes(sheet: Sheet, title: str, changes: Sequence[Change]) -> Iterator[str]:
    labels = [_code(label) for label in sheet.map.labels]
    rows = [
        ["Benchmark", "Change", "On", "Against", "Since", "Largest step", "Figures", "How surely"]
    ]
    for change in changes:
        since = (
            "" if change.since is None else labels[change.since] + " or before" * change.or_before
        )
        since += "" if change.until is None else f", gone in {labels[change.until]}"
        if change.open_from is not None:
            since += f", inconclusive from {labels[change.open_from]}"
        step = f"{_mark(change.step.amount)} in {labels[change.step.new]}" if change.step else ""
        step += ", with another compiler" * bool(change.step and change.step.other_compiler)
        rows.append(
            [
                *(_code(change.cell.label), _mark(change.amount)),
                *(
                    labels[change.new] + " (another compiler)" * change.other_compiler,
                    labels[change.base],
                    since,
                    step,
                ),
                *(_prose(change.figures), _prose(change.certainty)),
            ]
        )
    if changes:
        used = [place for place in range(len(rows[0])) if any(row[place] for row in rows[1:])]
        yield from (f"### {title}", "")
        yield from _table([[row[place] for place in used] for row in rows], [1])


def _heat_map(heat: Map, view: View) -> Iterator[str]:
    rows = [["Benchmark", *map(_code, heat.short_labels())]]
    for row, benchmark in enumerate(heat.benchmarks):
        rows.append([_code(benchmark)])
        for place, side in enumerate(heat.sides):
            if place not in view.columns:
                text, shade, figures = level(side, benchmark, heat.lens(view.metric))
                rows[-1].append(_prose(figures) if shade == "level" else text)
                continue
            cell = view.columns[place][1][row]
            text = _mark(own_mark(cell))
            rows[-1].append(f"**{text}**" if cell.verdict == "slower" else text)
    if view.pairs:
        yield from (f"{_prose(heat.caption(view))}. {_KEY}", "")
    yield from _table(rows, range(1, len(rows[0])))


def _costs(panels: Sequence[Panel]) -> Iterator[str]:
    rows = [["What", "Most on", "Change", "Modelled time", "Unit", "Measured as"]]
    for panel in panels:
        decided = [bar for bar in panel.bars if bar.verdict in ("slower", "faster")]
        if not (bar := max(decided, key=Bar.size, default=None)):
            rows.append([_prose(panel.title), "", _prose(panel.absence), "", "", ""])
            continue
        modelled = "" if bar.modelled is None else percent(bar.modelled)
        figures = [percent(bar.change or 0), modelled, _prose(panel.unit), _prose(panel.meaning)]
        rows.append([_prose(panel.title), _code(bar.benchmark), *figures])
    if panels:
        yield from ("### Costs", "", *_table(rows, [2, 3]))


def _overheads(table: overheads_table.Table) -> Iterator[str]:
    units = table.units()
    headings = (f"{_code(name)} {_prose(units.get(name, ''))}".strip() for name in table.columns)
    rows = [[table.corner.capitalize(), *headings]]
    for name, *cells in zip(table.rows, *table.columns.values(), strict=True):
        pairs = map(overheads_table.marks, cells)
        rows.append([_code(name), *(f"{a} ({b})" if a and b else a or b for a, b in pairs)])
    yield from ("### Probes", "", f"{_prose(table.caption())}. {table.key()}".strip(), "")
    yield from _table(rows, range(1, len(rows[0])))
    yield from _bullets("Remarks on the probes", table.remarks())


def _sheet(sheet: Sheet, metric: str, report: Report) -> Iterator[str]:
    search = report.search
    heat = sheet.map
    comparison = heat.views[0].comparison
    yield from (
        f"## {_prose(report.headline() if search else sheet.headline())}",
        "",
        f"Measured on {_prose(sheet.machines())}.",
    )
    yield from filter(None, [sheet.caveat()])
    yield ""
    opening = searches.opening(search) if search else facts.summaries(sheet)
    yield from _blocks(block for block in opening if block.text != f"{report.headline()}.")
    yield from _bullets("Failed", comparison.failures)
    yield from _bullets("Unfinished", sheet.unfinished())
    yield from _bullets("Waiting", sheet.waits())
    yield from _bullets("Sharing between CPUs", sheet.sharing())
    yield from _changes(sheet, sheet.heading("slower"), sheet.slower)
    yield from _bullets("Slower beyond K-best", sheet.tails())
    yield from _changes(sheet, sheet.heading("faster"), sheet.faster)
    yield from ("### All benchmarks", "", *_heat_map(heat, heat.shown(metric)))
    yield from _costs(sheet.panels)
    yield from _overheads(sheet.overheads) if sheet.overheads else ()
    if functions := [*facts.functions(search.explanation if search else facts.explanation(sheet))]:
        yield from ("### Functions", "", *_blocks(functions))
    yield from ("### How it was measured", "")
    yield from _blocks(
        [
            facts.kernels(sheet, heat.sides),
            facts.method(sheet, facts.units(sheet, heat.shown(metric))),
        ]
    )
    yield from _blocks(searches.closing(search, sheet) if search else facts.repeating(sheet))
    yield from _bullets("Notes", comparison.notes)


def _history(found: Trends) -> Iterator[str]:
    yield from (f"## {_prose(found.headline())}", "", f"{_prose(found.title)}.", "")
    yield from _bullets("Failed in the latest night", found.failures)
    rows = [["Night", "Kind", "Series", "Benchmark", "Change", "Figures, by this alone", "Why"]]
    for one in found.history.findings:
        figures = f"{figure(one.base_value)} to {figure(one.new_value)} {one.unit}"
        names = [_code(one.night), one.kind, _code(one.series), _code(one.label)]
        rows.append([*names, marks.of_finding(one), _prose(figures), _prose(one.reason)])
    yield from _table(rows, [4]) if rows[1:] else ()
    yield from _bullets("Notes", found.history.notes)


def text(report: Report, metric: str) -> str:
    lines = [line for found in report.histories for line in _history(found)]
    lines += [line for sheet in report.sheets for line in _sheet(sheet, metric, report)]
    return "\n".join([*lines, *_bullets("Notes on the runs", report.notes)])
