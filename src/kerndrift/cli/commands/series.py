"""Measure each patch of a series against its parent, and say which moved what."""

import argparse

from kerndrift.kernels.sources import git
from kerndrift.spec import configs
from kerndrift_analysis.base.errors import InputError

from .. import plan_options
from . import compare, run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "range",
        metavar="RANGE",
        help="git:PATH@BASE..TIP, or BASE..TIP in the tree that you are in",
    )
    add("--bench", dest="benchmarks", action="append", metavar="B", help="as for run (core)")
    plan_options.add_measuring_options(parser)
    compare.add_verdict_options(parser, baseline=False)
    parser.set_defaults(baseline="previous", dry_run=False)


def main(arguments: argparse.Namespace) -> int:
    name = arguments.range if arguments.range.startswith("git:") else f"git:.@{arguments.range}"
    if not git.is_range(git.split(configs.split_variant(name)[0])[1]):
        raise InputError(
            f"'{arguments.range}' is no range of commits. Write BASE..TIP, as in HEAD~5.."
        )
    return run.carry_out(plan_options.plan_from(arguments, kernels=[name]), arguments)
