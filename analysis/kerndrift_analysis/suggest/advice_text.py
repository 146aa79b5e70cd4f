"""The advice of suggest, for a terminal."""

from collections.abc import Iterable

from rich.table import Table

from ..base.terminal import paragraph, section
from ..base.text import console, plain
from .advice import Advice, Call, share_of

_UNCOVERED_NAMED = 8


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def print_advice(advice: Advice, least: float) -> None:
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

    def shown(calls: Iterable[Call]) -> str:
        return ", ".join(f"{'~' * (c.match == 'near')}{c.name} {_percent(c.share)}" for c in calls)

    suggested = [cover for cover in advice.groups if cover.suggested]
    if suggested:
        grid = Table.grid(padding=(0, 2))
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
    more = f", and {len(rest)} more with {_percent(share_of(rest))}" * bool(rest)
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
