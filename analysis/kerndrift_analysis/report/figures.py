"""The report's figures as SVG or PNG, for a paper."""

import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ..base.text import percent, printable
from . import marks, views
from .bars import Panel
from .document import Report, Sheet
from .trends import Trend, Trends

_CELL = 0.56, 0.21
"""Width and height, in inches."""
_MOST_TRENDS = 12
_MOST_PIXELS = 16_000
_INK, _GREY = "#1c2128", "#6b7480"
_SLOWER, _FASTER = marks.LIGHT["slower"][3], marks.LIGHT["faster"][3]
# Fill, hatch and text.
_PLAIN = {
    "level": ("white", "", _GREY),
    "unchanged": ("#f0f1f3", "", _GREY),
    "inconclusive": ("white", "/////", _INK),
    "skipped": ("white", ".....", _INK),
    "failed": (_INK, "", "white"),
    "not-applicable": ("white", "xxxx", _GREY),
}


def _look(shade: str) -> tuple[str, str, str]:
    if shade in _PLAIN:
        return _PLAIN[shade]
    verdict, step = shade.split("-")
    return marks.LIGHT[verdict][int(step)], "", "white" if int(step) >= marks.STRONG else _INK


def _tile(axes: Axes, column: int, row: float, text: str, shade: str) -> None:
    fill, hatch, ink = _look(shade)
    corner = column - 0.48, row - 0.45
    axes.add_artist(Rectangle(corner, 0.96, 0.9, fc=fill, hatch=hatch, ec="#d0d4da", lw=0))
    axes.text(column, row, text, ha="center", va="center_baseline", color=ink, fontsize=7)


def _rows(sheet: Sheet) -> int:
    return len(sheet.map.benchmarks) + sum(line.varies() for line in sheet.timelines)


def _heat_map(axes: Axes, sheet: Sheet, metric: str, title: str, named: bool = True) -> None:
    heat, view = sheet.map, sheet.map.shown(metric)
    columns = views.columns(heat, view)
    for column, own in enumerate(columns):
        for row, look in enumerate(own.looks):
            _tile(axes, column, row, look.text, look.shade)
    names, places = list(heat.benchmarks), [float(n) for n in range(len(heat.benchmarks))]
    for line in (line for line in sheet.timelines if line.varies() and not title):
        names.append(line.title)
        places.append(len(names) - 0.3)
        for column, state in enumerate(line.states):
            if state == line.costs_when:
                axes.add_artist(Rectangle((column - 0.5, places[-1] - 0.2), 1, 0.4, fc=_GREY, lw=0))
            elif state == "unknown":
                axes.text(column, places[-1], "?", ha="center", va="center", color=_GREY)
    headings = [printable(label) for label in heat.short_labels()]
    if len({column.unit for column in columns} - {""}) > 1:
        units = (f" ({printable(column.unit)})" * bool(column.unit) for column in columns)
        headings = [heading + unit for heading, unit in zip(headings, units, strict=True)]
    slanted = max(map(len, headings)) > 7
    axes.set(xlim=(-0.5, len(headings) - 0.5), ylim=(max(places, default=0) + 0.5, -0.5))
    axes.xaxis.tick_top()
    axes.set_xticks(
        range(len(headings)), headings, rotation=50 * slanted, ha="left" if slanted else "center"
    )
    axes.set_yticks(places, [printable(name) * named for name in names])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("\n".join(map(printable, filter(None, [title, heat.caption(view)]))), loc="left")


def _with_legend(figure: Figure, width: float) -> Figure:
    keys = [
        Patch(fc=_look(shade)[0], hatch=_look(shade)[1], ec="#d0d4da", label=text)
        for shade, text in marks.legend()
    ]
    columns = 8 if width > 5 else 5
    # Matplotlib fills a legend column by column.
    across = [key for start in range(columns) for key in keys[start::columns]]
    figure.legend(handles=across, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
    return figure


def _map(report: Report, metric: str) -> Figure:
    sheet = report.sheets[0]
    width = _CELL[0] * len(sheet.map.sides)
    figure = Figure(figsize=(width, _CELL[1] * (_rows(sheet) + 1)))
    _heat_map(figure.add_axes((0, 0, 1, 1)), sheet, metric, "")
    return _with_legend(figure, width)


def _machines(report: Report, metric: str) -> Figure:
    first, count = report.machines[0].map, len(report.machines)
    own = _CELL[0] * len(first.sides)
    each = max(own + 0.3, 4.5)
    figure = Figure(figsize=(each * count, _CELL[1] * len(first.benchmarks)))
    for number, sheet in enumerate(report.machines):
        axes = figure.add_axes((number / count, 0, own / each / count, 1))
        _heat_map(axes, sheet, metric, f"{sheet.map.title}: {sheet.machines()}"[:70], not number)
    return _with_legend(figure, each * count)


def _panel(axes: Axes, panel: Panel) -> None:
    for place, bar in enumerate(panel.bars):
        if bar.change is None:
            axes.text(place, 0, "n/a", ha="center", va="bottom", color=_GREY, fontsize=5)
            continue
        decided = bar.verdict in ("slower", "faster")
        colour = (_SLOWER if bar.verdict == "slower" else _FASTER) if decided else "white"
        hatch = "/////" * (bar.verdict == "inconclusive")
        axes.bar(place, bar.change, 0.7, fc=colour, ec=_GREY, hatch=hatch, lw=0.3 * (not decided))
        if bar.modelled is not None:
            axes.plot(place, bar.modelled, "D", color=_INK, markersize=2.5)
    axes.set_title(printable(f"{panel.title}: {panel.meaning}"), loc="left", wrap=True)
    axes.axhline(0, color=_GREY, lw=0.5)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: percent(round(value, 9))))
    axes.set_xticks(range(len(panel.bars)), [printable(bar.benchmark) for bar in panel.bars])
    axes.tick_params(axis="x", labelrotation=90)
    axes.label_outer()


def _costs(report: Report, metric: str) -> Figure:
    every = next(sheet.panels for sheet in report.sheets if sheet.panels)
    panels = [panel for panel in every if panel.extent()] or every
    size = max(7, 0.24 * len(panels[0].bars)), 1.05 * len(panels) + 1
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)
    for axes, panel in zip(grid.flat, panels, strict=True):
        _panel(axes, panel)
    units = " and ".join(dict.fromkeys(panel.unit for panel in panels if panel.unit))
    modelled = any(bar.modelled is not None for panel in panels for bar in panel.bars)
    key = f"Change in {units or 'cost'}. Hatched bars are inconclusive"
    figure.supxlabel(printable(key + ", and diamonds are modelled time" * modelled), size=8)
    return figure


def _trend(axes: Axes, trend: Trend, nights: Sequence[str]) -> None:
    for line in trend.lines:
        reference = [float("nan") if value is None else value for value in line.reference]
        axes.plot(line.nights, reference, color=_GREY, lw=0.6, ls=":")
        axes.plot(line.nights, line.head, ".-", color=_INK, lw=0.8, markersize=2)
    for finding in trend.findings:
        colour = _SLOWER if finding.verdict == "slower" else _FASTER
        colour = _GREY if finding.kind == "machine" else colour
        place = nights.index(finding.night)
        axes.axvline(place, color=colour, lw=0.8, ls="-" if finding.kind == "step" else "--")
        text = f" {finding.kind} {marks.of_finding(finding)}"
        axes.text(place, 0.03, text, color=colour, transform=axes.get_xaxis_transform())
    title = f"{trend.benchmark} on {trend.series}, in {trend.unit}; the reference is dotted"
    axes.set_title(printable(title), loc="left")
    places = range(0, len(nights), max(1, len(nights) // 6))
    axes.set_xticks(places, [printable(nights[place]) for place in places])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: marks.brief(value)))
    axes.label_outer()


def _history(report: Report, metric: str) -> Figure:
    found: Trends = report.histories[0]
    shown = ([trend for trend in found.trends if trend.findings] or found.trends)[:_MOST_TRENDS]
    figure = Figure(figsize=(7.5, 1.4 * len(shown) + 0.4), layout="constrained")
    grid = figure.subplots(max(1, len(shown)), sharex=True, squeeze=False)
    for axes, trend in zip(grid.flat, shown, strict=False):
        _trend(axes, trend, found.nights)
    return figure


def _sizes(report: Report, metric: str) -> Figure:
    every = [(sheet, one) for sheet in report.sheets for one in sheet.curves if one.by_size]
    shown = every[:_MOST_TRENDS]
    figure = Figure(figsize=(5, 2.8 * len(shown)), layout="constrained")
    for axes, (sheet, one) in zip(
        figure.subplots(len(shown), squeeze=False).flat, shown, strict=True
    ):
        for curve in one.curves:
            sizes, values, _ = zip(*curve.points, strict=True)
            axes.loglog(
                sizes,
                values,
                "o-",
                markersize=3,
                label=" " + printable(sheet.map.labels[curve.side]),
            )
        axes.set(xlabel=printable(one.parameter.lower()), ylabel=printable(one.unit))
        axes.set_title(printable(one.name), loc="left")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: marks.brief(value)))
        axes.legend()
    return figure


_FIGURES: dict[str, Callable[[Report, str], Figure]] = {
    "map": _map,
    "costs": _costs,
    "sizes": _sizes,
    "machines": _machines,
    "history": _history,
}


def draw(report: Report, name: str, metric: str, file_format: str) -> bytes:
    """Return one of `report.figures()`. The same results give the same bytes."""
    stream = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        # Dollar signs in a label are no formula.
        matplotlib.rc("text", parse_math=False)
        matplotlib.rc("svg", fonttype="none", hashsalt="kerndrift")
        matplotlib.rc("font", size=7.5)
        matplotlib.rc("axes", titlesize=8.5)
        matplotlib.rc("axes.spines", top=False, right=False)
        matplotlib.rc("legend", frameon=False, fontsize=7, columnspacing=1.2)
        matplotlib.rc("hatch", linewidth=0.6)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _FIGURES[name](report, metric)
        figure.savefig(
            stream,
            format=file_format,
            dpi=min(200, _MOST_PIXELS / max(figure.get_size_inches())),
            bbox_inches="tight",
            metadata={"Date": None, "Creator": None} if file_format == "svg" else None,
        )
    return stream.getvalue()
