"""Name the benchmarks that stand for a workload, from its strace -c or perf trace -s summary."""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from kerndrift.host.paths import data_dir
from kerndrift.spec import tomlfile
from kerndrift_analysis.base import inputs
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import console, plain
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.suggest import summaries
from kerndrift_analysis.suggest.summaries import Row, Table

from ..common import percentage, print_json

_Basis = Literal["time", "calls"]
_Match = Literal["exact", "near", "none"]

_UNSEEN = (
    "Page faults and context switches do not show in these summaries. Count them with perf stat "
    "-e faults,cs; if there are many, add --bench '*fault,context-switch'."
)
_PERCENT = "% time"
_WAITING_WORTH_A_NOTE = 0.1
_UNCOVERED_NAMED = 8
# strace's CPU times advance by scheduler ticks, so a few of those can decide a short run's ranking.
_SHORT_SECONDS = 0.05


class Group(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    benchmarks: tuple[str, ...]
    calls: tuple[str, ...] = ()
    near: tuple[str, ...] = ()
    also: dict[str, tuple[str, ...]] = {}
    caveat: str = ""


class Coverage(Struct, frozen=True, kw_only=True):
    blocking: frozenset[str]
    may_block: frozenset[str]
    groups: tuple[Group, ...]

    def matches(self) -> dict[str, _Match]:
        near: dict[str, _Match] = {name: "near" for group in self.groups for name in group.near}
        return near | {name: "exact" for group in self.groups for name in group.calls}


class _Call(Struct, frozen=True, kw_only=True):
    name: str
    calls: int | None
    seconds: float | None
    share: float
    match: _Match


class _Cover(Struct, frozen=True, kw_only=True):
    benchmarks: list[str]
    calls: list[str]
    share: float
    suggested: bool
    caveat: str


class _Advice(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    tool: str
    ranked_by: _Basis
    column: str
    """The heading of the column that decided."""
    wall_time: bool
    """Whether that column is known to count waiting."""
    calls: list[_Call]
    groups: list[_Cover]
    shares: dict[_Match, float]
    uncovered: list[str]
    left_out: list[str]
    notes: list[str]
    benchmarks: list[str]
    command: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a summary, or - for standard input")
    add(
        "--least",
        type=percentage,
        default=1.0,
        metavar="PERCENT",
        help="leave out benchmarks that cover less than this (1)",
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.least > 100:
        raise InputError(f"bad --least {arguments.least:g}. Give a percentage from 0 to 100.")
    tables = [table for name in dict.fromkeys(arguments.files) for table in _read(name)]
    advice = _advise(tables, coverage(), arguments.least / 100)
    if arguments.json:
        print_json(advice)
    else:
        _print(advice, arguments.least / 100)
    return 0


def coverage() -> Coverage:
    return tomlfile.read(data_dir("configs") / "syscalls/coverage.toml", Coverage, "coverage table")


def _read(name: str) -> list[Table]:
    source = "standard input" if name == "-" else name
    try:
        if name == "-":
            with open(0, "rb", closefd=False) as stream:
                data = stream.read(summaries.LARGEST + 1)
        else:
            data = inputs.read(Path(name), summaries.LARGEST)
        data = inputs.unpacked(data, summaries.LARGEST)
    except (OSError, inputs.Unreadable) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot read {source}: {reason}. Name a summary.") from error
    return summaries.parse(data, source)


def _seconds(row: Row, column: str) -> float | None:
    return row.seconds if column == "seconds" else dict(row.others).get(column)


def _weigh(rows: list[Row], tables: list[Table]) -> tuple[str, list[float]]:
    """Return the column to rank by, the best that every table has, and each row's amount in it."""
    # CPU time comes before wall time, which counts waiting, and totals before rounded averages.
    others = sorted(dict(tables[0].rows[0].others), key=summaries.is_average)
    for column in ("seconds", _PERCENT, *others, "calls"):
        if column == _PERCENT:
            # Percentages of different wholes cannot be added.
            amounts = [row.percent if len(tables) == 1 else None for row in rows]
        else:
            amounts = [row.calls if column == "calls" else _seconds(row, column) for row in rows]
        if not rows or (None not in amounts and any(amounts)):
            return column, [amount or 0 for amount in amounts]
    sources = ", ".join(dict.fromkeys(table.source for table in tables))
    raise InputError(
        f"cannot rank the calls in {sources}: there are neither times nor numbers of calls to "
        "add up. Run strace -c without -U."
    )


def _rank(tables: list[Table], known: Coverage) -> tuple[str, list[_Call]]:
    rows = [row for table in tables for row in table.rows if row.name not in known.blocking]
    column, amounts = _weigh(rows, tables)
    whole = math.fsum(amounts)
    by_name = defaultdict(list)
    for row, amount in zip(rows, amounts, strict=True):
        by_name[row.name].append((row, amount))
    matches = known.matches()
    counted = all(row.calls is not None for row in rows)
    clock = "seconds" if column in (_PERCENT, "calls") else column
    timed = all(_seconds(row, clock) is not None for row in rows)
    calls = [
        _Call(
            name=name,
            calls=sum(row.calls or 0 for row, _ in parts) if counted else None,
            seconds=round(sum(_seconds(row, clock) or 0 for row, _ in parts), 9) if timed else None,
            share=math.fsum(amount for _, amount in parts) / whole,
            match=matches.get(name, "none"),
        )
        for name, parts in by_name.items()
    ]
    return column, sorted(calls, key=lambda call: (-call.share, -(call.calls or 0), call.name))


def _share(calls: Iterable[_Call]) -> float:
    return round(math.fsum(call.share for call in calls), 12)


def _covers(calls: list[_Call], known: Coverage, least: float) -> list[_Cover]:
    made = {call.name for call in calls}
    calls = [call for call in calls if call.match != "none"]
    covers = [
        _Cover(
            benchmarks=[*group.benchmarks, *(b for b, by in group.also.items() if made & set(by))],
            calls=[call.name for call in covered],
            share=_share(covered),
            suggested=_share(covered) >= least,
            caveat=group.caveat,
        )
        for group in known.groups
        if (covered := [call for call in calls if call.name in group.calls + group.near])
    ]
    return sorted(covers, key=lambda cover: -cover.share)


def _notes(tables: list[Table], column: str, calls: list[_Call], known: Coverage) -> list[str]:
    notes = [
        f"{source} is cut short or lost events, so the shares are of what is there."
        for source in dict.fromkeys(table.source for table in tables if not table.complete)
    ]
    waiting = [c for c in calls if c.name in known.may_block and c.share >= _WAITING_WORTH_A_NOTE]
    if column == "calls":
        notes.append(
            "Times are missing or zero, so the calls are ranked by their number. "
            "Trace a longer run, with strace's default columns."
        )
    elif waiting:
        when = "perf trace counts" if tables[0].tool == summaries.PERF else "With -w, strace counts"
        when = f"The column {column} counts" if "wall" in column else when
        notes.append(
            f"{when} time spent waiting, which may be most of "
            f"{', '.join(call.name for call in waiting)}. Plain strace -c counts CPU time."
        )
    if column not in ("seconds", _PERCENT, "calls"):
        rounded = ", times the number of calls" * summaries.is_average(column)
        what = "wall time" if "wall" in column else "time"
        notes.append(f"Ranked by {what}, from the column {column}{rounded}.")
    elif column != "calls" and any("wall" in title for title, _ in tables[0].rows[0].others):
        notes.append(f"Ranked by the column {column}, and not by wall time, which counts waiting.")
    if 0 < (seconds := sum(call.seconds or 0 for call in calls)) < _SHORT_SECONDS:
        notes.append(
            f"The calls took only {seconds * 1000:.2g} ms, so the shares are rough. "
            "Trace a longer run."
        )
    return [*notes, _UNSEEN]


def _advise(tables: list[Table], known: Coverage, least: float) -> _Advice:
    first = tables[0]
    if other := next((table for table in tables if table.tool != first.tool), None):
        raise InputError(
            f"cannot add {first.tool}'s times in {first.source} to {other.tool}'s in "
            f"{other.source}: they measure different things. Give one kind at a time."
        )
    column, calls = _rank(tables, known)
    covers = _covers(calls, known, least)
    chosen = list(dict.fromkeys(b for cover in covers if cover.suggested for b in cover.benchmarks))
    matches: tuple[_Match, ...] = ("exact", "near", "none")
    return _Advice(
        tool=first.tool,
        ranked_by="calls" if column == "calls" else "time",
        column="total" if (first.tool, column) == (summaries.PERF, "seconds") else column,
        wall_time="wall" in column or (first.tool, column) == (summaries.PERF, "seconds"),
        calls=calls,
        groups=covers,
        shares={match: _share(c for c in calls if c.match == match) for match in matches},
        uncovered=[call.name for call in calls if call.match == "none"],
        left_out=sorted({row.name for table in tables for row in table.rows} & known.blocking),
        notes=_notes(tables, column, calls, known),
        benchmarks=chosen,
        command=f"kerndrift run --bench {','.join(chosen)}" if chosen else None,
    )


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _print(advice: _Advice, least: float) -> None:
    from kerndrift_analysis.base.terminal import paragraph, section

    out = console()
    whole = "system-call time" if advice.ranked_by == "time" else "system calls"
    whole = "wall time in system calls" if advice.wall_time else whole
    shares = {match: _percent(share) for match, share in advice.shares.items()}
    if advice.calls:
        paragraph(
            out,
            f"Of this workload's {whole}, benchmarks cover {shares['exact']} with the same call, "
            f"{shares['near']} with a near one (~), and {shares['none']} not at all.",
        )
    else:
        paragraph(out, "This workload only waited. Trace its children too, with strace -f -c.")

    def shown(calls: Iterable[_Call]) -> str:
        return ", ".join(f"{'~' * (c.match == 'near')}{c.name} {_percent(c.share)}" for c in calls)

    suggested = [cover for cover in advice.groups if cover.suggested]
    if suggested:
        from rich.table import Table as Grid

        grid = Grid.grid(padding=(0, 2))
        grid.add_column(justify="right", no_wrap=True)
        grid.add_column(overflow="fold")
        grid.add_column(overflow="fold")
        grid.add_row("share", "benchmarks", "calls", style="bold")
        for cover in suggested:
            calls = shown(call for call in advice.calls if call.name in cover.calls)
            grid.add_row(*map(plain, (_percent(cover.share), ", ".join(cover.benchmarks), calls)))
        out.print()
        out.print(grid)

    missed = [call for call in advice.calls if call.match == "none"]
    named = max(_UNCOVERED_NAMED, sum(call.share >= least for call in missed))
    rest = missed[named:]
    more = f", and {len(rest)} more with {_percent(_share(rest))}" * bool(rest)
    section(out, "No benchmark covers", [shown(missed[:named]) + more] * bool(missed))

    notes = []
    if advice.left_out:
        notes.append(f"Left out, as their sole purpose is to block: {', '.join(advice.left_out)}.")
    if minor := [cover.calls[0] for cover in advice.groups if not cover.suggested]:
        notes.append(f"Covered, but under {least * 100:g}% (see --least): {', '.join(minor)}.")
    notes += [f"{cover.calls[0]}: {cover.caveat}." for cover in suggested if cover.caveat]
    section(out, "Notes", notes + advice.notes)

    if advice.command:
        out.print("\nRun, with a --kernel for each kernel to compare", style="bold")
        # On one line however long, so that it can be copied.
        print(f"  {advice.command}")
    elif advice.calls:
        out.print()
        paragraph(out, "No benchmark stands for this workload. Measure it with run --command.")
