"""Give each program's best and worst runtime, and its worst path, without running it."""

import argparse

from kerndrift.cli.common import answer
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.bpf import estimates

from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--whole-path", action="store_true", help="not only its 40 dearest lines")
    _options.add_estimating_options(parser)


def main(arguments: argparse.Namespace) -> int:
    found = _options.estimates(arguments, arguments.whole_path)
    return answer(
        arguments,
        {"estimates": found},
        lambda: print_lines(estimates.lines(found, arguments.whole_path), wrap=False),
    )
