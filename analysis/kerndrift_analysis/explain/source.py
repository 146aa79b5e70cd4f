"""Instructions by source line, through inlined functions, for one kernel or two."""

import difflib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from msgspec import Struct

from ..base.terminal import table
from ..base.text import figure, signed
from ..formats.profiles import Address, canonical

UNKNOWN = "??"
_WIDEST = 100
# An inlined line is shown from so many times the least weight, as its caller's line has it too.
_IF_INLINED = 5


class Frame(NamedTuple):
    function: str
    file: str
    line: int


@dataclass(frozen=True)
class Listed:
    """One side's counts, with what its debug information and its source say of them."""

    addresses: Sequence[Address]
    frames: Mapping[str, Sequence[Frame]]
    """By address: the function that has the symbol, and then each that is inlined in the last."""
    read: Callable[[str], list[str] | None]

    def stacks(self) -> Iterator[tuple[Sequence[Frame], float]]:
        for one in self.addresses:
            first, *inlined = self.frames.get(one.address) or [Frame("", UNKNOWN, 0)]
            yield [first._replace(function=canonical(one.function)), *inlined], one.times


class Place(NamedTuple):
    """A line, by its number on each side. Zero is a side that does not have it."""

    function: str
    file: str
    base_line: int
    new_line: int


class SourceLine(Struct, frozen=True, kw_only=True):
    """Each instruction is counted once, at the line of the innermost inlined function."""

    file: str
    line: int
    """On the new side, or on the base if only that has the line."""
    function: str
    base: float
    new: float
    inlined_in: str = ""
    """The function whose symbol holds the code, if that is another."""
    base_line: int = 0
    new_line: int = 0
    text: str = ""


Path = tuple[Place, ...]
_K = TypeVar("_K")


def _with_callers(path: Path) -> list[Path]:
    return [path[:depth] for depth in range(1, len(path) + 1)]


class Listing:
    def __init__(self, sides: Sequence[Listed]) -> None:
        self._sides, self.both = (sides[0], sides[-1]), len(sides) > 1
        self._matched = functools.cache(self._match)
        self._counts: dict[Path, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for number, side in enumerate(self._sides):
            for stack, times in side.stacks():
                self._counts[tuple(self._place(frame, number) for frame in stack)][number] += times

    def _match(self, file: str) -> tuple[dict[int, int], dict[int, int]] | None:
        """Return, for each side's lines, the same line on the other. None for the same file."""
        old, fresh = (side.read(file) for side in self._sides)
        if self._sides[0].read is self._sides[1].read or (old and old == fresh):
            return None
        blocks = difflib.SequenceMatcher(None, old or [], fresh or []).get_matching_blocks()
        forth = {a + n + 1: b + n + 1 for a, b, size in blocks for n in range(size)}
        return forth, {new: base for base, new in forth.items()}

    def _place(self, frame: Frame, side: int) -> Place:
        matched = self._matched(frame.file)
        other = matched[side].get(frame.line, 0) if matched else frame.line
        numbers = (other, frame.line) if side else (frame.line, other)
        return Place(frame.function, frame.file, *numbers)

    def _text(self, place: Place) -> str:
        side, number = (1, place.new_line) if place.new_line else (0, place.base_line)
        text = self._sides[side].read(place.file) or []
        return " ".join(text[number - 1].split()) if 0 < number <= len(text) else ""

    def _weight(self, counts: Sequence[float]) -> float:
        return abs(counts[1] - counts[0]) if self.both else counts[1]

    def _summed(self, keys: Callable[[Path], Sequence[_K]]) -> dict[_K, list[float]]:
        sums: dict[_K, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for path, counts in self._counts.items():
            for own in (sums[key] for key in keys(path)):
                own[:] = own[0] + counts[0], own[1] + counts[1]
        return sums

    def rows(self) -> list[SourceLine]:
        """Return every line that ran, the largest difference first."""
        sums = self._summed(lambda path: [(path[0].function * (len(path) > 1), path[-1])])
        return [
            SourceLine(
                file=place.file,
                line=place.new_line or place.base_line,
                function=place.function,
                base=round(counts[0], 3),
                new=round(counts[1], 3),
                inlined_in=symbol,
                base_line=place.base_line,
                new_line=place.new_line,
                text=self._text(place),
            )
            for (symbol, place), counts in sorted(
                sums.items(), key=lambda one: -self._weight(one[1])
            )
        ]

    def _order(self, place: Place) -> tuple[str, int, int]:
        """A line that only the base has comes after the last one before it that both have."""
        if place.new_line or not (matched := self._matched(place.file)):
            return place.file, place.new_line, 0
        before = (matched[0][n] for n in range(place.base_line, 0, -1) if n in matched[0])
        return place.file, next(before, 0), place.base_line

    def _row(self, path: Path, counts: Sequence[float]) -> list[str]:
        place, (base, new) = path[-1], (round(count) for count in counts)
        only = "-" if not place.new_line else "+" if not place.base_line else " "
        where = f"{place.file}:{place.new_line or place.base_line}"
        text = f"{only * self.both}{'  ' * (len(path) - 1)}{where}  {self._text(place)}"
        figures = [signed(new - base), figure(base)] * self.both
        return [
            *figures,
            figure(new),
            text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}...",
        ]

    def lines(self, top: int, least: float, per: str = "per operation") -> Iterator[str]:
        """Yield the `top` functions, without the lines that weigh under `least` of the whole."""
        inclusive = self._summed(_with_callers)
        totals = self._summed(lambda path: [path[0].function])
        weights = {name: self._weight(counts) for name, counts in totals.items()}
        enough = max(0.5, least * sum(weights.values()))
        yield f"Instructions {per} by source line, with inlined lines indented"
        if self.both:
            yield "A line marked - is only in the base's source, and + only in the new one's"
        shown = [
            n for n in sorted(weights, key=lambda n: -weights[n])[:top] if weights[n] >= enough
        ]
        for name in shown:
            kept = {
                p
                for p, c in inclusive.items()
                if p[0].function == name
                and self._weight(c) >= enough * (_IF_INLINED if p[1:] else 1)
            }
            paths = {each for path in kept for each in _with_callers(path)}
            base, new = map(round, totals[name])
            rows = [["change", "base"] * self.both + ["new" if self.both else "count", ""]]
            rows.append([*[signed(new - base), figure(base)] * self.both, figure(new), name])
            ordered = sorted(paths, key=lambda path: [(*self._order(p), p.function) for p in path])
            yield from ("", *table(rows + [self._row(path, inclusive[path]) for path in ordered]))
        if not shown:
            yield "  no function differs"
