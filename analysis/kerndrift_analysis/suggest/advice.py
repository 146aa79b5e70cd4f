"""Ranking a workload's system calls, and choosing the benchmarks that cover them."""

import math
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ..base.errors import InputError
from ..base.groups import grouped
from ..formats.records import FORMAT
from . import summaries
from .summaries import Row, Table

_Basis = Literal["time", "calls"]
_Match = Literal["exact", "near", "none"]

_UNSEEN = (
    "Page faults and context switches do not show in these summaries. Count them with perf stat "
    "-e faults,cs; if there are many, add --bench '*fault,context-switch'."
)
_PERCENT = "% time"
_WAITING_WORTH_A_NOTE = 0.1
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


class Call(Struct, frozen=True, kw_only=True):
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


class Advice(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    tool: str
    ranked_by: _Basis
    column: str
    """The heading of the column that decided."""
    wall_time: bool
    """Whether that column is known to count waiting."""
    calls: list[Call]
    groups: list[_Cover]
    shares: dict[_Match, float]
    uncovered: list[str]
    left_out: list[str]
    notes: list[str]
    benchmarks: list[str]
    command: str | None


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


def _rank(tables: list[Table], known: Coverage) -> tuple[str, list[Call]]:
    rows = [row for table in tables for row in table.rows if row.name not in known.blocking]
    column, amounts = _weigh(rows, tables)
    whole = math.fsum(amounts)
    by_name = grouped((row.name, (row, amount)) for row, amount in zip(rows, amounts, strict=True))
    matches = known.matches()
    counted = all(row.calls is not None for row in rows)
    clock = "seconds" if column in (_PERCENT, "calls") else column
    timed = all(_seconds(row, clock) is not None for row in rows)
    calls = [
        Call(
            name=name,
            calls=sum(row.calls or 0 for row, _ in parts) if counted else None,
            seconds=round(sum(_seconds(row, clock) or 0 for row, _ in parts), 9) if timed else None,
            share=math.fsum(amount for _, amount in parts) / whole,
            match=matches.get(name, "none"),
        )
        for name, parts in by_name.items()
    ]
    return column, sorted(calls, key=lambda call: (-call.share, -(call.calls or 0), call.name))


def share_of(calls: Iterable[Call]) -> float:
    return round(math.fsum(call.share for call in calls), 12)


def _covers(calls: list[Call], known: Coverage, least: float) -> list[_Cover]:
    made = {call.name for call in calls}
    calls = [call for call in calls if call.match != "none"]
    covers = [
        _Cover(
            benchmarks=[*group.benchmarks, *(b for b, by in group.also.items() if made & set(by))],
            calls=[call.name for call in covered],
            share=share_of(covered),
            suggested=share_of(covered) >= least,
            caveat=group.caveat,
        )
        for group in known.groups
        if (covered := [call for call in calls if call.name in group.calls + group.near])
    ]
    return sorted(covers, key=lambda cover: -cover.share)


def _notes(tables: list[Table], column: str, calls: list[Call], known: Coverage) -> list[str]:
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


def advise(tables: list[Table], known: Coverage, least: float) -> Advice:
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
    return Advice(
        tool=first.tool,
        ranked_by="calls" if column == "calls" else "time",
        column="total" if (first.tool, column) == (summaries.PERF, "seconds") else column,
        wall_time="wall" in column or (first.tool, column) == (summaries.PERF, "seconds"),
        calls=calls,
        groups=covers,
        shares={match: share_of(c for c in calls if c.match == match) for match in matches},
        uncovered=[call.name for call in calls if call.match == "none"],
        left_out=sorted({row.name for table in tables for row in table.rows} & known.blocking),
        notes=_notes(tables, column, calls, known),
        benchmarks=chosen,
        command=f"kerndrift run --bench {','.join(chosen)}" if chosen else None,
    )
