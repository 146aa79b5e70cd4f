"""The report as one page. The answer is plain HTML; scripts draw the rest from packed data."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from ..base import parallel
from ..base.text import figure, percent, short
from ..compare import overheads_table, series
from ..compare.model import PARTS, cycles_of_one
from ..compare.modelled import term_in_words
from ..compare.sides import Side
from ..formats.metrics import MODELLED
from ..formats.models import Model
from ..web import pages
from . import details, lead, marks, settings, views
from .document import Report, Sheet, machine
from .maps import PREVIOUS, Map

_SCRIPTS = (
    *("figures", "dom", "address", "fitting", "navigation", "charts", "heatmap", "changes"),
    *("calltree", "flame", "verdict", "functions", "commands", "cell", "drawer"),
    *("costs", "machines", "history", "workers", "report"),
)
_WORTH_FORKING = 200

_Packed = tuple[dict[str, str], list[str]]
"""Data for the page by name, and notes on what could not be read."""


def _side(side: Side, label: str, heading: str, compiler: str) -> dict[str, object]:
    kernel, booted = side.variant.kernel, next(iter(side.environments), None)
    return {
        "label": short(label),
        "short": short(heading),
        "release": (booted and booted.release) or (kernel.release if kernel else ""),
        "compiler": compiler,
        "machine": machine(side),
        "counted": side.counted,
        "parameters": booted.cmdline.split() if booted else None,
        "knobs": side.variant.knobs(),
    }


def _rows(sheet: Sheet, key: str) -> _Packed:
    benchmarks, notes = details.details(sheet.map, sheet.context.symbols)
    return {f"{key}-row-{n}": pages.packed(row) for n, row in enumerate(benchmarks)}, notes


def _views(heat: Map, key: str, numbers: list[int]) -> _Packed:
    return {
        f"{key}-view-{n}": pages.packed(views.columns(heat, heat.views[n])) for n in numbers
    }, []


def _aside(sheet: Sheet, key: str) -> Iterator[Callable[[], _Packed]]:
    """Yield the work that the answer does not wait for, the longest first."""
    heat = sheet.map
    yield partial(_rows, sheet, key)
    for lens in heat.lenses:
        own = [n for n, view in enumerate(heat.views) if view.metric == lens.name]
        yield partial(_views, heat, key, [n for n in own if n not in _answering(heat)])


def _answering(heat: Map) -> list[int]:
    steps = heat.view(PREVIOUS)
    return [n for n, view in enumerate(heat.views) if not n or view is steps]


def _sheet(sheet: Sheet, key: str, blobs: dict[str, str]) -> object:
    heat, context = sheet.map, sheet.context
    blobs |= _views(heat, key, _answering(heat))[0]
    pairs = dict.fromkeys(pair for view in heat.views for pair in view.pairs)
    measured = (own for side in heat.sides for own in side.measured.values() if own.good)
    stored = (name for own in measured for name in own.metrics)
    metrics = dict.fromkeys([MODELLED, *stored, *(lens.name for lens in heat.lenses)])
    made_of = {
        "options": settings.options(sheet.subjects),
        "words": [sheet.words(benchmark) for benchmark in heat.benchmarks],
        "commands": {f"{a}-{b}": context.commands(heat.sides[a], heat.sides[b]) for a, b in pairs},
        "summaries": [context.summary(heat.sides[-1].run, name) for name in heat.benchmarks],
        "metricFlags": context.metric_flags(heat.sides[-1].run, list(metrics)),
    }
    blobs[f"{key}-settings"] = pages.packed(made_of)
    return {
        "key": key,
        "title": heat.title,
        "machines": sheet.machines(),
        "benchmarks": heat.benchmarks,
        "sides": list(map(_side, heat.sides, heat.labels, heat.short_labels(), heat.compilers)),
        "series": heat.series,
        "views": [{"baseline": view.baseline, "metric": view.metric} for view in heat.views],
        "metrics": views.offers(heat),
        "allBaselines": heat.all_baselines,
        "timelines": sheet.timelines,
        "operations": sheet.curves if key.startswith("s") else [],
        "panels": sheet.panels if key.startswith("s") else [],
    }


def _terms(model: Model) -> dict[str, object]:
    """Return what the model weighs: its part, its name in words, and the nanoseconds of one."""
    return {
        name: {
            "part": part,
            "words": term_in_words(name),
            "ns": cycles_of_one(model, name) / model.ghz,
        }
        for part, names in PARTS.items()
        for name in names
    }


def _tally(sheet: Sheet) -> str:
    cells = sheet.map.views[0].comparison.comparisons
    kinds = Counter(cell.status if cell.verdict == "missing" else cell.verdict for cell in cells)
    return ", ".join(f"{n:,} {kind.replace('-', ' ')}" for kind, n in kinds.most_common())


def _blobs(report: Report) -> tuple[dict[str, str], list[str], list[list[str]]]:
    """Return the data, the notes, and each sheet's first sentences, made while the rest is."""
    sheets = {f"s{n}": sheet for n, sheet in enumerate(report.sheets)}
    machines = {f"m{n}": sheet for n, sheet in enumerate(report.machines)}
    every = sheets | machines
    work = [piece for key, sheet in every.items() for piece in _aside(sheet, key)]
    cells = sum(len(s.map.sides) * len(s.map.benchmarks) for s in every.values())
    model = report.sheets[0].context.model if report.sheets else None
    blobs: dict[str, str] = {}
    notes = list(report.notes)
    with parallel.meanwhile(work, cells >= _WORTH_FORKING) as results:
        contents = {
            "sheets": [_sheet(sheet, key, blobs) for key, sheet in sheets.items()],
            "machines": [_sheet(sheet, key, blobs) for key, sheet in machines.items()],
            "disagreements": list(report.disagreements()),
            "histories": [found.title for found in report.histories],
            "notes": report.notes,
            "legend": marks.legend(),
            "model": _terms(model) if model else {},
        }
        leads = [lead.of_sheet(sheet, not report.search) for sheet in report.sheets]
        for packed, unread in results:
            blobs |= packed
            notes += unread
    for number, found in enumerate(report.histories):
        blobs[f"history-{number}"] = pages.packed({"nights": found.nights, "trends": found.trends})
    return blobs | {"report": pages.packed(contents)}, notes, leads


def page(report: Report) -> str:
    blobs, notes, leads = _blobs(report)
    return pages.render(
        "report.html",
        title=report.headline(),
        scripts=_SCRIPTS,
        styles=("page", "report", "heatmap", "cell"),
        blobs=blobs,
        report=report,
        notes=tuple(dict.fromkeys(notes)),
        shades={"light": marks.LIGHT, "dark": marks.DARK, "strong": marks.STRONG},
        shade=marks.shade,
        shade_of_finding=marks.shade_of_finding,
        mark_of_finding=marks.of_finding,
        overhead_marks=overheads_table.marks,
        tally=_tally,
        leads=leads,
        lead_of_history=lead.of_history,
        patch_lines=series.lines,
        in_words=lambda found: [one.in_words() for one in found],
        percent=percent,
        figure=figure,
    )
