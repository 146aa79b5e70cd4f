"""Check what this machine can measure and what makes it noisy, each with its remedy."""

import argparse

from kerndrift.tools.doctor import examine
from kerndrift_analysis.base.terminal import paragraph
from kerndrift_analysis.base.text import console

from ..common import EXIT_FAILED, add_source_options, print_json, source_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)


def main(arguments: argparse.Namespace) -> int:
    findings = examine(source_options(arguments))
    if arguments.json:
        print_json({"checks": findings})
    else:
        for found in findings:
            paragraph(console(), f"{'ok' if found.ok else 'NO'}  {found.check}: {found.detail}")
    # A machine without KVM, a mirror or quiet can still measure.
    return 0 if all(f.ok for f in findings if f.check in ("cache", "local")) else EXIT_FAILED
