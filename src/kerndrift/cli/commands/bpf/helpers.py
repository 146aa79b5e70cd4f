"""Measure what each BPF helper and each kind of instruction costs on a kernel."""

import argparse
from pathlib import Path

from kerndrift.cli.common import EXIT_FAILED, print_json
from kerndrift.spec import catalog
from kerndrift.tools import bpf_prices
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.bpf.prices import Prices, lines
from kerndrift_analysis.formats import runs
from kerndrift_analysis.formats.records import FAILURES

from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, metavar="RUN", help="read this stored run")
    _options.add_measuring_options(parser)


def _stored(arguments: argparse.Namespace) -> list[Prices]:
    measuring = ("kernels", "variants", "target", "boots", "fresh", "out")
    if any(getattr(arguments, key) for key in measuring):
        raise InputError(f"{arguments.run} is measured already. Give a run or kernels, not both.")
    run = runs.load(arguments.run)
    wanted = {benchmark.name for benchmark in catalog.select([bpf_prices.SET])}
    if wanted.isdisjoint(task.name for task in run.lock.benchmarks):
        raise InputError(
            f"{arguments.run} holds nothing of the set helpers. Leave it out to measure them."
        )
    return bpf_prices.prices_in(run)


def main(arguments: argparse.Namespace) -> int:
    found = _stored(arguments) if arguments.run else _options.measured_prices(arguments)
    if arguments.json:
        print_json({"prices": found})
    else:
        for index, prices in enumerate(found):
            print_lines([*[""] * bool(index), *lines(prices)], wrap=False)
    reasons = (reason for prices in found for reason in prices.unmeasured.values())
    failed = any(reason.startswith(FAILURES) for reason in reasons)
    return EXIT_FAILED if failed or not all(p.helpers or p.instructions for p in found) else 0
