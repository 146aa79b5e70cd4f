"""Print what it takes to build a program of your own with the trace library."""

import argparse
import shlex

from kerndrift.host.paths import binary

from ..common import answer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "part",
        choices=("flags", "cflags", "libs", "compiler"),
        help="flags are cflags and libs together; compiler is the path of kerndrift-events",
    )


def main(arguments: argparse.Namespace) -> int:
    cflags = [f"-I{binary('include/kerndrift-trace.h').parent}"]
    libs = [str(binary("libkerndrift-trace.a")), "-pthread"]
    compiler = [str(binary("kerndrift-events"))]
    parts = {"flags": cflags + libs, "cflags": cflags, "libs": libs, "compiler": compiler}
    return answer(
        arguments,
        {"words": parts[arguments.part]},
        lambda: print(shlex.join(parts[arguments.part])),
    )
