"""Show what got slower over a history's nights, since when, and what was the machine's doing."""

import argparse
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from kerndrift.host.progress import say
from kerndrift.spec import catalog
from kerndrift_analysis import history
from kerndrift_analysis.base.errors import InputError, suggest
from kerndrift_analysis.base.text import console, percent, printable
from kerndrift_analysis.formats import labels
from kerndrift_analysis.formats.metrics import MODELLED
from kerndrift_analysis.formats.nights import NIGHTS_FOLDER, Night
from kerndrift_analysis.history.findings_text import print_history
from kerndrift_analysis.history.modelled import in_modelled_time, models_of

from ..common import EXIT_LIMIT, answer, percentage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a history that kerndrift nightly keeps")
    add("--baseline", metavar="NIGHT", help="the night that creep counts from (default: the first)")
    add("--bench", action="append", metavar="B", help="a benchmark, glob or set (default: all)")
    add(
        "--metric",
        type=str.lower,
        choices=(MODELLED, "instructions"),
        help="of counted nights (default: modelled; with --json or --fail-above, instructions)",
    )
    add("--margin", type=percentage, default=5, metavar="PERCENT", help="least time or creep (5)")
    add(
        "--fail-above",
        type=percentage,
        metavar="PERCENT",
        help="exit 1 if anything is now so much slower than at the baseline",
    )


def _nights(folder: Path) -> list[Night]:
    if nights := history.load(folder):
        return nights
    hint = "Name a folder that kerndrift nightly has written to."
    for parent in (folder, folder.parent):
        if parent.name == NIGHTS_FOLDER and parent.is_dir():
            hint = f"Did you mean {parent.parent}?"
    problem = "holds no finished night" if folder.exists() else "does not exist"
    raise InputError(f"{folder} {problem}. {hint}")


def _chosen(patterns: Sequence[str], nights: Sequence[Night]) -> set[str]:
    held = {label for night in nights for series in night.series for label in series.head.figures}
    known = {label: labels.split(label)[0] for label in held}
    chosen: set[str] = set()
    for pattern in (part.strip() for typed in patterns for part in typed.split(",")):
        found = {
            label
            for label, name in known.items()
            if pattern == "all" or fnmatchcase(label, pattern) or fnmatchcase(name, pattern)
        }
        # Only the binary knows the sets, and a history can be read without it.
        if not found:
            members = {b.name for b in catalog.benchmarks().values() if b.set == pattern}
            found = {label for label, name in known.items() if name in members}
        if not found:
            hint = suggest(pattern, known, "Leave out --bench to see them all.")
            raise InputError(f"the history has no benchmark or set named '{pattern}'. {hint}")
        chosen |= found
    return chosen


def main(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.margin < 100:
        raise InputError(f"bad --margin {arguments.margin:g}. Give a percentage between 0 and 100.")
    nights = _nights(arguments.folder)
    models = models_of(nights)
    if arguments.metric == MODELLED and not models:
        raise InputError(
            f"no night of {arguments.folder} has modelled time. Count one with this kerndrift, "
            "or leave out --metric."
        )
    for_people = not (arguments.metric or arguments.json) and arguments.fail_above is None
    if models and (for_people or arguments.metric == MODELLED):
        nights = list(map(in_modelled_time, nights))
        say(printable(f"Modelled time is an estimate, by the model {models}."))
    result = history.analyse(
        nights,
        margin=arguments.margin / 100,
        baseline=None if arguments.baseline == "first" else arguments.baseline,
        benchmarks=_chosen(arguments.bench, nights) if arguments.bench else None,
    )
    answer(arguments, result, lambda: print_history(console(), result))
    if arguments.fail_above is None or not result.totals:
        return 0
    worst = result.totals[0]
    if round(worst.change * 100, 9) <= arguments.fail_above:
        return 0
    say(
        printable(
            f"Over the limit of {arguments.fail_above:g}%: {worst.label} is at "
            f"{percent(worst.change)} on {worst.series} since {result.baseline}."
        )
    )
    return EXIT_LIMIT
