"""Split a gap among the known causes of slowdown, or show what each costs one kernel."""

import argparse
import functools
from pathlib import Path

from msgspec import structs

from kerndrift.host.progress import say
from kerndrift.run import reporting, runfolder
from kerndrift.run.variants import RUNNING
from kerndrift.search import session
from kerndrift.search.attribute import costing
from kerndrift.spec import causes, models
from kerndrift.spec.plan import Plan
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.terminal import print_lines
from kerndrift_analysis.search import attribution_text
from kerndrift_analysis.search.attribution import Attribution
from kerndrift_analysis.search.costs import Costs, costs

from .. import plan_options
from ..common import EXIT_FAILED, positive, print_json, source_options
from . import audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("benchmark", metavar="BENCH", help="a benchmark; without NEW, also a set or glob")
    add("base", metavar="BASE", help=f"a variant; without NEW, also debian:all or {RUNNING}")
    add("new", nargs="?", metavar="NEW", help="without it, what each cause costs BASE is shown")
    add("--modelled", action="store_true", help="go by modelled cycles, not by instructions")
    add("--model", metavar="M", help="a cost model's name or file")
    add("--budget", type=positive, metavar="BOOTS", help="for a gap (timed: 1000; counted: none)")
    plan_options.add_measuring_options(parser, fixed_boots=False)


def _is_modelled(arguments: argparse.Namespace) -> bool:
    return bool(arguments.modelled or arguments.model)


def _gap(plan: Plan, folder: Path, arguments: argparse.Namespace) -> Attribution:
    model = models.load(arguments.model) if _is_modelled(arguments) else None
    options = source_options(arguments)
    with session.opened(plan, folder, options, model, session.ATTRIBUTION) as found:
        return session.attribute(*found, budget=arguments.budget)


def _costs(plan: Plan, folder: Path, arguments: argparse.Namespace) -> Costs:
    if arguments.budget:
        raise InputError("--budget limits the search of a gap. For one variant, use --max-boots.")
    options, model = source_options(arguments), models.load(arguments.model)
    running = functools.cache(lambda: audit.running_system(options).system)
    plan, untried = costing.plan_for(plan, options, running)
    run = runfolder.run_plan(plan, folder, options)
    reporting.write_beside(folder, model, run)
    found = costs(run, causes.load(), model, untried=untried, by_model=_is_modelled(arguments))
    session.write_json(folder / session.ATTRIBUTION_NAME, found)
    return found


def main(arguments: argparse.Namespace) -> int:
    names = [name for name in (arguments.base, arguments.new) if name is not None]
    plan = plan_options.plan_from(arguments, variants=names, benchmarks=[arguments.benchmark])
    if plan.target == "auto" and any(name.partition(",")[0] == RUNNING for name in names):
        plan = structs.replace(plan, target="local")
    if _is_modelled(arguments):
        if plan.target not in ("auto", "count"):
            raise InputError("modelled cycles need costly events. Use --target count.")
        plan = structs.replace(plan, target="count")
    folder = arguments.out or runfolder.new_name()
    result = _gap(plan, folder, arguments) if names[1:] else _costs(plan, folder, arguments)
    if arguments.json:
        print_json(result)
    elif isinstance(result, Costs):
        print_lines(attribution_text.cost_lines(result))
    else:
        print_lines(attribution_text.lines(result))
        print_lines(attribution_text.command_lines(result), wrap=False)
    say(f"Results are in {folder}")
    return EXIT_FAILED if result.failures else 0
