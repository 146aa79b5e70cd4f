"""Name the benchmarks that stand for a workload, from its strace -c or perf trace -s summary."""

import argparse

from kerndrift.host.paths import data_dir
from kerndrift.spec import tomlfile
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.suggest import summaries
from kerndrift_analysis.suggest.advice import Coverage, advise
from kerndrift_analysis.suggest.advice_text import print_advice

from ..common import answer, percentage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a summary, or - for standard input")
    add(
        "--least",
        type=percentage,
        default=1.0,
        metavar="PERCENT",
        help="leave out benchmarks that cover less than this (1)",
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.least > 100:
        raise InputError(f"bad --least {arguments.least:g}. Give a percentage from 0 to 100.")
    tables = [table for name in dict.fromkeys(arguments.files) for table in summaries.read(name)]
    advice = advise(tables, coverage(), arguments.least / 100)
    return answer(arguments, advice, lambda: print_advice(advice, arguments.least / 100))


def coverage() -> Coverage:
    return tomlfile.read(data_dir("configs") / "syscalls/coverage.toml", Coverage, "coverage table")
