"""Find the release, commit, Kconfig option or boot parameter that changed a benchmark."""

import argparse
import sys

from kerndrift.host.progress import say
from kerndrift.kernels.build.repo import open_repo
from kerndrift.run import reporting, runfolder
from kerndrift.search import session
from kerndrift.spec import models
from kerndrift.spec.plan import Plan
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.formats.metrics import HEADLINE, MODELLED, MODELLED_CYCLES, SEARCHABLE
from kerndrift_analysis.formats.models import Model
from kerndrift_analysis.search.bisection_text import report

from .. import plan_options
from ..common import add_model_option, answer, positive, source_options


def add_metric_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--metric",
        type=str.lower,
        choices=SEARCHABLE,
        metavar="M",
        help="time, modelled, or a count: instructions, waited, transfers, l2_misses and so on "
        "(default: time or modelled time; with --json, time or a count)",
    )
    add("--modelled", action="store_true", help="as --metric modelled, but in cycles")
    add_model_option(parser)


def add_shared_arguments(parser: argparse.ArgumentParser, ends_required: bool) -> None:
    add = parser.add_argument
    add("benchmark", metavar="BENCH")
    add("--good", required=ends_required, metavar="VARIANT", help="the end before the change")
    add("--bad", required=ends_required, metavar="VARIANT", help="the end after it")
    add_metric_options(parser)
    plan_options.add_measuring_options(parser, fixed_boots=False)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, ends_required=True)
    add = parser.add_argument
    add("--between", nargs="+", default=[], metavar="K", help="the kernels between, in order")
    add(
        "--source",
        metavar="S",
        help="git:PATH, to go on from two releases into commits; or the source of two images, to "
        "search their Kconfig options",
    )
    add("--all", action="store_true", help="find every step, not only the largest")
    add("--budget", type=positive, metavar="BOOTS", help="in all (timed: 400; counted: no limit)")


def wanted(arguments: argparse.Namespace, good: str, bad: str) -> tuple[Plan, Model]:
    plan = plan_options.plan_from(arguments, variants=[good, bad], benchmarks=[arguments.benchmark])
    return plan, models.load(arguments.model or plan.cpu)


def metric_of(arguments: argparse.Namespace, for_people: bool = False) -> str:
    if (arguments.modelled or arguments.model) and arguments.metric not in (None, MODELLED):
        raise InputError(f"--metric {arguments.metric} takes no cost model. Give one or the other.")
    implied = MODELLED_CYCLES if arguments.modelled or arguments.model else HEADLINE * for_people
    return str(arguments.metric or implied)


def main(arguments: argparse.Namespace) -> int:
    between, source = arguments.between, arguments.source
    if source and arguments.good.startswith("debian:"):
        open_repo(source.removeprefix("git:"))
    folder, options = arguments.out or runfolder.new_name(), source_options(arguments)
    plan, model = wanted(arguments, arguments.good, arguments.bad)
    built = [*between, *filter(None, [source])]
    with session.opened(
        plan, folder, options, model, between=built, metric=metric_of(arguments, not arguments.json)
    ) as ends:
        result = session.bisect(*ends, arguments.budget, arguments.all, between, source)
    answer(arguments, result, lambda: print(report(result), end=""))
    sys.stdout.flush()
    say(f"The report and the results are in {folder}")
    reporting.write_beside(folder)
    return 0
