"""Split a gap among the known causes of slowdown, or show what each costs one kernel."""

import argparse
import sys

from msgspec import structs

from kerndrift import targets
from kerndrift.host.progress import say
from kerndrift.run import reporting, runfolder
from kerndrift.run.variants import RUNNING
from kerndrift.search import session
from kerndrift.search.attribute import costing
from kerndrift.search.attribute.attributor import Attributor
from kerndrift.spec import models
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_json
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.formats.metrics import MODELLED, MODELLED_CYCLES
from kerndrift_analysis.search import attribution_text
from kerndrift_analysis.search.attribution import Attribution
from kerndrift_analysis.search.costs import Costs

from .. import plan_options
from ..common import EXIT_FAILED, positive, print_json, source_options
from . import bisect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("benchmark", metavar="BENCH", help="a benchmark; without NEW, also a set or glob")
    add("base", metavar="BASE", help=f"a variant; without NEW, also debian:all or {RUNNING}")
    add("new", nargs="?", metavar="NEW", help="without it, what each cause costs BASE is shown")
    bisect.add_metric_options(parser)
    add("--budget", type=positive, metavar="BOOTS", help="for a gap (timed: 1000; counted: none)")
    plan_options.add_measuring_options(parser, fixed_boots=False)


def main(arguments: argparse.Namespace) -> int:
    names = [name for name in (arguments.base, arguments.new) if name is not None]
    plan = plan_options.plan_from(arguments, variants=names, benchmarks=[arguments.benchmark])
    metric, model = (
        bisect.metric_of(arguments, not arguments.json),
        models.load(arguments.model or plan.cpu),
    )
    modelled = metric in (MODELLED, MODELLED_CYCLES)
    if plan.target == targets.AUTO and any(name.partition(",")[0] == RUNNING for name in names):
        plan = structs.replace(plan, target="local")
    elif plan.target == targets.AUTO and modelled:
        plan = structs.replace(plan, target="count")
    if modelled and not targets.get(plan.target).counts:
        raise InputError("modelled time needs costly events. Use --target count.")
    folder, options = arguments.out or runfolder.new_name(), source_options(arguments)
    result: Attribution | Costs
    if names[1:]:
        with session.opened(
            plan, folder, options, model, session.ATTRIBUTION, metric=metric
        ) as ends:
            result = Attributor(*ends, arguments.budget).run()
    elif arguments.budget:
        raise InputError("--budget limits the search of a gap. For one variant, use --max-boots.")
    else:
        result = costing.measure(plan, folder, options, model, metric)
    write_json(folder / reporting.ATTRIBUTION_NAME, result)
    if arguments.json:
        print_json(result)
    elif isinstance(result, Costs):
        print_lines(attribution_text.cost_lines(result))
    else:
        print_lines(attribution_text.lines(result))
        print_lines(attribution_text.command_lines(result), wrap=False)
    sys.stdout.flush()
    say(f"Results are in {folder}")
    if isinstance(result, Attribution):
        reporting.write_beside(folder)
    return EXIT_FAILED if result.failures else 0
