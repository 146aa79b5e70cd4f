"""Give each program's best and worst runtime, and its worst path, without running it."""

import argparse

from kerndrift.cli.common import print_json
from kerndrift.tools import bpf_estimates
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.bpf import estimates
from kerndrift_analysis.formats.records import FORMAT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--whole-path", action="store_true", help="not only its 40 dearest lines")
    bpf_estimates.add_options(parser)


def main(arguments: argparse.Namespace) -> int:
    found = bpf_estimates.estimates(arguments)
    if arguments.json:
        print_json({"format": FORMAT, "estimates": found})
    else:
        print_lines(estimates.lines(found, arguments.whole_path), wrap=False)
    return 0
