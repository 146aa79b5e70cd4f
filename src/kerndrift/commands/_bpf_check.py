"""Hold programs to a budget for each hook. A breach or an unknown worst case exits 1."""

import argparse
from pathlib import Path

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.bpf import policy
from kerndrift_analysis.formats.records import FORMAT

from .. import estimating
from ..spec import tomlfile
from . import EXIT_LIMIT, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", type=Path, required=True, metavar="FILE", help="TOML budgets")
    estimating.add_options(parser)


def main(arguments: argparse.Namespace) -> int:
    budgets = tomlfile.read(arguments.policy, policy.Policy, "policy")
    if not (budgets.instructions or budgets.ns):
        raise InputError(f"policy {arguments.policy} has no budget. Add [instructions] or [ns].")
    found = policy.rulings(estimating.estimates(arguments), budgets, str(arguments.policy))
    passes = all(ruling.verdict == "within" for ruling in found)
    if arguments.json:
        print_json({"format": FORMAT, "passes": passes, "rulings": found})
    else:
        print_lines(policy.lines(found), wrap=False)
    return 0 if passes else EXIT_LIMIT
