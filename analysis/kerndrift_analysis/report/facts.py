"""What a reader needs to believe a result and to repeat it. A mail and Markdown both give these."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..base.errors import InputError
from ..base.terminal import table
from ..base.text import figure, limited, percent, plural, short
from ..compare import series
from ..compare.cell_text import change_mark, claim
from ..compare.sides import Side
from ..compare.verdicts import Cell, without_sharing
from ..explain import explanation_text
from ..explain.explanation import Explanation, explain
from ..formats.metrics import MODELLED_NS, PRINTED
from . import marks
from .document import Sheet, machine
from .levels import level
from .maps import View

_FUNCTIONS = 6
_ROWS = 12
_DECIDED = ("slower", "faster")


@dataclass(frozen=True)
class Block:
    """A paragraph, which may lead into lines that keep their layout, or into a command."""

    text: str
    lines: Sequence[str] = ()
    command: Sequence[str] = ()


def leading(sheet: Sheet) -> Cell | None:
    """Return the largest slowdown, or else the largest gain."""
    cells = [
        c
        for c in sheet.map.views[0].comparison.comparisons
        if without_sharing(c).verdict in _DECIDED
    ]
    return max(
        cells, key=lambda c: (without_sharing(c).verdict == "slower", marks.size(c)), default=None
    )


def finding(sheet: Sheet) -> str:
    if patches := sheet.patches:
        moved = [f"{n}/{len(patches)}" for n, patch in enumerate(patches, 1) if patch.changes]
        first = next((p for p in patches if p.slower and p.changes), None) or next(
            (p for p in patches if p.changes), None
        )
        if not first:
            is_open = any(patch.undecided for patch in patches)
            return (
                "No patch of this series moved a benchmark"
                + ", but some are undecided" * is_open
                + "."
            )
        return (
            f"With patch {patches.index(first) + 1}/{len(patches)}, {first.changes[0]}."
            + f" The patches that moved a benchmark are {', '.join(moved)}." * (len(moved) > 1)
        )
    if not (cell := leading(sheet)) or sheet.waits() or sheet.sharing():
        return short(f"{sheet.headline()}.")
    decides = cell.modelled if cell.modelled and cell.modelled.decides else None
    said = claim(cell.verdict, MODELLED_NS if decides else cell.unit, marks.deciding_change(cell))
    cells = sheet.map.views[0].comparison.comparisons
    others = len({c.label for c in cells if c.verdict == cell.verdict}) - 1
    also = f" {plural(others, 'other row')} moved the same way." * bool(others)
    return short(f"{cell.label} {said} on {cell.new} than on {cell.base}.{also}")


def kernels(sheet: Sheet, sides: Sequence[Side]) -> Block:
    lines = []
    for side in sides:
        kernel, booted = side.variant.kernel, next(iter(side.environments), None)
        release = (booted and booted.release) or (kernel.release if kernel else "")
        compiler = sheet.map.compilers[sheet.map.sides.index(side)]
        lines.append(f"  {short(side.name)}")
        if release:
            lines.append(f"    Linux {release}" + f", built by {compiler}" * bool(compiler))
        if kernel and kernel.build and kernel.build.commit and '") in ' in kernel.origin:
            lines.append(f"    commit {kernel.origin.rpartition(' in /')[0]}")
        elif kernel and kernel.pinned.startswith("debian"):
            lines.append(f"    Debian's {kernel.pinned.partition(':')[2]}")
        elif kernel:
            lines.append(f"    image sha256 {kernel.sha256[:12]}")
        if parameters := side.variant.parameters():
            lines.append(f"    booted with {parameters}")
    return Block("Kernels:", lines)


def _rows(cells: Sequence[Cell]) -> Iterator[str]:
    with_work = any(cell.instructions for cell in cells)
    rows = [["base", "new", "change", "interval", *["insns"] * with_work, "benchmark"]]
    for cell in cells:
        within = (
            f"{percent(cell.interval[0])}..{percent(cell.interval[1])}" if cell.interval else ""
        )
        work = (
            change_mark(cell.instructions.change, cell.instructions.verdict)
            if cell.instructions
            else ""
        )
        figures = figure(cell.base_value or 0), figure(cell.new_value or 0)
        change = change_mark(cell.change or 0, without_sharing(cell).verdict)
        rows.append([*figures, change, within, *[work] * with_work, cell.label])
    return table(rows)


def tables(sheet: Sheet) -> Iterator[Block]:
    """Yield one for each pair and unit. A long one keeps the largest changes."""
    view, labels = sheet.map.views[0], sheet.map.labels
    for side in () if view.pairs else sheet.map.sides:
        levels = ((level(side, name, sheet.map.lenses[0]), name) for name in sheet.map.benchmarks)
        rows = [
            (figures if shade == "level" else text, name) for (text, shade, figures), name in levels
        ]
        yield Block(f"On {short(side.name)}:", [*table(rows)])
    for new, (base, cells) in view.columns.items():
        for unit in dict.fromkeys(cell.unit for cell in cells if cell.change is not None):
            own = [cell for cell in cells if cell.unit == unit and cell.change is not None]
            kept = sorted(own, key=lambda c: (c.verdict not in _DECIDED, -marks.size(c)))[:_ROWS]
            rest = [f"  and {len(own) - _ROWS} more, smaller or undecided"] * (len(own) > _ROWS)
            per = (
                ""
                if (own[0].metric and own[0].metric.startswith(PRINTED)) or "/" in (unit or "")
                else " per operation"
            )
            title = f"{labels[new]} against {labels[base]}, in {unit}{per}:"
            yield Block(short(title), [*_rows([cell for cell in own if cell in kept]), *rest])


def key(sheet: Sheet) -> str:
    cells = sheet.map.views[0].comparison.comparisons
    verdicts = {v for c in cells for v in (c.verdict, c.instructions and c.instructions.verdict)}
    parts = [
        "+ is worse",
        *["= unchanged"] * ("unchanged" in verdicts),
        *["? inconclusive"] * ("inconclusive" in verdicts),
    ]
    parts += ["insns is the change in instructions"] * any(cell.instructions for cell in cells)
    return f"{'; '.join(parts)}."


def summaries(sheet: Sheet) -> Iterator[Block]:
    if lines := [*series.lines(sheet.patches)]:
        yield Block("Each patch against its parent:", [f"  {line}" for line in lines])
    yield from (Block(short(f"{fit.in_words()}.")) for fit in sheet.fits)
    means = (one for one in sheet.means if not sheet.patches or one.verdict in _DECIDED)
    yield from (Block(short(f"In the geometric mean, {one.in_words()}.")) for one in means)


def functions(found: Explanation | None) -> Iterator[Block]:
    if found and any(row.delta and not row.varies for row in found.functions):
        per = explanation_text.per(found.operations)
        yield Block(
            short(
                f"Instructions {per} by function, without callees, for {found.comparison.label} "
                f"from {found.base} to {found.new}:"
            ),
            [*explanation_text.function_lines(found.functions, _FUNCTIONS)],
        )
    if (
        found
        and found.sleeps
        and (waited := found.comparison.waited)
        and waited.verdict != "unchanged"
    ):
        yield Block("Where it slept, in guest ns:", [*explanation_text.sleep_lines(found.sleeps)])


def explained(sheet: Sheet, cell: Cell, base: int, new: int) -> Explanation | None:
    pair = sheet.map.sides[base], sheet.map.sides[new]
    # A damaged profile costs a report its functions, and no verdict.
    with suppress(InputError):
        symbols = sheet.context.symbols(*pair)
        return explain(cell, *pair, sheet.context.model, [None, None], symbols)[0]
    return None


def explanation(sheet: Sheet) -> Explanation | None:
    view = sheet.map.views[0]
    cell = leading(sheet) or next(
        (c for c in view.comparison.comparisons if "slower" in c.verdicts()), None
    )
    for new, (base, cells) in view.columns.items():
        if cell and any(cell is other for other in cells):
            return explained(sheet, cell, base, new)
    return None


def units(sheet: Sheet, view: View) -> str:
    """Return those of its figures, whether or not there are two sides to compare."""
    lens = sheet.map.lens(view.metric)
    results = (r for side in sheet.map.sides for boot in side.boots for r in boot.benchmarks)
    return view.units() or " and ".join(
        {metric.unit for metric in map(lens.read, results) if metric}
    )


def method(sheet: Sheet, units: str, briefly: bool = False) -> Block:
    """Say what kind of figure this is."""
    sides = [side for side in sheet.map.sides if side.boots]
    if not sides:
        return Block("Nothing was measured.")
    boots = sorted({len(side.boots) for side in sides})
    each = f"{boots[0]} to {boots[-1]} boots" if boots[1:] else plural(boots[0], "boot")
    if all(side.imported for side in sides):
        return Block("Another program measured these figures, and kerndrift imported them.")
    if not sheet.counted():
        how = (
            "The program printed its figures"
            if any(t.program and t.program.figures for t in sides[0].run.lock.benchmarks)
            else "These are real times"
        )
        return Block(
            f"{how}, measured by kerndrift over {each} of each kernel on {sheet.machines()}."
        )
    counted = next(side for side in sides if side.counted)
    model, qemu = (
        sheet.context.model,
        next((boot.qemu for boot in counted.boots), "").partition(" ")[0],
    )
    if MODELLED_NS not in units:
        return Block(
            f"These are counts, not times. kerndrift took them under QEMU {qemu}"
            + ("." if briefly else f", over {each} of each kernel on {machine(counted)}.")
        )
    if briefly:
        return Block(
            "These are modelled times, not measured ones: kerndrift's counts under QEMU, weighed "
            f"for the CPU {model.name}, from {each} of each kernel."
        )
    return Block(
        "These are modelled times, not measured ones. kerndrift counted instructions, costly "
        f"events and simulated misses under QEMU {qemu}, over {each} of each kernel, and weighed "
        f"them by its model {model.name} ({model.summary}), whose error is in the intervals."
    )


def caveats(sheet: Sheet) -> Iterator[Block]:
    comparison = sheet.map.views[0].comparison
    absent = {
        c.label: c.reason
        for c in comparison.comparisons
        if c.verdict == "missing" and c.status != "failed"
    }
    for title, lines in (
        ("Waiting:", sheet.waits()),
        ("Sharing between CPUs:", sheet.sharing()),
        ("Failed:", [line.partition(". Its output is in")[0] for line in comparison.failures]),
        ("Not compared:", [f"{label}: {reason}" for label, reason in absent.items()]),
        ("Notes:", [] if sheet.patches else list(comparison.notes)),
    ):
        if lines:
            yield Block(title, [f"  {short(line)}" for line in limited(lines, _FUNCTIONS)])


def repeating(sheet: Sheet, line: str = "") -> Iterator[Block]:
    runs = {id(side.run): side.run for side in sheet.map.sides}.values()
    for words in (
        [shlex.split(line.replace(" --target ", " --target="))]
        if line
        else map(sheet.context.repeat, runs)
    ):
        if words:
            yield Block("To reproduce:", command=[short(word, is_command=True) for word in words])
