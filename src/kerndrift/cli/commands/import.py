"""Make a run of hyperfine's JSON files, or of the CSV files that LEBench wrote."""

import argparse
import shlex
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from kerndrift.run import runfolder
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.base.text import printable
from kerndrift_analysis.formats.records import FORMAT
from kerndrift_analysis.formats.runs import BOOTS_FOLDER, LOCK_NAME, Run
from kerndrift_analysis.imports import hyperfine, measurements
from kerndrift_analysis.imports.lebench import conversion, reading
from kerndrift_analysis.imports.lebench.conversion import Imported
from kerndrift_analysis.imports.lebench.names import Test

from ..common import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="the first kernel is the baseline")
    add("--out", type=Path, metavar="DIR", help="a new or empty folder (default: under ./results)")


def main(arguments: argparse.Namespace) -> int:
    imported = _read(arguments.files, datetime.now(UTC).isoformat(timespec="seconds"))
    folder = arguments.out or runfolder.new_name()
    _store(imported.run, folder)
    variants = [variant.name for variant in imported.run.lock.variants]
    if arguments.json:
        print_json(
            {
                "format": FORMAT,
                "run": str(folder),
                "variants": variants,
                "tests": imported.tests,
                "notes": imported.notes,
            }
        )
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


def _read(paths: list[Path], created: str) -> Imported:
    measurements.require_few(len(paths), measurements.MOST_KERNELS, "kernels")
    sheets, timings, kernels = [], [], 0
    for path in paths:
        if hyperfine.is_json(path, data := measurements.content(path)):
            timings.append(hyperfine.read(path, data))
        else:
            sheets.append(reading.read(path, data))
            kernels += len(sheets[-1].columns)
            measurements.require_few(kernels, measurements.MOST_KERNELS, "kernels")
    if not timings:
        return conversion.convert(sheets, created)
    if sheets:
        raise InputError(
            f"{timings[0].file} is hyperfine's and {sheets[0].columns[0].file} is LEBench's, "
            "which measure different things. Import one kind at a time."
        )
    run = measurements.run_of(timings, "hyperfine", created)
    tests = tuple(Test(task.name, task.name) for task in run.lock.benchmarks)
    return Imported(run, tests, tuple(hyperfine.notes(timings)))


def _store(run: Run, folder: Path) -> None:
    with runfolder.held(folder):
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Choose a new folder with --out.")
        for number, boot in enumerate(run.boots):
            path = folder / BOOTS_FOLDER / f"{number:04}.boot.json"
            write_atomically(path, msgspec.json.encode(boot))
        # Last, so that an interrupted import is never read as a run.
        write_atomically(folder / LOCK_NAME, msgspec.json.format(msgspec.json.encode(run.lock)))
