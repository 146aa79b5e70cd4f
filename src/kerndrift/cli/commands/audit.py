"""List the known causes of slowdown and the debug options that kernels have, booting nothing."""

import argparse

from kerndrift.run.variants import RUNNING
from kerndrift.spec import causes
from kerndrift.tools import auditing
from kerndrift_analysis.audit.audit_text import print_audit
from kerndrift_analysis.base.text import console

from ..common import add_source_options, answer, source_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kernels",
        nargs="*",
        metavar="KERNEL_OR_CONFIG_FILE",
        help=f"a kernel or variant, a Kconfig file, a folder of them, or {RUNNING} (the default)",
    )
    add_source_options(parser)


def main(arguments: argparse.Namespace) -> int:
    result = auditing.of(arguments.kernels or [RUNNING], source_options(arguments))
    return answer(arguments, result, lambda: print_audit(console(), result, causes.known()))
