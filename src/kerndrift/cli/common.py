"""What the commands share: exit statuses, common options and output."""

import argparse
import math
import sys
from collections.abc import Callable

import msgspec

from kerndrift_analysis.formats.records import FORMAT

from ..host.progress import say
from ..kernels import Options
from ..targets.qemu import binaries

EXIT_LIMIT = 1
EXIT_USAGE = 2
EXIT_FAILED = 3
TARGETS = "count, kvm, local, ssh://HOST or auto (default)"


def print_json(document: object) -> None:
    if isinstance(document, dict):
        document = {"format": FORMAT} | document
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def answer(arguments: argparse.Namespace, document: object, show: Callable[[], object]) -> int:
    """Print the document if --json asks for it, or else call `show`. Return success."""
    print_json(document) if arguments.json else show()
    return 0


def add_metric_options(parser: argparse.ArgumentParser, default: str = "") -> None:
    default = default or "modelled where counted; with --json, each benchmark's own"
    parser.add_argument(
        "--metric",
        type=str.lower,
        metavar="M",
        help=f"modelled, or a stored one such as instructions (default: {default})",
    )
    add_model_option(parser)


def add_model_option(parser: argparse.ArgumentParser) -> None:
    about = "a model's name or file (default: that of the guest's CPU)"
    parser.add_argument("--model", metavar="M", help=about)


def percentage(text: str) -> float:
    """Read `5` or `5%`, for argparse."""
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return value


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("getting kernels").add_argument
    add("--mirror", metavar="URL", help="Debian mirror (default: the one that apt uses)")
    add("--offline", action="store_true", help="use only cached kernels")
    add("--refresh", action="store_true", help="read the mirror's package lists again")


def source_options(arguments: argparse.Namespace) -> Options:
    options = Options(
        mirror=arguments.mirror, offline=arguments.offline, refresh=arguments.refresh, say=say
    )
    binaries.fetch_with(options)
    return options
