"""The figures of configs that attach BPF programs, for the terminal."""

from collections.abc import Iterator

from rich.console import Console

from ..base.terminal import print_columns, section
from ..base.text import figure, percent, plain
from ..formats.records import Cost
from .attachments import Attachment, Firings

_WAYS = {"kprobe_multi": " (functions by kprobe_multi)", "kprobe": " (a kprobe for each function)"}


def _cost(cost: Cost | None) -> str:
    if not cost:
        return "not measured"
    return f"{cost.value / 1e6:,.1f} " + ("ms" if cost.unit == "ns" else f"M {cost.unit}")


def _count(value: float | None) -> str:
    return "unknown" if value is None else figure(value)


def _lines(one: Attachment) -> Iterator[str]:
    more = " and others" * (one.refused > len(one.refused_names))
    named = f": {', '.join(one.refused_names)}{more}" * bool(one.refused)
    yield f"{one.probes:,} attached{_WAYS.get(one.way, '')}, {one.refused:,} refused{named}."
    if one.unmatched:
        yield f"Not in this kernel: {', '.join(one.unmatched)}."
    yield f"Attaching: {_cost(one.attach)}. Detaching: {_cost(one.detach)}."
    counts = {"firings": one.firings, "dropped": one.dropped, "missed": one.missed}
    yield "In a boot: " + ", ".join(f"{name} {_count(n)}" for name, n in counts.items()) + "."
    if one.unreturned:
        yield f"Function entries whose return was not seen: {figure(one.unreturned)}."
    if one.busiest:
        name, firings = max(one.busiest.items(), key=lambda entry: entry[1])
        yield f"{_count(one.fired)} probes fired, {name} the most: {firings:,} times."
    if one.benchmarks and all(row.per_operation == 0 for row in one.benchmarks):
        yield "Nothing fired in a typical sample of any benchmark."


def _row(row: Firings) -> tuple[str, ...]:
    doubt = "?" * (row.verdict != "slower")
    cost = "" if row.cost_per_event is None else f"{row.cost_per_event:,.0f}{doubt}"
    slowdown = "" if row.slowdown is None else percent(row.slowdown)
    return row.benchmark, _count(row.per_operation), slowdown, cost, row.unit * bool(cost)


def print_attachments(out: Console, found: list[Attachment]) -> None:
    several_runs = len({one.run for one in found}) > 1
    doubtful = False
    for one in found:
        section(out, f"Probes of {one.variant}" + f" in {one.run}" * several_runs, _lines(one))
        if rows := [_row(row) for row in one.benchmarks if row.per_operation != 0]:
            heading = ("benchmark", "firings/op", "slowdown", "cost/event", "")
            print_columns(out, [list(map(plain, c)) for c in zip(heading, *rows, strict=True)])
            doubtful |= any(row[3].endswith("?") for row in rows)
    if doubtful:
        out.print("\n? The benchmark was not shown to be slower, so this may be noise.")
