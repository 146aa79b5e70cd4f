"""Make a run of hyperfine's JSON files, or of the CSV files that LEBench wrote."""

import argparse
import shlex
from datetime import UTC, datetime
from pathlib import Path

from kerndrift.run import runfolder
from kerndrift_analysis import imports
from kerndrift_analysis.base.text import printable

from ..common import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="the first kernel is the baseline")
    add("--out", type=Path, metavar="DIR", help="a new or empty folder (default: under ./results)")


def main(arguments: argparse.Namespace) -> int:
    imported = imports.read(arguments.files, datetime.now(UTC).isoformat(timespec="seconds"))
    folder = arguments.out or runfolder.new_name()
    runfolder.store_imported(imported.run, folder)
    variants = [variant.name for variant in imported.run.lock.variants]
    if arguments.json:
        names = {"run": str(folder), "variants": variants}
        print_json(names | {"tests": imported.tests, "notes": imported.notes})
        return 0
    lines = [f"Imported {len(imported.tests)} tests of {', '.join(variants)}."]
    renamed = [test for test in imported.tests if test.name != test.benchmark]
    resized = [test for test in renamed if test.name.startswith("huge ") and test.has_counterpart]
    if resized:
        lines.append(
            f"By size, LEBench's '{resized[0].name}' is {resized[0].benchmark}, and so on."
        )
    if own := [test.benchmark for test in renamed if not test.has_counterpart]:
        lines.append(f"With no counterpart here, kept as: {', '.join(own)}.")
    lines += [*imported.notes, f"Next: kerndrift compare {shlex.quote(str(folder))}"]
    print("\n".join(map(printable, lines)))
    return 0
