"""The options that the subcommands share, and reading them."""

import argparse
from pathlib import Path

from kerndrift.cli.common import TARGETS, add_source_options, positive, source_options
from kerndrift.tools import bpf_estimates, bpf_prices
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.bpf.estimates import Estimate
from kerndrift_analysis.bpf.prices import Prices


def add_measuring_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where to measure the helpers").add_argument
    add(
        "--kernel",
        dest="kernels",
        action="append",
        metavar="K",
        help="may be repeated, or be a series (default: Debian's newest)",
    )
    add("--variant", dest="variants", action="append", metavar="V", help="a kernel with configs")
    add("--target", metavar="T", help=TARGETS)
    add(
        "--boots",
        type=positive,
        metavar="N",
        help=f"of each (1 on count, else {bpf_prices.TIMED_BOOTS})",
    )
    add("--jobs", type=positive, metavar="N", help="count boots at once (all CPUs)")
    add("--fresh", action="store_const", const=True, help="reuse no counts from earlier runs")
    add("--out", type=Path, metavar="DIR", help="folder for the results; naming it again resumes")
    add_source_options(parser)


def add_estimating_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("object", type=Path, metavar="OBJECT", help="what clang -O2 -g -target bpf made")
    add("--prices", type=Path, metavar="FILE", help="a run or the JSON of bpf helpers; no boot")
    add("--program", action="append", metavar="NAME", help="only this one (default: all)")
    add("--contended", action="store_true", help="allow for a second CPU working on the maps")
    add_measuring_options(parser)


def measured_prices(arguments: argparse.Namespace) -> list[Prices]:
    keys = ("kernels", "variants", "target", "boots", "jobs", "fresh")
    flags = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    return bpf_prices.measure(flags, arguments.out, source_options(arguments))


def estimates(arguments: argparse.Namespace, whole_path: bool = False) -> list[Estimate]:
    path, stored, wanted = arguments.object, arguments.prices, arguments.program or ()
    if stored and (arguments.kernels or arguments.variants):
        raise InputError("--prices takes the place of a kernel. Give one or the other.")
    if wanted or not stored:
        bpf_estimates.check_object(path, wanted)
    prices = bpf_estimates.stored_prices(stored) if stored else measured_prices(arguments)
    return bpf_estimates.estimates(path, prices, wanted, arguments.contended, whole_path)
