"""Measure what each BPF helper and each kind of instruction costs on a kernel."""

import argparse
from collections import defaultdict
from pathlib import Path

from kerndrift.cli.common import EXIT_FAILED, print_json
from kerndrift.spec import catalog
from kerndrift.tools import bpf_prices
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.text import figure, printable
from kerndrift_analysis.bpf.prices import Price, Prices
from kerndrift_analysis.formats import runs
from kerndrift_analysis.formats.records import FAILURES, FORMAT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, metavar="RUN", help="read this stored run")
    bpf_prices.add_options(parser)


def _stored(arguments: argparse.Namespace) -> list[Prices]:
    measuring = ("kernels", "variants", "target", "boots", "fresh", "out")
    if any(getattr(arguments, key) for key in measuring):
        raise InputError(f"{arguments.run} is measured already. Give a run or kernels, not both.")
    run = runs.load(arguments.run)
    wanted = {benchmark.name for benchmark in catalog.select([bpf_prices.SET])}
    if wanted.isdisjoint(task.name for task in run.lock.benchmarks):
        raise InputError(
            f"{arguments.run} holds nothing of the set helpers. Leave it out to measure them."
        )
    return bpf_prices.prices_in(run)


def _label(price: Price) -> str:
    notes = [price.map_type, price.case, "each round" * price.per_iteration]
    return ", ".join(filter(None, [price.name, *notes]))


def _show(prices: Prices) -> None:
    print(printable(f"{prices.variant} ({prices.release}) on {prices.target}, in {prices.unit}"))
    rows = [("Helper", "Bytes", "Best", "Average", "Worst")]
    rows += [
        (_label(p), str(p.size or ""), figure(p.best), figure(p.average), figure(p.worst))
        for p in prices.helpers
    ]
    rows += [("",) * 5, ("Instruction", "", "Best", "", "Worst")]
    rows += [(k, "", figure(r.best), "", figure(r.worst)) for k, r in prices.instructions.items()]
    width = max(len(row[0]) for row in rows)
    print()
    for label, size, *figures in rows:
        print(f"{label:{width}} {size:>5}{''.join(f' {text:>8}' for text in figures)}".rstrip())
    by_reason = defaultdict(list)
    for name, reason in prices.unmeasured.items():
        by_reason[reason].append(name)
    if by_reason:
        print("\nUnmeasured")
    for reason, names in by_reason.items():
        more = f" and {len(names) - 1} more" * (len(names) > 1)
        print(printable(f"{names[0]}{more}: {reason}"))


def main(arguments: argparse.Namespace) -> int:
    found = _stored(arguments) if arguments.run else bpf_prices.measure(arguments)
    if arguments.json:
        print_json({"format": FORMAT, "prices": found})
    else:
        for index, prices in enumerate(found):
            print(end="\n" * bool(index))
            _show(prices)
    reasons = (reason for prices in found for reason in prices.unmeasured.values())
    failed = any(reason.startswith(FAILURES) for reason in reasons)
    return EXIT_FAILED if failed or not all(p.helpers or p.instructions for p in found) else 0
