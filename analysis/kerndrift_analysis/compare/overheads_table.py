"""Overheads laid out once, for the terminal, the page and Markdown."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..base.text import few, figure
from .cell_text import MISSING, change_mark
from .overheads import Overhead


def marks(one: Overhead | None) -> tuple[str, str]:
    """Return the cost and the slowdown as a cell shows them."""
    if not one:
        return "", ""
    if one.slowdown is None:
        return MISSING.get(one.status, "n/a"), ""
    cost = "" if one.cost is None else figure(one.cost)
    return cost, change_mark(one.slowdown, one.verdict) + "!" * bool(one.dropped)


def _place(one: Overhead) -> tuple[str, str]:
    """Return the tracer and the experiment: bpftrace-kprobe is bpftrace's kprobe."""
    tracer = one.control.removesuffix("-control")
    return tracer, one.benchmark.removeprefix(f"{tracer}-")


@dataclass(frozen=True)
class Table:
    corner: str
    rows: list[str]
    columns: dict[str, list[Overhead | None]]
    variants: dict[str, list[Overhead]]
    """By label."""

    def units(self) -> dict[str, str]:
        """Return each column's, if they differ."""
        units = {
            heading: " and ".join(dict.fromkeys(one.unit for one in column if one and one.unit))
            for heading, column in self.columns.items()
        }
        return units if len(set(units.values()) - {""}) > 1 else {}

    def _all(self) -> list[Overhead]:
        return [one for own in self.variants.values() for one in own]

    def caption(self) -> str:
        units = " or ".join(dict.fromkeys(one.unit for one in self._all() if one.unit))
        where = f" on {next(iter(self.variants))}" * (len(self.variants) == 1)
        return (
            f"Cost per event{f' in {units}' * bool(units)}{where}, and slowdown against the control"
        )

    def key(self) -> str:
        verdicts = {one.verdict for one in self._all()}
        meanings = {
            "= no slower than its control": "unchanged" in verdicts,
            "? inconclusive": "inconclusive" in verdicts,
            "! dropped events, which cost less than kept ones": any(o.dropped for o in self._all()),
        }
        return ", ".join(text for text, used in meanings.items() if used)

    def remarks(self) -> list[str]:
        """Return why cells are empty or undecided, and what was dropped."""
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for label, own in self.variants.items():
            for one in own:
                if one.dropped:
                    groups[f"dropped {figure(one.dropped)} events"].append((one.benchmark, label))
                if one.verdict in ("inconclusive", "missing"):
                    groups[one.reason].append((one.benchmark, label))
        lines = []
        for reason, group in groups.items():
            names, labels = (list(dict.fromkeys(part)) for part in zip(*group, strict=True))
            where = f" on {few(labels, 'variant')}" * (len(self.variants) > 1)
            lines.append(f"{few(names, 'benchmark')}{where}: {reason}")
        return lines


def table(found: Sequence[list[Overhead]], labels: Sequence[str]) -> Table | None:
    """Set tracers side by side if there is one variant, and otherwise the variants."""
    variants = {label: own for label, own in zip(labels, found, strict=True) if own}
    if not variants:
        return None
    alone = len(variants) == 1
    cells = {
        _place(one) if alone else (label, one.benchmark): one
        for label, own in variants.items()
        for one in own
    }
    headings = list(dict.fromkeys(heading for heading, _ in cells))
    rows = list(dict.fromkeys(row for _, row in cells))
    columns = {heading: [cells.get((heading, row)) for row in rows] for heading in headings}
    return Table("experiment" if alone else "benchmark", rows, columns, variants)
