"""Show what changed within one run, or between two."""

import argparse
from pathlib import Path

import msgspec

from kerndrift.host.progress import say
from kerndrift.spec import models
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.terminal import print_lines, section
from kerndrift_analysis.base.text import console, percent
from kerndrift_analysis.compare import lenses, overheads_table, series, sides, sizes
from kerndrift_analysis.compare.attachments import attachments
from kerndrift_analysis.compare.attachments_text import print_attachments
from kerndrift_analysis.compare.lenses import Lens
from kerndrift_analysis.compare.overheads import overheads
from kerndrift_analysis.compare.sides import Pair
from kerndrift_analysis.compare.summary import summaries
from kerndrift_analysis.compare.verdicts import Comparison, without_sharing
from kerndrift_analysis.compare.verdicts_text import print_comparison
from kerndrift_analysis.compare.workers_table import print_workers
from kerndrift_analysis.formats import runs
from kerndrift_analysis.formats.metrics import HEADLINE, WAITED
from kerndrift_analysis.formats.runs import Run

from ..common import (
    EXIT_FAILED,
    EXIT_LIMIT,
    add_metric_options,
    percentage,
    print_json,
)


def add_verdict_options(parser: argparse.ArgumentParser, baseline: bool = True) -> None:
    add = parser.add_argument
    if baseline:
        add("--baseline", metavar="B", help="first (default), previous, or a variant's name")
    add(
        "--fail-above",
        type=percentage,
        metavar="PERCENT",
        help="exit 1 if anything is slower by more than this",
    )
    add("--modelled", action="store_true", help="hold modelled time to that limit too")
    add_metric_options(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", type=Path, metavar="RUN", help="a run, or output of kerndrift-bench --json")
    add("new", type=Path, nargs="?", metavar="NEW", help="a second one, to set against the first")
    add_verdict_options(parser)
    add("--margin", type=percentage, metavar="PERCENT", help="what 'unchanged' is within (5)")
    add("--force", action="store_true", help="compare even different machines, units or revisions")


def main(arguments: argparse.Namespace) -> int:
    if arguments.margin is not None and not 0 < arguments.margin < 100:
        raise InputError(f"bad --margin {arguments.margin:g}. Give a percentage between 0 and 100.")
    if arguments.new and arguments.baseline:
        raise InputError("--baseline chooses within one run. Of two, the first is the baseline.")
    loaded = [runs.load(path) for path in (arguments.base, arguments.new) if path]
    lock = loaded[0].lock
    if arguments.new:
        pairs = sides.pairs_across(*loaded)
    else:
        pairs = sides.pairs_within(loaded[0], arguments.baseline or lock.baseline)
    margin = arguments.margin and arguments.margin / 100
    lens = lenses.named(arguments.metric, loaded, models.for_runs(arguments.model, *loaded))
    comparison = lens.compare(pairs, loaded, margin=margin, force=arguments.force)
    if comparison.refusals and all(cell.boots == (0, 0) for cell in comparison.comparisons):
        raise InputError(
            f"cannot compare {comparison.refusals[0]}. Measure both sides alike, or insist with "
            "--force."
        )
    return show(comparison, pairs, loaded, lens, arguments) or (
        EXIT_FAILED if comparison.failures else 0
    )


def show(
    comparison: Comparison,
    pairs: list[Pair],
    shown: list[Run],
    lens: Lens,
    arguments: argparse.Namespace,
) -> int:
    """Print the comparison, and return EXIT_LIMIT if it passes --fail-above.

    Unless a metric is named, the limit holds for each benchmark's own, whatever people are shown.
    """
    every = sides.Side.all(*shown)
    margin = arguments.margin and arguments.margin / 100
    costs = overheads(every, lens.model, margin)
    attached = attachments(shown, comparison)
    patches, units = series.patches(pairs, comparison.comparisons), sizes.units_of(shown)
    within = margin or shown[0].lock.margin
    if arguments.json:
        folders = [str(run.folder) for run in shown if run.folder]
        added: dict[str, object] = {
            "runs": folders,
            "overheads": [one for own in costs for one in own],
        }
        added["summaries"] = summaries(comparison.comparisons, within)
        added["sizes"] = sizes.fits(comparison.comparisons, units)
        added["patches"] = patches
        print_json(msgspec.structs.asdict(comparison) | added | {"attachments": attached})
    else:
        paired = {name for cell in comparison.comparisons for name in (cell.base, cell.new)}
        variants = shown[0].lock.variants if len(shown) == 1 else ()
        lone = [sides.Side.of(shown[0], v) for v in variants if v.name not in paired]
        roles = dict(zip(map(id, shown), (" (base)", " (new)"), strict=True)) if shown[1:] else {}
        labels = [side.name + roles.get(id(side.run), "") for side in every]
        cpus = dict.fromkeys(e.cpu for s in every if s.counted for e in s.environments if e.cpu)
        seen = lens if arguments.metric else Lens(HEADLINE, lens.model)
        table = overheads_table.table(costs, labels)
        cells = (for_people := seen.seen(comparison, pairs)).comparisons
        print_comparison(console(), for_people, lone, table, cpus, seen)
        section(console(), "By size", (fit.in_words() for fit in sizes.fits(cells, units)))
        means = (one for one in summaries(cells, within) if one.benchmarks > 1)
        told = (one for one in means if not patches or one.verdict != "unchanged")
        section(console(), "Geometric mean", (one.in_words() for one in told))
        if patches:
            print_lines(
                ["", "Patch by patch", *(f"  {line}" for line in series.lines(patches))], wrap=False
            )
        print_workers(console(), every, labels)
        print_attachments(console(), attached)
    if arguments.fail_above is None:
        return 0
    cells = comparison.comparisons
    measured = [cell for cell in cells if not (cell.modelled and cell.modelled.decides)]
    slower = [
        (c.change or 0, c.unit, c) for c in map(without_sharing, measured) if c.verdict == "slower"
    ]
    slower += [
        (aside.change, "waiting" if metric == WAITED else metric, cell)
        for cell in cells
        for metric, aside in cell.asides().items()
        if aside.verdict == "slower"
    ]
    for cell in cells if arguments.modelled else ():
        if cell.modelled and cell.modelled.verdict == "slower":
            slower.append((cell.modelled.change, "modelled time", cell))
    over = [entry for entry in slower if round(entry[0] * 100, 9) > arguments.fail_above]
    if not over:
        return 0
    change, unit, worst = max(over, key=lambda entry: entry[0])
    say(
        f"Over the limit of {arguments.fail_above:g}%: {worst.label} is at "
        f"{percent(change)} in {unit} on {worst.new}."
    )
    return EXIT_LIMIT
