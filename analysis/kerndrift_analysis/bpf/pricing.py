"""From the stored results of the set `helpers` to prices. docs/bpf/helpers.md gives the method."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, median
from typing import get_args

from msgspec import structs

from ..compare.sides import Side
from ..formats.records import Result
from .prices import Kind, Price, Prices, Range, SizeFrom

_NAME = re.compile(r"bpf_(?P<words>[a-z0-9_.]+)(-(?P<size>[0-9]{1,9}))?")
_CONTROL, _INSTRUCTION = "none", "insn"
_BARE_CONTROLS = {f"bpf_none.{hook}" for hook in ("run", "socket", "sockops", "fault", "deep")}
_MAP_TYPES = ("hash", "percpu_hash", "lru_hash", "array", "percpu_array")
_PATHS = 12
"""The samples of a benchmark take this many paths in turn."""
_PRIVATE_STACK = 2
"""Instructions around each measured call that a program with a small stack does without."""
_SIZE_FROM: dict[str, SizeFrom] = {
    "map_lookup_elem": "key",
    "map_delete_elem": "key",
    "map_update_elem": "key+value",
    "get_stackid": "value",
    "get_stack": "r3",
    "probe_write_user": "r3",
    "ringbuf_output": "r3",
    "skb_load_bytes": "r4",
    "perf_event_output": "r5",
}


class _Unmeasured(Exception):
    """Why a benchmark gives no price."""


@dataclass(frozen=True)
class _Spread:
    """The samples of one benchmark in one boot."""

    low: float
    middle: float
    mean: float
    high: float
    repeats: float


def _spread(result: Result, counted: bool) -> _Spread:
    if result.status != "ok":
        raise _Unmeasured(f"{result.status}: {result.reason}")
    if counted and result.primary != "instructions":
        raise _Unmeasured("counted without the plugin, so interrupts are among its instructions")
    ranked = result.metrics[result.primary].quantiles
    repeats = result.tallies.get("repeats", 0) / max(1, result.slices)
    if result.samples < _PATHS * result.slices or len(ranked) < _PATHS or repeats < 1:
        raise _Unmeasured(f"it takes {_PATHS} samples in a row to meet all of its paths")
    # A twelfth of the samples took the dearest path. Of times, keep the lower half of those.
    kept = ranked if counted else ranked[: len(ranked) - len(ranked) // (2 * _PATHS)]
    return _Spread(kept[0], median(kept), fmean(kept), kept[-1], repeats)


def _cost(side: Side, name: str) -> tuple[float, float, float]:
    """Return the best, average and worst of one repeat, without the control."""
    costs = []
    for boot in side.boots:
        if not (result := boot.result(name)):
            continue
        own = _spread(result, side.counted)
        if not (other := boot.result(result.control)):
            continue
        try:
            control = _spread(other, side.counted)
        except _Unmeasured as error:
            raise _Unmeasured(f"its control {other.name}: {error}") from error
        # Whatever the control varies by widens the range.
        most = control.high if name.endswith(".each") else control.middle
        usual, least = control.middle, control.low
        ticks = result.tallies.get("unarmed_ticks", 0) / result.slices
        if ticks and boot.clock and other.name in _BARE_CONTROLS:
            usual = least = ticks / boot.clock.ticks_per_unit
        net = own.low - max(most, usual), own.mean - usual, own.high - least
        if net[2] <= 0:
            continue
        costs.append([max(0.0, figure / own.repeats) for figure in net])
    if not costs:
        raise _Unmeasured("no boot ran it and its control, and found it the dearer")
    best, average, worst = zip(*costs, strict=True)
    # A time that only one boot of several took is the machine's doing.
    return min(best), fmean(average), max(worst) if side.counted else median(worst)


def _price(side: Side, name: str, words: list[str], size: int) -> Price:
    best, average, worst = _cost(side, name)
    helper, *rest = words
    map_type = rest.pop(0) if rest and rest[0] in _MAP_TYPES else ""
    case = ".".join(rest)
    size_from = _SIZE_FROM.get(helper, "r2") if size else ""
    if size_from == "key+value" and map_type.endswith("array"):
        size_from = "value"
    if side.counted and helper != _INSTRUCTION and case != "each":
        best = max(0.0, best - _PRIVATE_STACK)
    return Price(
        name=helper,
        case={"each": "", "2cpu": "two CPUs"}.get(case, case),
        map_type=map_type,
        size=size,
        size_from=size_from,
        per_iteration=case == "each",
        contended=case == "2cpu",
        best=round(best, 2),
        average=round(min(average, worst), 2),
        worst=round(worst, 2),
    )


def _instructions(rows: dict[str, list[Price]], counted: bool) -> dict[Kind, Range]:
    # A count is whole. Its fraction is what set the registers up, spread over the repeats.
    digits = 0 if counted else 2
    found: dict[Kind, Range] = {}
    for kind in get_args(Kind):
        if own := rows.get(f"{_INSTRUCTION}.{kind}"):
            best, worst = min(row.best for row in own), max(row.worst for row in own)
            found[kind] = Range(best=round(best, digits), worst=round(worst, digits))
    if "call" in found:
        # No control can do without a program's own prologue, which is a function's or shorter.
        found["entry"] = Range(best=0, worst=found["call"].worst)
    return found


def _helpers(rows: dict[str, list[Price]]) -> list[Price]:
    helpers = []
    for row in (row for own in rows.values() for row in own if row.name != _INSTRUCTION):
        # A clock's program runs in an interrupt, where no sample can hold it. Add a clock's read.
        clock = rows["perf_event_read"][0].worst if row.name == "perf_prog_read_value" else 0
        helpers.append(structs.replace(row, worst=round(row.worst + clock, 2)))
    if "spin_lock" in rows:
        case = "paid for in spin_lock"
        helpers.append(Price(name="spin_unlock", case=case, best=0, average=0, worst=0))
    return helpers


def prices_of(side: Side, expected: Iterable[str] = (), counts: bool = False) -> Prices:
    """Return a side's prices. A benchmark that is `expected` but was not run counts as failed.

    `counts` gives the unit even if no boot came up.
    """
    ran = [task.name for task in side.run.lock.benchmarks]
    rows: dict[str, list[Price]] = defaultdict(list)
    unmeasured, partial = {}, set()
    for name in dict.fromkeys([*expected, *ran]):
        if not (parts := _NAME.fullmatch(name)) or name.startswith(f"bpf_{_CONTROL}."):
            continue
        words = parts["words"].split(".")
        group = ".".join(words[:2]) if words[0] == _INSTRUCTION else words[0]
        try:
            rows[group].append(_price(side, name, words, int(parts["size"] or 0)))
        except _Unmeasured as error:
            unmeasured[name] = side.variant.unavailable or str(error)
            if words[-1] != "2cpu":
                partial.add(group)
    whole = {group: own for group, own in rows.items() if own and group not in partial}
    if "perf_event_read" not in whole and "perf_prog_read_value" in whole:
        del whole["perf_prog_read_value"]
        unmeasured["bpf_perf_prog_read_value"] = "it needs the price of bpf_perf_event_read"
    return Prices(
        variant=side.name,
        release=side.environments[0].release if side.environments else "",
        target=side.variant.target,
        unit="instructions" if side.counted or counts else "ns",
        instructions=_instructions(whole, side.counted),
        helpers=tuple(_helpers(whole)),
        unmeasured=unmeasured,
    )
