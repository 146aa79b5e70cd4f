"""List the benchmarks, the configs or the kernels that can be named."""

import argparse
from collections.abc import Sequence

from kerndrift_analysis.records import FORMAT, Config
from kerndrift_analysis.text import console, plain

from .. import catalog, configs, sources
from . import add_source_options, print_json, source_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", choices=("benchmarks", "configs", "kernels"))
    add_source_options(parser)


def _means(config: Config) -> str:
    means = {"all": config.every_cause, "build": config.needs_build(), "boot": config.cmdline}
    return next((name for name, used in means.items() if used), "knob")


def _about(config: Config) -> str:
    parts = (
        ("", config.summary),
        ("It protects ", config.protects),
        ("Without it, ", config.gives_up),
    )
    return " ".join(f"{start}{text}." for start, text in parts if text)


def main(arguments: argparse.Namespace) -> int:
    found: Sequence[object]
    if arguments.what == "benchmarks":
        found = benchmarks = list(catalog.benchmarks().values())
        rows = [
            (b.name, b.set, b.summary + f" ({b.size_unit}: {b.size:,})" * bool(b.size_unit))
            for b in benchmarks
        ]
    elif arguments.what == "configs":
        found = known = [configs.load(name) for name in configs.names()]
        rows = [(config.name, _means(config), _about(config)) for config in known]
    else:
        found = kernels = sources.available(source_options(arguments))
        rows = [(kernel.name, "cached" * kernel.cached, kernel.origin) for kernel in kernels]

    if arguments.json:
        print_json({"format": FORMAT, arguments.what: found})
        return 0
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    for last in (False, False, True):
        table.add_column(no_wrap=not last, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console().print(table)
    return 0
