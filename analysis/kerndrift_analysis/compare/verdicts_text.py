"""A comparison as a table of benchmarks by kernels, then the largest changes in words."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from ..base.groups import grouped
from ..base.terminal import paragraph, print_columns, section
from ..base.text import few, figure, limited, percent, plain, plural
from ..formats.records import Result
from . import overheads_table
from .cell_text import MISSING, change_mark
from .patches import listed
from .sides import Side
from .verdicts import Cell, Comparison

_LONGEST_LABEL = 16
_SUMMARY_LINES = 8
_MINOR = 0.02
_STYLES = {"slower": "bold red", "faster": "cyan", "unchanged": "dim", "inconclusive": "yellow"}


def _per_operation(unit: str) -> str:
    return unit if "/" in unit else f"{unit} per operation"


def _other_metrics(name: str, results: list[Result]) -> list[str]:
    """Return an app's latencies, which have no column."""
    figures = [
        f"{key} {figure(statistics.median_low(r.metrics[key].value for r in results))} {m.unit}"
        for key, m in results[0].metrics.items()
        if key.startswith("latency")
    ]
    return [f"{name}: {', '.join(figures)}"] if figures else []


def print_figures(out: Console, side: Side) -> None:
    """Print a variant that has nothing to be compared with."""
    proof = side.proof()
    if reason := proof.inapplicable if side.boots else side.variant.unavailable:
        paragraph(out, f"{side.name} was not measured: {reason}")
    if reason or proof.failure or not side.environments:
        return
    first = side.environments[0]
    external = any(result.external for boot in side.boots for result in boot.benchmarks)
    heading = "count" if side.counted else "figure" if external else "K-best"
    rows = [["benchmark", heading, "median", "p99", "spread"]]
    remarks, units, shown = [], set(), set()
    for task in side.run.lock.benchmarks:
        results = side.results(task.name)
        metrics = [result.metrics[result.primary] for result in results if result.status == "ok"]
        if len(metrics) < len(results) or not metrics:
            bad = next((result for result in results if result.status != "ok"), None)
            rows.append([task.name, bad.status if bad else "not run", "", "", ""])
            remarks += [f"{task.name}: {bad.reason}"] if bad and bad.status == "skipped" else []
            continue
        shown.add(task.name)
        units.add(_per_operation(metrics[0].unit))
        values = [metric.value for metric in metrics]
        columns = (values, [m.median or 0 for m in metrics], [m.p99 or 0 for m in metrics])
        remarks += _other_metrics(task.name, results)
        spread = (max(values) - min(values)) / (min(values) or 1)
        middles = map(statistics.median_low, columns)
        rows.append([task.name, *(figure(middle) if middle else "" for middle in middles)])
        rows[-1].append(percent(spread).lstrip("+") if len(values) > 1 else "")
        if not all(metric.converged for metric in metrics):
            remarks.append(f"{task.name}: K-best did not converge; its minimum is shown")
    gave = sum(any(r.status == "ok" and r.name in shown for r in b.benchmarks) for b in side.boots)
    basis = f", the middle of {plural(gave, 'boot')}" * bool(gave)
    paragraph(
        out,
        f"{side.name}{f' (Linux {first.release})' * bool(first.release)} "
        f"on target {side.variant.target}: "
        f"{', '.join(sorted(units)) or 'nothing'}{basis}",
    )
    print_columns(out, [[plain(text) for text in column] for column in zip(*rows, strict=True)])
    section(out, "Remarks", remarks)


class _Labels:
    """Short column headings, with a key for the names that cannot be shortened."""

    def __init__(self) -> None:
        self.keys: dict[str, str] = {}

    def of(self, name: str, base: str = "") -> str:
        short = name.removeprefix(f"{base},").removeprefix("debian:")
        if len(short) <= _LONGEST_LABEL:
            return short
        return self.keys.setdefault(name, f"[{len(self.keys) + 1}]")


def _mark(cell: Cell) -> Text:
    if cell.change is None:
        return Text(MISSING[cell.status], style="bold red" if cell.status == "failed" else "dim")
    text = change_mark(cell.change, cell.verdict)
    return Text(text + "!" * bool(cell.tails), style=_STYLES[cell.verdict])


def _modelled_mark(cell: Cell) -> Text:
    return Text(f"~{percent(cell.modelled.change)}" if cell.modelled else "", style="italic")


def _marks(cells: list[Cell]) -> list[Text]:
    """Return a column's changes, with the modelled ones aligned beside them."""
    modelled = [_modelled_mark(cell) for cell in cells]
    width = max(len(text) for text in modelled)
    return [
        _mark(cell) + Text(" " * (width + 1 - len(text))) + text if width else _mark(cell)
        for cell, text in zip(cells, modelled, strict=True)
    ]


def _print_table(out: Console, cells: tuple[Cell, ...]) -> None:
    by_pair = grouped(((cell.base, cell.new), cell) for cell in cells)
    labels = _Labels()
    rows = next(iter(by_pair.values()))
    columns = [[Text("benchmark"), Text("against"), *(plain(cell.benchmark) for cell in rows)]]
    for (base, new), column in by_pair.items():
        heading = [plain(labels.of(new, base)), plain(labels.of(base))]
        columns.append([*heading, *_marks(column)])
    if len(by_pair) == 1:
        for place, title in ((1, "base"), (2, "new")):
            values = ((cell.base_value, cell.new_value)[place - 1] for cell in rows)
            figures = (Text("" if value is None else figure(value)) for value in values)
            columns.insert(place, [Text(title), Text(""), *figures])

    units = " and ".join(dict.fromkeys(_per_operation(cell.unit) for cell in cells if cell.unit))
    paragraph(out, f"Change in {units or 'cost'}: + is slower, - is faster")
    print_columns(out, columns, header_rows=2)
    out.print()
    paragraph(out, "= unchanged, ? inconclusive, skip skipped, n/a cannot be compared")
    if any(cell.tails for cell in cells):
        paragraph(out, "! the median or the tail changed, which K-best does not show")
    if any(cell.modelled for cell in cells):
        paragraph(out, "~ modelled cycles, where costly events differ: an estimate, not a time")
    for name, key in labels.keys.items():
        paragraph(out, f"{key} is {name}")


def in_words(cell: Cell) -> str:
    assert cell.change is not None and cell.base_value and cell.new_value
    size = percent(cell.change).lstrip("+-")
    base, new = cell.base, cell.new
    if base == new:
        base, new = "the base run", f"{new} in the new run"
    if cell.verdict in ("slower", "faster"):
        degree = f"{'0' * size.startswith('.')}{size} " if cell.change else ""
        claim = f"is {degree}{cell.verdict} on {new} than on {base}"
    else:
        claim = f"is {cell.verdict} between {base} and {new}"
    text = f"{cell.benchmark} {claim}: {figure(cell.base_value)} to {figure(cell.new_value)}"
    modelled = f", {percent(cell.modelled.change)} in modelled cycles" if cell.modelled else ""
    return f"{text} {cell.unit}{modelled}" + f" ({cell.reason})" * bool(cell.reason)


def _weight(cell: Cell) -> float:
    """Return how much a change matters. A few instructions can be hundreds of cycles."""
    changes = [cell.change or 0, cell.modelled.change if cell.modelled else 0]
    return max(abs(math.log1p(change)) for change in changes)


def _largest(cells: Iterable[Cell], verdict: str) -> list[str]:
    """Describe each benchmark's largest change, the largest first."""
    ranked = sorted((cell for cell in cells if cell.verdict == verdict), key=_weight, reverse=True)
    leading: dict[str, Cell] = {}
    for cell in ranked:
        leading.setdefault(cell.benchmark, cell)
    most = _SUMMARY_LINES if verdict == "slower" else _SUMMARY_LINES // 2
    shown = ranked if len(ranked) <= most else list(leading.values())[:most]
    major = [cell for cell in shown if _weight(cell) >= _MINOR]
    lines = [in_words(cell) for cell in (shown if len(major) < 3 else major)]
    if rest := len(ranked) - len(lines):
        lines.append(f"and {rest} more in the table")
    return lines


def _tails(cells: Iterable[Cell]) -> list[str]:
    return [
        f"the {shift.statistic} of {cell.benchmark} is {percent(shift.change).lstrip('+-')} "
        f"{shift.verdict} on {cell.new} than on {cell.base}: {figure(shift.base_value)} to "
        f"{figure(shift.new_value)} {cell.unit}"
        for cell in cells
        for shift in cell.tails
    ]


def _grouped_reasons(cells: Iterable[Cell]) -> list[str]:
    groups = grouped((cell.reason, cell) for cell in cells)
    lines = []
    for reason, group in groups.items():
        names = list(dict.fromkeys(cell.benchmark for cell in group))
        variants = list(dict.fromkeys(cell.new for cell in group))
        lines.append(f"{few(names, 'benchmark')} on {few(variants, 'variant', 1)}: {reason}")
    return limited(lines, _SUMMARY_LINES, " reasons; see --json")


def _exercised(cells: tuple[Cell, ...]) -> list[str]:
    groups = grouped(
        ((cell.new, cell.exercised), cell.benchmark) for cell in cells if cell.exercised is not None
    )
    several = len({variant for variant, _ in groups}) > 1
    return [
        f"{', '.join(names)}{f' on {variant}' * several}: {listed(ran) or 'not exercised'}"
        for (variant, ran), names in sorted(groups.items(), key=lambda group: not group[0][1])
    ]


def _print_overheads(out: Console, table: overheads_table.Table) -> None:
    labels, units = _Labels(), table.units()
    columns = [[Text(table.corner), *[Text("")] * bool(units), *map(plain, table.rows)]]
    for heading, cells in table.columns.items():
        marks = list(map(overheads_table.marks, cells))
        width = max(len(slowdown) for _, slowdown in marks)
        above = [labels.of(heading), *([units[heading]] if units else [])]
        figures = (Text.assemble(cost, (f" {slow:>{width}}", "dim")) for cost, slow in marks)
        columns.append([*map(plain, above), *figures])
    out.print()
    paragraph(out, table.caption())
    print_columns(out, columns, header_rows=1 + bool(units))
    keys = [table.key(), *(f"{key} is {name}" for name, key in labels.keys.items())]
    if lines := [*filter(None, keys), *table.remarks()]:
        out.print()
        for line in lines:
            paragraph(out, line)


def print_comparison(
    out: Console, comparison: Comparison, lone: list[Side], overheads: overheads_table.Table | None
) -> None:
    """Print the variants that are in no pair, then the table and what it means."""
    cells = comparison.comparisons
    for index, side in enumerate(lone):
        print_figures(out, side)
        if cells or index + 1 < len(lone):
            out.print()
    if cells:
        _print_table(out, cells)
        largest = {verdict: _largest(cells, verdict) for verdict in ("slower", "faster")}
        sizes = {
            verdict: max((_weight(c) for c in cells if c.verdict == verdict), default=0)
            for verdict in largest
        }
        # Slowdowns lead, unless they are trifles beside a real gain.
        for verdict in sorted(largest, key=lambda verdict: sizes[verdict] < _MINOR):
            section(out, verdict.capitalize(), largest[verdict])
        section(out, "Beyond K-best", _tails(cells))
        section(out, "Changed functions that ran", _exercised(cells))
        undecided = (cell for cell in cells if cell.verdict == "inconclusive")
        section(out, "Inconclusive", _grouped_reasons(undecided))
        missing = (c for c in cells if c.verdict == "missing" and c.status != "failed")
        section(out, "Not compared", _grouped_reasons(missing))
    if overheads:
        _print_overheads(out, overheads)
    section(out, "Notes", comparison.notes)
    section(out, "Failed", comparison.failures)
    if cells:
        tally = Counter(cell.verdict for cell in cells).most_common()
        out.print()
        paragraph(out, ", ".join(f"{number} {verdict}" for verdict, number in tally))
