"""Name the benchmarks that stand for a workload, from its strace -c or perf trace -s summary."""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from kerndrift_analysis import syscalls
from kerndrift_analysis.errors import InputError
from kerndrift_analysis.records import FORMAT
from kerndrift_analysis.syscalls import Row, Table
from kerndrift_analysis.text import console, plain

from .. import tomlfile
from ..paths import data_dir
from . import percentage, print_json

_Basis = Literal["time", "calls"]
_Match = Literal["exact", "near", "none"]

_UNSEEN = (
    "Page faults and context switches do not show in these summaries. Count them with perf stat "
    "-e faults,cs; if there are many, add --bench '*fault,context-switch'."
)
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

    def match(self, name: str) -> _Match:
        if any(name in group.calls for group in self.groups):
            return "exact"
        return "near" if any(name in group.near for group in self.groups) else "none"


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
        with open(0 if name == "-" else name, "rb", closefd=name != "-") as stream:
            data = stream.read(syscalls.LARGEST + 1)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}. Name a summary.") from error
    return syscalls.parse(data, source)


def _weigh(rows: list[Row], tables: list[Table]) -> tuple[_Basis, list[float]]:
    """Return what to rank by, the best that every table has, and each row's amount of it."""
    columns: list[tuple[_Basis, list[float | None]]] = [
        ("time", [row.seconds for row in rows]),
        # Percentages of different wholes cannot be added.
        ("time", [row.percent if len(tables) == 1 else None for row in rows]),
        ("calls", [row.calls for row in rows]),
    ]
    for basis, column in columns:
        if not rows or (None not in column and any(column)):
            return basis, [amount or 0 for amount in column]
    sources = ", ".join(dict.fromkeys(table.source for table in tables))
    raise InputError(
        f"cannot rank the calls in {sources}: there are no times or counts to add up. "
        "Run strace -c without -U."
    )


def _rank(tables: list[Table], known: Coverage) -> tuple[_Basis, list[_Call]]:
    rows = [row for table in tables for row in table.rows if row.name not in known.blocking]
    basis, amounts = _weigh(rows, tables)
    whole = math.fsum(amounts)
    by_name = defaultdict(list)
    for row, amount in zip(rows, amounts, strict=True):
        by_name[row.name].append((row, amount))
    counted = all(row.calls is not None for row in rows)
    timed = all(row.seconds is not None for row in rows)
    calls = [
        _Call(
            name=name,
            calls=sum(row.calls or 0 for row, _ in parts) if counted else None,
            seconds=round(sum(row.seconds or 0 for row, _ in parts), 9) if timed else None,
            share=math.fsum(amount for _, amount in parts) / whole,
            match=known.match(name),
        )
        for name, parts in by_name.items()
    ]
    return basis, sorted(calls, key=lambda call: (-call.share, -(call.calls or 0), call.name))


def _share(calls: Iterable[_Call]) -> float:
    return round(math.fsum(call.share for call in calls), 12)


def _covers(calls: list[_Call], known: Coverage, least: float) -> list[_Cover]:
    made = {call.name for call in calls}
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


def _notes(tables: list[Table], basis: _Basis, calls: list[_Call], known: Coverage) -> list[str]:
    notes = [
        f"{source} is cut short or lost events, so the shares are of what is there."
        for source in dict.fromkeys(table.source for table in tables if not table.complete)
    ]
    waiting = [c for c in calls if c.name in known.may_block and c.share >= _WAITING_WORTH_A_NOTE]
    if basis == "calls":
        notes.append(
            "Times are missing or zero, so the calls are ranked by their number. "
            "Trace a longer run, with strace's default columns."
        )
    elif waiting:
        when = "perf trace counts" if tables[0].tool == syscalls.PERF else "With -w, strace counts"
        notes.append(
            f"{when} time spent waiting, which may be most of "
            f"{', '.join(call.name for call in waiting)}. Plain strace -c counts CPU time."
        )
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
    basis, calls = _rank(tables, known)
    covers = _covers(calls, known, least)
    chosen = list(dict.fromkeys(b for cover in covers if cover.suggested for b in cover.benchmarks))
    matches: tuple[_Match, ...] = ("exact", "near", "none")
    return _Advice(
        tool=first.tool,
        ranked_by=basis,
        calls=calls,
        groups=covers,
        shares={match: _share(c for c in calls if c.match == match) for match in matches},
        uncovered=[call.name for call in calls if call.match == "none"],
        left_out=sorted({row.name for table in tables for row in table.rows} & known.blocking),
        notes=_notes(tables, basis, calls, known),
        benchmarks=chosen,
        command=f"kerndrift run --bench {','.join(chosen)}" if chosen else None,
    )


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _print(advice: _Advice, least: float) -> None:
    from kerndrift_analysis.terminal import paragraph, section

    out = console()
    whole = "system-call time" if advice.ranked_by == "time" else "system calls"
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
