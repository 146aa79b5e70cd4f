"""Show in which kernel functions a benchmark's difference lies."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from kerndrift.kernels import Options
from kerndrift.run import runfolder
from kerndrift.spec import models
from kerndrift.tools import explaining
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_output
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.compare import lenses, sides
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.explain import callgrind, calltree, explanation_text
from kerndrift_analysis.explain.calltree import Call
from kerndrift_analysis.explain.source import Listed, Listing
from kerndrift_analysis.formats import labels
from kerndrift_analysis.formats.metrics import HEADLINE, PRIMARY

from .. import plan_options
from ..common import (
    add_metric_options,
    percentage,
    positive,
    print_json,
    source_options,
)

_STANDARD_OUTPUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("benchmark", metavar="BENCH")
    add("base", metavar="BASE", help="a variant to boot, a stored result, or RUN:VARIANT")
    add("new", nargs="?", metavar="NEW", help="the same; without it, BASE is shown alone")
    add("--tree", action="store_true", help="print the call flow with inclusive counts")
    add("--source", action="store_true", help="print source lines with their counts")
    add(
        "--least",
        type=percentage,
        default=0.5,
        metavar="PERCENT",
        help="smallest branch or line (0.5)",
    )
    add("--top", type=positive, default=15, metavar="N", help="functions to list (15)")
    add(
        "--folded",
        type=Path,
        nargs="?",
        const=_STANDARD_OUTPUT,
        metavar="FILE",
        help="write stacks for flame-graph tools, by default in place of the text",
    )
    add("--callgrind", type=Path, metavar="FILE", help="write the call tree for KCachegrind")
    add_metric_options(parser)
    plan_options.add_measuring_options(parser)


def _sides(arguments: argparse.Namespace, options: Options) -> tuple[str, list[Side]]:
    """Return the benchmark's label and the sides, booting those that are not stored."""
    model, benchmark = arguments.model and models.load(arguments.model), arguments.benchmark
    names = [name for name in (arguments.base, arguments.new) if name]
    known = {name: side for name in names if (side := sides.stored(name))}
    if missing := [name for name in dict.fromkeys(names) if name not in known]:
        plan = plan_options.plan_from(arguments, variants=missing, benchmarks=[benchmark])
        plan = structs.replace(plan, addresses=arguments.source)
        folder = arguments.out or runfolder.new_name()
        benchmark, booted = explaining.measure(plan, folder, options, model)
        known |= booted
    elif arguments.workers or arguments.sizes:
        name, workers, size = labels.split(benchmark)
        workers = plan_options.one_count(arguments.workers) if arguments.workers else workers
        size = next((own[0] for _, own in arguments.sizes or () if len(own) == 1), size)
        benchmark = labels.label_of(name, workers, size)
    found = [known[name] for name in names]
    benchmark = explaining.label_in(found, benchmark)
    if arguments.source:
        folder = (not missing and arguments.out) or runfolder.new_name()
        found = explaining.with_addresses(benchmark, found, folder, options)
    return benchmark, found


def _write(path: Path, lines: Iterable[str]) -> None:
    if path == _STANDARD_OUTPUT:
        print_lines(lines, wrap=False)
    else:
        write_output(path, [f"{line}\n".encode() for line in lines])


def main(arguments: argparse.Namespace) -> int:
    printed = [
        name for name in ("folded", "callgrind") if getattr(arguments, name) == _STANDARD_OUTPUT
    ]
    if len(wanting := ["json"] * arguments.json + printed) > 1:
        raise InputError(
            "--{0} and --{1} both want standard output. Give --{1} a FILE.".format(*wanting)
        )
    for path in filter(None, (arguments.folded, arguments.callgrind)):
        if sides.stored(str(path)) if path.suffix != ".json" else path.exists():
            raise InputError(f"{path} holds results, and would be written to. Name another file.")
    lenses.require_known(arguments.metric)
    options = source_options(arguments)
    benchmark, found = _sides(arguments, options)
    runs = [side.run for side in found]
    model = models.for_runs(arguments.model, *runs)
    lens = lenses.named(arguments.metric, runs, model, PRIMARY if arguments.json else HEADLINE)
    document, trees = explaining.explain(benchmark, found, lens)
    results = (result for run in runs for boot in run.boots for result in boot.benchmarks)
    text = explanation_text.lines(document, arguments.top, any(map(lens.is_modelled, results)))
    if not trees and (
        arguments.tree or arguments.folded or arguments.callgrind or arguments.source
    ):
        raise InputError("these results hold no call trees. Measure with --target count.")
    listed = _listed(benchmark, found, options) if arguments.source else []
    if arguments.folded:
        _write(arguments.folded, calltree.folded_stacks(trees))
    if arguments.callgrind:
        lines = callgrind.lines_of(listed[0]) if len(listed) == 1 else None
        _write(
            arguments.callgrind,
            callgrind.text(trees, [side.name for side in found], benchmark, lines),
        )
    if printed:
        return 0
    if arguments.json:
        source = {"source": Listing(listed).rows()} if listed else {}
        print_json(structs.asdict(document) | _tree_json(trees, arguments.tree) | source)
    elif arguments.tree or listed:
        print_lines([next(iter(text)), ""])
        if arguments.tree:
            print_lines(explanation_text.tree_lines(trees, arguments.least / 100), wrap=False)
        if listed:
            least, per = arguments.least / 100, explanation_text.per(document.operations)
            print_lines(Listing(listed).lines(arguments.top, least, per), wrap=False)
    else:
        print_lines(text)
    return 0


def _listed(benchmark: str, found: list[Side], options: Options) -> list[Listed]:
    from kerndrift.tools import listing  # Reading ELF is slow to import, and few commands do it.

    return listing.listed(benchmark, found, options)


def _tree_json(trees: list[Call], wanted: bool) -> dict[str, object]:
    rows = [
        {"path": [f.name for f in path], "inclusive": [c.inclusive() if c else 0 for c in calls]}
        for path, calls in (calltree.paired(trees) if wanted else ())
    ]
    return {"tree": rows} if wanted else {}
