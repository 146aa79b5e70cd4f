"""Reading a trace file in order of time, in bounded memory. docs/trace/trace.md has the format."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from ..base.errors import InputError
from ..base.inputs import reading

MAGIC = b"KERNDRIFTKDT"
FORMAT = 1
EVENTS, FACTS, END = 1, 2, 3
UNKNOWN_TASK = -1
"""Where no switch has told who runs, or none since events were lost. The idle task is 0."""
MOST_CPUS = 4096

RECORD = np.dtype([("time", "<u8"), ("kind", "<u4"), ("argument", "<u4")])
_HEADER = struct.Struct("<IIQ")
_PIECE = 1 << 14
_BATCH = 1 << 17
_LARGEST_FACTS = 16 << 20
_LARGEST = 64 << 30
_LATEST = (1 << 62) - 1

Numbers = NDArray[np.int64]
_Half = Annotated[int, Meta(ge=0, le=0xFFFF)]


class Events(NamedTuple):
    """Columns of equal length."""

    time: Numbers
    """In ticks."""
    cpu: Numbers
    kind: Numbers
    """The subsystem's number, with the event's in the upper 16 bits."""
    argument: Numbers
    task: Numbers
    """Who ran on that CPU. For a switch, that is the one who leaves."""

    def where(self, chosen: NDArray[np.bool_] | Numbers | slice) -> "Events":
        return Events(*(column[chosen] for column in self))

    def rows(self) -> Iterator[tuple[int, int, int, int, int]]:
        return zip(*(column.tolist() for column in self), strict=True)


class Definition(Struct, frozen=True):
    subsystem: _Half
    event: _Half
    name: str
    """`subsystem.EVENT`"""
    description: str = ""


class Offset(Struct, frozen=True):
    cpu: int
    ticks: int
    error: int
    applied: bool


class _Facts(Struct):
    events: list[Definition] = []
    title: str = ""
    unit: Literal["ns", "instructions"] | None = None
    ticks_per_unit: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None
    cpus: Annotated[int, Meta(ge=0, le=MOST_CPUS)] = 0
    offsets: list[Offset] = []
    notes: list[str] = []
    names: dict[str, dict[int, str]] = {}


class _Piece(NamedTuple):
    first: int
    offset: int
    last: int
    events: int
    cpu: int


@dataclass
class Trace:
    """What `read` has found so far. `refresh` goes on in a file that grows."""

    path: Path
    title: str = ""
    unit: str = "ns"
    ticks_per_unit: float = 1.0
    cpus: int = 0
    definitions: dict[int, Definition] = field(default_factory=dict)
    """By kind."""
    names: dict[str, dict[int, str]] = field(default_factory=dict)
    """For `task`, `irq`, `softirq` and `syscall`: names by number."""
    offsets: list[Offset] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    count: int = 0
    lost: int = 0
    start: int = 0
    end: int = 0
    """The times of the first and the last event."""
    whole: bool = False
    """Whether its recorder closed it."""
    damage: str = ""
    """Why nothing beyond some place can be read."""
    _pieces: list[_Piece] = field(default_factory=list)
    _at: int = 0
    _open: tuple[int, int] = (0, 0)
    """The CPU of a chunk of events that is not read to its end, and how many are left."""

    def kinds(self, *names: str) -> list[int]:
        """Return the kinds of those of these events that the trace declares."""
        return [kind for kind, one in self.definitions.items() if one.name in names]

    def name_of(self, kind: int) -> str:
        known = self.definitions.get(kind)
        return known.name if known else f"{kind & 0xFFFF}.{kind >> 16}"

    def task_name(self, task: int) -> str:
        if task in (0, UNKNOWN_TASK):
            return "unknown" if task else "idle"
        return f"{self.names.get('task', {}).get(task, 'task')} ({task})"

    def remarks(self) -> list[str]:
        """Return all that a reader should know before believing it."""
        lost = f"{self.lost:,} events were lost, because a buffer was full."
        cut = "The trace is cut short. It is shown up to its last whole event."
        ending = [self.damage or cut] * (bool(self.damage) or not self.whole)
        return [*dict.fromkeys(self.notes), *[lost] * bool(self.lost), *ending]

    def refresh(self) -> None:
        with _opened(self.path) as file:
            size = os.fstat(file.fileno()).st_size
            if size < self._at:
                raise _shrank(self.path)
            if size > _LARGEST:
                raise InputError(
                    f"{self.path} is too large, over the limit of {_LARGEST >> 30} GiB. Read its "
                    "start, which head -c makes a trace of its own."
                )
            self._at = self._at or self._check_start(file.read(_HEADER.size))
            while self._at and not (self.whole or self.damage) and self._step(file, size):
                pass

    def _bytes(self, file: BinaryIO, count: int) -> bytes:
        if len(data := file.read(count)) < count:
            raise _shrank(self.path)
        return data

    def _check_start(self, start: bytes) -> int:
        if not MAGIC.startswith(start[: len(MAGIC)]):
            raise InputError(f"{self.path} is no trace. Name what kerndrift trace has written.")
        if len(start) < _HEADER.size:
            return 0
        if (version := int.from_bytes(start[len(MAGIC) :], "little")) > FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this kerndrift reads up to {FORMAT}. "
                "Upgrade kerndrift."
            )
        return _HEADER.size

    def _step(self, file: BinaryIO, size: int) -> bool:
        """Read a header, a chunk of facts or some events. Returns false if none is whole."""
        cpu, left = self._open
        if size - self._at < _HEADER.size:
            return False
        file.seek(self._at)
        if left:
            count = min(left, _PIECE, (size - self._at) // RECORD.itemsize)
            self._index(np.frombuffer(self._bytes(file, count * RECORD.itemsize), RECORD), cpu)
            self._open, self._at = (cpu, left - count), self._at + count * RECORD.itemsize
            return True
        kind, cpu, length = _HEADER.unpack(self._bytes(file, _HEADER.size))
        too_large = kind == FACTS and length > _LARGEST_FACTS
        if kind not in (EVENTS, FACTS, END) or cpu >= MOST_CPUS or length % 16 or too_large:
            return self._damaged("a chunk of no known kind")
        if kind == FACTS:
            if size - self._at - _HEADER.size < length:
                return False
            try:
                self._learn(msgspec.json.decode(self._bytes(file, length), type=_Facts))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                return self._damaged("a description that is not valid")
        self.whole = kind == END
        self._open = cpu, length // RECORD.itemsize * (kind == EVENTS)
        self._at += _HEADER.size + length * (kind == FACTS)
        return True

    def _damaged(self, what: str) -> bool:
        self.damage = f"At byte {self._at:,} the trace has {what}. It is shown up to there."
        return False

    def _learn(self, facts: _Facts) -> None:
        for one in facts.events:
            known = self.definitions.setdefault(one.subsystem | one.event << 16, one)
            if known.name != one.name:
                self.notes.append(
                    f"{known.name} and {one.name} have one number, and are shown as the first. "
                    "Give one of their files another --first."
                )
        for group, names in facts.names.items():
            self.names.setdefault(group, {}).update(names)
        self.title, self.unit = facts.title or self.title, facts.unit or self.unit
        self.ticks_per_unit = facts.ticks_per_unit or self.ticks_per_unit
        self.cpus = max(self.cpus, facts.cpus)
        self.offsets += facts.offsets
        self.notes += facts.notes

    def _index(self, records: NDArray[np.void], cpu: int) -> None:
        times = records["time"] & _LATEST
        piece = _Piece(int(times.min()), self._at, int(times.max()), len(records), cpu)
        self.start = min(self.start, piece.first) if self._pieces else piece.first
        self.end = max(self.end, piece.last)
        self.count += len(records)
        self.cpus = max(self.cpus, cpu + 1)
        self.lost += int(
            records["argument"][np.isin(records["kind"], self.kinds("trace.LOST"))].sum()
        )
        self._pieces.append(piece)

    def batches(self) -> Iterator[Events]:
        """Yield every event once, the earliest first, in batches that are never empty."""
        running = np.full(self.cpus, UNKNOWN_TASK, np.int64)
        switches = self.kinds("sched.SWITCH", "sched.PREEMPT")
        gaps = self.kinds("trace.LOST", "trace.RESUMED")
        for time, cpu, kind, argument in self._merged():
            task = running[cpu]
            # The CPUs share the kernel's buffer, so in a gap any of them may have switched.
            is_gap = np.isin(kind, gaps)
            is_turn = np.isin(kind, switches) | is_gap
            successor = np.where(is_gap, UNKNOWN_TASK, argument)
            before = running.copy()
            if is_gap.any():
                running[:] = UNKNOWN_TASK
            for number in np.unique(cpu if is_gap.any() else cpu[is_turn]):
                is_own = cpu == number
                own, turns = np.flatnonzero(is_own), np.flatnonzero(is_own & is_turn | is_gap)
                tasks = np.concatenate(([before[number]], successor[turns]))
                task[own], running[number] = tasks[np.searchsorted(turns, own)], tasks[-1]
            yield Events(time, cpu, kind, argument, task)

    def _merged(self) -> Iterator[Numbers]:
        """Chunks overlap in time, so whatever is not before the next chunk's start is held back."""
        pieces = sorted(self._pieces)
        held: list[Numbers] = []
        fresh = 0
        with _opened(self.path) as file:
            for piece, after in zip(pieces, [*pieces[1:], None], strict=False):
                file.seek(piece.offset)
                records = np.frombuffer(self._bytes(file, piece.events * RECORD.itemsize), RECORD)
                columns = records["time"] & _LATEST, piece.cpu, records["kind"], records["argument"]
                held.append(np.empty((4, piece.events), np.int64))
                for row, column in zip(held[-1], columns, strict=True):
                    row[:] = column
                fresh += piece.events
                if after and fresh < _BATCH:
                    continue
                joined = np.concatenate(held, axis=1)
                joined = joined[:, np.argsort(joined[0], kind="stable")]
                ready = np.searchsorted(joined[0], after.first) if after else joined.shape[1]
                held, fresh = [joined[:, ready:].copy()], 0
                if ready:
                    yield joined[:, :ready]


def _shrank(path: Path) -> InputError:
    return InputError(f"{path} shrank while it was read. Open it again.")


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with reading(path, "Check the path"):
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is no file. Save the trace in one, and name that.")
        with path.open("rb") as file:
            yield file


def read(path: Path) -> Trace:
    trace = Trace(path)
    trace.refresh()
    return trace
