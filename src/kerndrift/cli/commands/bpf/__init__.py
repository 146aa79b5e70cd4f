"""Measure BPF helpers, and estimate or check a BPF program's runtime."""

import argparse

from kerndrift_analysis.base import discovery


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """A subcommand is a module here, shaped as a command is."""
    listed = parser.add_subparsers(metavar="SUBCOMMAND", required=True)
    for name in discovery.names(__name__):
        module = discovery.load(__name__, name)
        inner = listed.add_parser(name, help=module.__doc__, description=module.__doc__)
        inner.set_defaults(subcommand=module.main)
        module.add_arguments(inner)


def main(arguments: argparse.Namespace) -> int:
    status: int = arguments.subcommand(arguments)
    return status
