"""An explanation as plain lines, fit for a terminal or a mailing list."""

from collections.abc import Iterator, Sequence

from ..base.terminal import table
from ..base.text import figure, percent, plural, signed
from ..compare.cell_text import WAITING
from ..compare.verdicts_text import in_words, waiting_in_words
from ..formats.labels import label_of
from ..formats.metrics import DECLARED
from . import calltree, split
from . import lines as moving
from .calltree import Call
from .explanation import Breakdown, Explanation, FunctionChange, FunctionCount
from .sleeps import Sleep

LINES = "Cache lines that move between CPUs, in transfers"
_SLEEPS = 4
_SITES = 3
_KCONFIG_LINES = 12


def per(operations: int) -> str:
    return "per operation" if operations == 1 else f"for all {operations:,} operations"


def _name(row: FunctionChange | FunctionCount) -> str:
    return str(calltree.Function(row.name, row.space == "kernel"))


def function_lines(functions: Sequence[FunctionChange], top: int) -> Iterator[str]:
    changed = [row for row in functions if row.delta and not row.varies]
    rows = [("change", "base", "new", "function")]
    listed = {row.name for row in changed[:top]}
    # A function that is partly counted with its caller would look too small without that caller.
    hosts = [
        r for r in functions if r.name not in listed and any(m.name in listed for m in r.inlined)
    ]
    changed = [*changed[:top], *(row for row in changed[top:] if row not in hosts)]
    for row in changed[:top] + hosts:
        name = _name(row) + f" (only in {row.only_in})" * bool(row.only_in)
        rows.append((signed(row.delta), figure(row.base), figure(row.new), name))
        for move in sorted(row.inlined, key=lambda move: -move.instructions)[:_SITES]:
            side = "base" if move.inlined_in == "new" else "new"
            rows.append(
                ("", "", "", f"  with {move.instructions:,} of {move.name} (only in {side})")
            )
    for rest, what in (
        (changed[top:], "other" + "s" * (len(changed) != top + 1)),
        ([row for row in functions if row.varies], "that differ between seeds as much"),
    ):
        if rest:
            rows.append((signed(sum(row.delta for row in rest)), "", "", f"in {len(rest)} {what}"))
    yield from table(rows) if len(rows) > 1 else ["  no function differs"]


def event_lines(found: Explanation) -> Iterator[str]:
    rows = [("base", "new", "modelled", "event")]
    for name, event in sorted(found.events.items(), key=lambda one: -abs(one[1].modelled_cycles)):
        if event.base != event.new:
            rows.append(
                (figure(event.base), figure(event.new), signed(event.modelled_cycles), name)
            )
            for site, counts in list(event.functions.items())[:_SITES]:
                rows.append(("", "", "", f"  {signed(counts.new - counts.base)} in {site}"))
    yield from table(rows) if len(rows) > 1 else ["  none differs"]
    same = [f"{n} {e.base:,}" for n, e in found.events.items() if e.base and e.base == e.new]
    if same:
        yield f"  The same on both: {', '.join(same)}"


def sleep_lines(sleeps: Sequence[Sleep], both: bool = True) -> Iterator[str]:
    rows = [("change", "base", "new", "function, and its callers")]
    for sleep in sleeps[:_SLEEPS]:
        rows.append(
            (signed(sleep.new - sleep.base), figure(sleep.base), figure(sleep.new), sleep.stack[0])
        )
        rows += [("", "", "", f"  {caller}") for caller in sleep.stack[1:]]
    if rest := sleeps[_SLEEPS:]:
        old, fresh = sum(sleep.base for sleep in rest), sum(sleep.new for sleep in rest)
        rows.append(
            (
                signed(fresh - old),
                figure(old),
                figure(fresh),
                f"in {plural(len(rest), 'other place')}",
            )
        )
    yield from table(rows if both else [row[2:] for row in rows[1:]])


def _setting_lines(found: Explanation) -> Iterator[str]:
    for side, words in found.cmdline.items():
        if words:
            yield f"  boot parameters only in {side}: {' '.join(words)}"
    if not any(found.cmdline.values()):
        yield "  the same boot parameters"
    if not found.kconfig:
        yield "  the same Kconfig" if found.kconfig == () else "  Kconfig unknown for a side"
        return
    for change in found.kconfig[:_KCONFIG_LINES]:
        yield f"  {change.option}: {change.base or 'absent'} -> {change.new or 'absent'}"
    if len(found.kconfig) > _KCONFIG_LINES:
        yield f"  and {len(found.kconfig) - _KCONFIG_LINES:,} more options; --json has them all"


def lines(found: Explanation | Breakdown, top: int, with_model: bool = False) -> Iterator[str]:
    if isinstance(found, Breakdown):
        yield from _single_lines(found, top, with_model)
        return
    yield in_words(found.comparison)
    yield from filter(None, [waiting_in_words(found.comparison)])
    if with_model and found.modelled:
        yield from ("", *split.lines(found.modelled, top))
    if found.sleeps:
        yield from (
            "",
            f"Where it slept, in {WAITING} with nothing to run",
            *sleep_lines(found.sleeps),
        )
    if found.sharing:
        rows = [("change", "base", "new", "")]
        for name, sums in found.sharing.items():
            change = signed(round(sums.new - sums.base, 2))
            rows.append((change, figure(sums.base), figure(sums.new), DECLARED[name].unit))
        yield from ("", "Between CPUs, per operation", *table(rows))
        yield from ("", LINES, *moving.text(found.lines, top))
    if found.totals:
        yield from ("", f"Instructions {per(found.operations)}")
        names = {"interrupts": "interrupts, not counted", "repeats": "rounds of rep, not counted"}
        if found.external:
            names["user"] = "user, not counted"
        rows = [("change", "base", "new", "")]
        for name, sums in found.totals.items():
            if sums.base or sums.new:
                figures = signed(sums.new - sums.base), figure(sums.base), figure(sums.new)
                rows.append((*figures, names.get(name, name)))
            if name == "kernel" and (part := found.deferred) and (part.base or part.new):
                figures = signed(part.new - part.base), figure(part.base), figure(part.new)
                rows.append((*figures, "  of which deferred"))
        yield from table(rows)
        yield from ("", "Instructions by function, leaving out callees")
        yield from function_lines(found.functions, top)
        yield from ("", "Costly events, and the modelled cycles of the difference")
        yield from event_lines(found)
    if found.counters:
        yield from ("", "Counters per operation")
        rows = [("change", "base", "new", "counter")]
        for name, sums in found.counters.items():
            change = percent(sums.new / sums.base - 1) if sums.base else ""
            rows.append((change, figure(sums.base), figure(sums.new), name))
        yield from table(rows)
    yield from ("", "Settings")
    yield from _setting_lines(found)
    if found.notes:
        yield from ("", "Notes", *(f"  {note}" for note in found.notes))


def _single_lines(found: Breakdown, top: int, with_model: bool) -> Iterator[str]:
    yield (
        f"{label_of(found.benchmark, found.workers, found.size)} on {found.variant}: "
        f"{found.totals['kernel']:,} instructions in the kernel and "
        f"{found.totals['user']:,} in user code {per(found.operations)}"
    )
    if found.deferred:
        yield f"Of the kernel's, {found.deferred:,} are deferred work"
    if with_model and found.modelled:
        yield from ("", *split.lines(found.modelled, top, both=False))
    if found.sleeps:
        yield from ("", f"Where it slept, in {WAITING} with nothing to run")
        yield from sleep_lines(found.sleeps, both=False)
    if found.sharing:
        figures = (f"{figure(n)} {DECLARED[name].unit}" for name, n in found.sharing.items())
        yield f"Between CPUs: {', '.join(figures)}"
        yield from ("", LINES, *moving.text(found.lines, top, both=False))
    yield from ("", "Instructions by function, leaving out callees")
    yield from table([(figure(row.instructions), _name(row)) for row in found.functions[:top]])
    if events := [(figure(number), name) for name, number in found.events.items() if number]:
        yield from ("", "Costly events", *table(events))


def tree_lines(trees: list[Call], least: float) -> Iterator[str]:
    """Yield the call flow with inclusive counts, of one tree or of two side by side.

    Branches under `least` of the whole, or of the difference, are left out.
    """
    own = [
        (path, [call.instructions if call else 0 for call in calls], calls)
        for path, calls in calltree.paired(trees)
    ]
    inclusive = {path: list(counts) for path, counts, _ in own}
    # How much there is to see in a branch. Gains and losses within it must not cancel.
    weight = {path: abs(c[-1] - c[0]) if len(trees) > 1 else c[0] for path, c, _ in own}
    whole = sum(weight.values())
    for path, _, _ in reversed(own):
        if len(path) > 1:
            weight[path[:-1]] += weight[path]
            for index, count in enumerate(inclusive[path]):
                inclusive[path[:-1]][index] += count

    rows = [["change", "base", "new", "call"] if len(trees) > 1 else ["total", "own", "call"]]
    for path, counts, calls in own:
        if not weight[path] or weight[path] < least * whole:
            continue
        total = inclusive[path]
        times = dict.fromkeys(call.calls for call in calls if call)
        repeated = f" x{' -> '.join(f'{n:,}' for n in times)}" if max(times) > 1 else ""
        figures = [signed(total[1] - total[0])] if len(trees) > 1 else []
        figures += map(figure, total if len(trees) > 1 else [total[0], counts[0]])
        rows.append([*figures, f"{' ' * (len(path) - 1)}{path[-1]}{repeated}"])
    yield from table(rows) if len(rows) > 1 else ["  no call differs"]
