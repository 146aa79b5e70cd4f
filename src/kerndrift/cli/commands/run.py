"""Boot kernels, measure them and show what got slower."""

import argparse
import shlex
import sys
from pathlib import Path

from msgspec import structs

from kerndrift import targets
from kerndrift.host.progress import say
from kerndrift.run import manual_reboots, reporting, resolve, rounds, runfolder
from kerndrift.spec import catalog, commands, models
from kerndrift.spec.plan import Plan
from kerndrift_analysis.base.groups import grouped
from kerndrift_analysis.base.text import printable
from kerndrift_analysis.compare import lenses
from kerndrift_analysis.compare.sides import pairs_within
from kerndrift_analysis.formats.records import Request

from .. import plan_options
from ..common import EXIT_FAILED, print_json, source_options
from . import compare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", nargs="?", type=Path, metavar="PLAN", help="a TOML file")
    parser.set_defaults(takes_plan=True)
    what = parser.add_argument_group("what to measure (each may be repeated)")
    for flag, key, metavar, text in (
        ("--kernel", "kernels", "K", "debian:6.12, debian:all, installed:VERSION, a URL or a path"),
        ("--config", "configs", "C", "also measure each kernel with this config; a,b combines"),
        ("--append", "append", "PARAMS", "also measure each kernel with these boot parameters"),
        ("--variant", "variants", "V", "one kernel with its configs: debian:6.1,no-kpti"),
        ("--bench", "benchmarks", "B", "a benchmark, glob or set (core); FILE.c; stress-ng:NAME"),
    ):
        what.add_argument(flag, dest=key, action="append", metavar=metavar, help=text)
    plan_options.add_measuring_options(parser)
    compare.add_verdict_options(parser)
    parser.add_argument("--dry-run", action="store_true", help="fetch kernels, but boot nothing")


def main(arguments: argparse.Namespace) -> int:
    return carry_out(plan_options.plan_from(arguments), arguments)


def carry_out(plan: Plan, arguments: argparse.Namespace) -> int:
    if controls := catalog.lacking_controls(plan.patterns(), commands.declared(plan.commands)):
        plan = structs.replace(plan, benchmarks=(*plan.patterns(), *controls))
    folder = arguments.out or runfolder.new_name()
    if arguments.dry_run:
        return _dry_run(plan, folder, arguments)
    options, model = source_options(arguments), arguments.model and models.load(arguments.model)
    lenses.require_known(arguments.metric)
    run = runfolder.run_plan(plan, folder, options)
    model, pairs = model or models.for_runs(None, run), pairs_within(run, run.lock.baseline)
    try:
        lens = lenses.named(arguments.metric, [run], model)
        comparison = lens.compare(pairs, [run])
        status = compare.show(comparison, pairs, [run], lens, arguments)
        sys.stdout.flush()
    finally:
        # Also when a pager or head has stopped reading.
        say(f"Results are in {folder}")
        reported = reporting.write_beside(folder, model, run)
    for line in manual_reboots.advice(run, plan):
        say(line)
    return status or (EXIT_FAILED if comparison.failures or not reported else 0)


def _command(request: Request) -> list[str]:
    return targets.get(request.variant.target).command(request)


def _dry_run(plan: Plan, folder: Path, arguments: argparse.Namespace) -> int:
    lock = runfolder.stored_lock(folder, plan)
    lock = lock or resolve.lock_plan(plan, source_options(arguments), probe=False)
    requests = rounds.first_round(lock, plan)
    if arguments.json:
        boots = [{"request": request, "command": _command(request)} for request in requests]
        print_json({"variants": lock.variants, "boots": boots})
        return 0
    print(f"Benchmarks: {' '.join(task.label for task in lock.benchmarks)}")
    by_variant = grouped((request.variant.name, request) for request in requests)
    for variant in lock.variants:
        own = by_variant[variant.name]
        origin = f" from {variant.kernel.origin}" if variant.kernel else ""
        print()
        print(printable(f"{variant.name}{origin}"))
        if variant.unavailable:
            print(printable(f"  not booted: {variant.unavailable}"))
        else:
            print(f"  boots: {len(own)} on {variant.target}, the first with")
            for command in targets.get(variant.target).commands(own[0]):
                print(printable(f"  {shlex.join(command)}"))
    return 0
