"""Measuring the prices of BPF helpers, for every command that needs them."""

import argparse
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.bpf.prices import Prices
from kerndrift_analysis.bpf.pricing import prices_of
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.formats.runs import Run

from ..cli.common import add_source_options, positive, source_options
from ..host.progress import say
from ..kernels import sources
from ..spec import catalog, models, plan

SET = "helpers"
_TIMED_BOOTS = 3


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where to measure the helpers").add_argument
    add(
        "--kernel",
        dest="kernels",
        action="append",
        metavar="K",
        help="may be repeated, or be a series (default: Debian's newest)",
    )
    add("--variant", dest="variants", action="append", metavar="V", help="a kernel with configs")
    add("--target", metavar="T", help="count, kvm, local, ssh://HOST or auto (default)")
    add("--boots", type=positive, metavar="N", help=f"of each (1 on count, else {_TIMED_BOOTS})")
    add("--jobs", type=positive, metavar="N", help="count boots at once (all CPUs)")
    add("--fresh", action="store_const", const=True, help="reuse no counts from earlier runs")
    add("--out", type=Path, metavar="DIR", help="folder for the results; naming it again resumes")
    add_source_options(parser)


def prices_in(run: Run) -> list[Prices]:
    """Return each variant's prices. A run of part of the set prices only its whole helpers."""
    expected = [benchmark.name for benchmark in catalog.select([SET])]
    return [prices_of(Side.of(run, variant), expected) for variant in run.lock.variants]


def _newest(options: sources.Options) -> str:
    from ..kernels.sources import debian

    if not (lines := debian.lines(options)):
        raise InputError("the Debian mirror has no kernels. Name another with --mirror URL.")
    return f"debian:{lines[-1]}"


def measure(arguments: argparse.Namespace) -> list[Prices]:
    """Run the set as the options of `add_options` say, and return each variant's prices."""
    # An estimate from stored prices has a second to answer in, and needs none of these.
    from ..run import reporting, resolve, runfolder

    options = source_options(arguments)
    keys = ("kernels", "variants", "target", "boots", "jobs", "fresh")
    flags = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    flags["benchmarks"] = [SET]
    if not (arguments.kernels or arguments.variants or arguments.target == "local"):
        flags["kernels"] = [_newest(options)]
    if not arguments.boots:
        variants = resolve.lock_plan(plan.make(None, flags), options).variants
        flags["target"] = variants[0].target
        flags["boots"] = 1 if variants[0].target == "count" else _TIMED_BOOTS
    folder = arguments.out or runfolder.new_name()
    run = runfolder.run_plan(plan.make(None, flags), folder, options)
    say(f"Results are in {folder}")
    reporting.write_beside(folder, models.load(), run)
    return prices_in(run)
