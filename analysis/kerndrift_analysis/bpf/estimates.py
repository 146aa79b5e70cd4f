"""The runtime of a BPF object's programs on one kernel, as the estimator gives it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from ..base.terminal import table
from ..base.text import figure

_MOST_ROWS = 40


class Place(Struct, frozen=True, kw_only=True):
    function: str
    instruction: int
    """Counted from the start of that function."""
    file: str
    line: int
    """Zero if the object has no debug information."""
    source: str

    def where(self) -> str:
        file = self.file.rpartition("/")[2]
        return f"{file}:{self.line}" if self.line else f"{self.function}+{self.instruction}"


class Unknown(Place, frozen=True, kw_only=True):
    reason: str


class Step(Place, frozen=True, kw_only=True):
    """Part of a source line, or a call. Its figures are for one run of its function."""

    depth: int
    """The steps of a callee follow its call, one deeper."""
    times: float
    cost: float
    """For all those times, with callees."""
    calls: str
    rounds: int
    """How often each call runs the callee."""


class Program(Struct, frozen=True, kw_only=True):
    name: str
    section: str
    type: str
    best: float
    worst: float | None
    """None if anything is among `unknowns`."""
    known: float
    """The cost of the parts of `path` that are known."""
    unknowns: tuple[Unknown, ...]
    path: tuple[Step, ...]
    left_out: int
    """How many cheaper steps it has besides."""


class Estimate(Struct, frozen=True, kw_only=True):
    variant: str
    unit: str
    programs: tuple[Program, ...]


def amount(value: float | None) -> str:
    if value is None:
        return "unknown"
    return figure(value) if value < 1e15 else f"{value:.2e}"


def _by_line(path: Sequence[Step]) -> list[Step]:
    """Join the pieces of a line that follow each other, unless both are calls."""
    rows: list[Step] = []
    for step in path:
        last = rows[-1] if rows else None
        if (
            last
            and (last.depth, last.where()) == (step.depth, step.where())
            and not (last.calls and step.calls)
        ):
            cost, times = last.cost + step.cost, max(last.times, step.times)
            rows[-1] = structs.replace(step if step.calls else last, cost=cost, times=times)
        else:
            rows.append(step)
    return rows


def _path_lines(program: Program, whole: bool) -> Iterator[str]:
    steps = _by_line(program.path)
    ranked = sorted(range(len(steps)), key=lambda place: -steps[place].cost)
    shown = sorted(ranked if whole else ranked[:_MOST_ROWS])
    width = max(len(steps[place].where()) for place in shown)
    rows = [("cost", "times", f"{'where':{width}}  source")]
    for step in (steps[place] for place in shown):
        rounds = f", {step.rounds:,} rounds" * (step.rounds > 1)
        call = f"  [{step.calls}{rounds}]" * bool(step.calls)
        text = f"{step.where():{width}}  {'  ' * step.depth}{' '.join(step.source.split())}{call}"
        rows.append((amount(step.cost), figure(step.times), text))
    yield from table(rows)
    if rest := len(steps) - len(shown) + program.left_out:
        yield f"  and {rest:,} cheaper lines; --whole-path shows them"


def lines(estimates: Sequence[Estimate], whole: bool) -> Iterator[str]:
    """Yield a table of all kernels, then each program's worst path on its worst."""
    rows = [("best", "worst", "program")]
    for number in range(len(estimates[0].programs)):
        for estimate in estimates:
            one = estimate.programs[number]
            text = f"{one.name} ({one.section}) on {estimate.variant}, in {estimate.unit}"
            rows.append((amount(one.best), amount(one.worst), text))
    yield from table(rows)
    for number, last in enumerate(estimates[-1].programs):
        own = [(estimate, estimate.programs[number]) for estimate in estimates]
        estimate, one = max(own, key=lambda pair: (pair[1].worst is None, pair[1].known))
        known = ", as far as it is known" * (one.worst is None)
        yield from ("", f"The worst path of {last.name} on {estimate.variant}{known}")
        yield from (f"  unknown at {part.where()}: {part.reason}" for part in one.unknowns)
        yield from _path_lines(one, whole) if one.path else ()
