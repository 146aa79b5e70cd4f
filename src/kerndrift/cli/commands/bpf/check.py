"""Hold programs to a budget for each hook. A breach or an unknown worst case exits 1."""

import argparse
from pathlib import Path

from kerndrift.cli.common import EXIT_LIMIT, answer
from kerndrift.spec import tomlfile
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.bpf import policy

from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--policy", type=Path, required=True, metavar="FILE", help="TOML budgets")
    _options.add_estimating_options(parser)


def main(arguments: argparse.Namespace) -> int:
    budgets = tomlfile.read(arguments.policy, policy.Policy, "policy")
    if not (budgets.instructions or budgets.ns):
        raise InputError(f"policy {arguments.policy} has no budget. Add [instructions] or [ns].")
    found = policy.rulings(_options.estimates(arguments), budgets, str(arguments.policy))
    passes = all(ruling.verdict == "within" for ruling in found)
    answer(
        arguments,
        {"passes": passes, "rulings": found},
        lambda: print_lines(policy.lines(found), wrap=False),
    )
    return 0 if passes else EXIT_LIMIT
