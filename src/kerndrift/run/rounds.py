"""Which boots a run needs: a few of everything, then more only where they decide a cell."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kerndrift_analysis.compare.asides import SHARING
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.compare.verdicts import Cell, compare, compare_run
from kerndrift_analysis.formats.records import Boot, Lock, Request, Task, Variant
from kerndrift_analysis.formats.runs import Run
from kerndrift_analysis.stats.decide import Rule, seeds_for_exactness

from .. import targets
from ..host.digests import key_of
from ..spec import catalog, models
from ..spec.plan import Plan
from . import manual_reboots
from .executors._boot import has_failure
from .measure import Measurer

_MOST_TIMED_AT_ONCE = 5
# Halfway, a cell that seems to need this many times the limit is given up.
_HOPELESS = 2
_LEAST_SPARE = 12
_SEEDS_OF_A_RUN = 10_000
_TRIFLE = 0.02
_BULKY_BYTES = 16 << 20
# Beside other kernels, the running one is only there to be looked at.
_BOOTS_OF_A_BYSTANDER = 1
# Sides that a reboot lies between cannot come back for more.
_BOOTS_BETWEEN_REBOOTS = 20
# A timed variant with nothing beside it is booted for this long, to be compared with a later run.
_SECONDS_ALONE = 120
_MOST_IN_A_TIME_BUDGET = 1000
# The rest is for the difference that the two runs will show.
_OF_THE_MARGIN = 0.6


def request_for(
    lock: Lock, variant: Variant, tasks: Iterable[Task], seed: int, number: int
) -> Request:
    """Return a variant's boot of this number. Each has its own order of benchmarks."""
    # Runs with different seeds share no boot.
    own_seed = seed * _SEEDS_OF_A_RUN + number
    order = list(tasks)
    random.Random(own_seed).shuffle(order)
    return Request(variant=variant, benchmarks=tuple(order), settings=lock.settings, seed=own_seed)


def _interleaved(by_variant: list[list[Request]]) -> list[Request]:
    """Take turns, reversing each time, so that a drifting machine favours no variant."""
    requests: list[Request] = []
    for turn in range(max(map(len, by_variant), default=0)):
        row = [own[turn] for own in by_variant if turn < len(own)]
        requests += reversed(row) if turn % 2 else row
    return requests


def first_round(lock: Lock, plan: Plan) -> list[Request]:
    mixed = len({variant.target for variant in lock.variants}) > 1
    rebooted = [variant for variant in lock.variants if manual_reboots.by_hand(variant, plan)]
    commands = [
        task for task in lock.benchmarks if task.program and (task.program.run or task.program.kind)
    ]
    seeds = seeds_for_exactness(
        Rule(comparisons=max(1, len(lock.variants) - 1) * len(lock.benchmarks))
    )

    def requests(variant: Variant) -> list[Request]:
        usual = targets.get(variant.target).first_boots
        if mixed and not variant.kernel:
            usual = _BOOTS_OF_A_BYSTANDER
        elif rebooted:
            usual = _BOOTS_BETWEEN_REBOOTS
        boots = plan.boots or min(usual, plan.max_boots or usual)
        found = [request_for(lock, variant, lock.benchmarks, plan.seed, n) for n in range(boots)]
        # No floor is known for a user's own command, so its seeds must show its spread.
        if commands and not plan.boots and targets.get(variant.target).counts:
            further = range(boots, min(seeds, plan.max_boots or seeds))
            found += [request_for(lock, variant, commands, plan.seed, n) for n in further]
        return found

    return _interleaved([requests(v) for v in lock.variants if v in rebooted or not v.unavailable])


def _is_trifle(cell: Cell, lock: Lock, plan: Plan) -> bool:
    """Whether settling this count would take much of the run's time, over next to nothing."""
    changes = [cell.change or 0, cell.modelled.change if cell.modelled else 0]
    size = max(map(abs, [*changes, *(aside.change for aside in cell.asides().values())]))
    if plan.max_boots or len(lock.benchmarks) == 1 or size >= _TRIFLE:
        return False
    declared = next(catalog.declared(t) for t in lock.benchmarks if t.label == cell.label)
    return declared.external or declared.size * declared.memory_per_size > _BULKY_BYTES


def _needs(cell: Cell, target: targets.Target, plan: Plan) -> dict[str, int]:
    """Return how many more boots of each side this cell should get now."""
    most, fewer = plan.max_boots or target.most_boots, min(cell.boots)
    goal = fewer + cell.more_boots
    if not target.counts:
        if plan.time_budget:
            most = plan.max_boots or _MOST_IN_A_TIME_BUDGET
            goal = goal if cell.more_boots else most
        elif fewer >= most / 2 and goal > _HOPELESS * most:
            return {}
        # Timed sides boot together or not at all, or drift would pass for a change.
        extra = min(goal, fewer + _MOST_TIMED_AT_ONCE, most) - fewer
        return dict.fromkeys((cell.base, cell.new), extra)
    # For transfers the number is only a guess from a few lumpy seeds, and often too high.
    if (
        any(aside.more_boots for aside in cell.asides(SHARING).values())
        and goal <= _HOPELESS * most
    ):
        goal = min(goal, most)
    # Other seeds are asked for by the exact number, so fewer would decide nothing.
    sides = zip((cell.base, cell.new), cell.boots, strict=True)
    return {name: goal - have for name, have in sides} if goal <= most else {}


def _spare_seeds(run: Run, plan: Plan) -> float:
    """Close calls in counts may take as many boots as the first round did, and no more."""
    first = len(first_round(run.lock, plan))
    return math.inf if plan.max_boots else first + max(first, _LEAST_SPARE) - len(run.boots)


def _turns_taken(run: Run, variant: Variant, plan: Plan) -> int:
    seeds = (boot.request.seed for boot in run.boots_of(variant) if boot.request)
    return max(seeds) - plan.seed * _SEEDS_OF_A_RUN + 1


def _turns_left(run: Run, plan: Plan, timed: list[str]) -> float:
    """Return how many more turns fit the time budget, if each takes as long as the last."""
    if not plan.time_budget:
        return math.inf
    last = {boot.request.variant.name: boot.seconds for boot in run.boots if boot.request}
    left = plan.time_budget - sum(boot.seconds for boot in run.boots)
    return max(0, left // (sum(last[name] for name in timed) or 1))


def _for_a_later_run(run: Run, plan: Plan) -> list[Request]:
    """Boot a lone timed variant on, until a run just like this one would be `unchanged`."""
    lock, (side, *others) = run.lock, Side.all(run)
    target, seconds = targets.get(side.variant.target), [boot.seconds for boot in run.boots]
    if others or plan.boots or target.counts or not seconds or any(map(has_failure, run.boots)):
        return []
    twin = Side.of(replace(run), side.variant)
    cells = compare([(side, twin)], [run], margin=lock.margin * _OF_THE_MARGIN).comparisons
    wanted = {cell.label for cell in cells if cell.verdict == "inconclusive"}
    fitting = ((plan.time_budget or _SECONDS_ALONE) - sum(seconds)) // (seconds[-1] or 1)
    left = (plan.max_boots or target.most_boots) - len(seconds)
    tasks = [task for task in lock.benchmarks if task.label in wanted]
    turns = range(int(min(_MOST_TIMED_AT_ONCE, fitting, left)) if tasks else 0)
    return [request_for(lock, side.variant, tasks, plan.seed, len(seconds) + n) for n in turns]


def next_round(run: Run, plan: Plan) -> list[Request]:
    """Return the boots that could decide the inconclusive cells. It depends only on `run`."""
    lock = run.lock
    variants = {variant.name: variant for variant in lock.variants}
    cells = () if plan.boots else compare_run(run, models.for_runs(None, run)).comparisons
    wanted: dict[str, dict[str, int]] = defaultdict(dict)
    boots_wanted: Counter[str] = Counter()
    spare = _spare_seeds(run, plan)
    # A cell that its events have decided needs its instructions settled only if they may have
    # grown, for then a limit rests on them.
    open_cells = (
        cell
        for cell in cells
        if (cell.more_boots or (plan.time_budget and cell.verdict == "inconclusive"))
        and not (
            cell.modelled
            and cell.modelled.events
            and cell.verdict == "faster"
            and not any(aside.more_boots for aside in cell.asides().values())
        )
    )
    for cell in sorted(open_cells, key=lambda c: -abs(c.change or 0)):
        target = targets.get(variants[cell.new].target)
        base, new = variants[cell.base], variants[cell.new]
        if not new.kernel and base.parameters() != new.parameters():
            continue
        needs = +Counter(_needs(cell, target, plan))
        too_costly = _is_trifle(cell, lock, plan) or (boots_wanted | needs).total() > spare
        if not (target.counts and too_costly):
            boots_wanted |= needs
            for name, extra in needs.items():
                wanted[name][cell.label] = max(extra, wanted[name].get(cell.label, 0))

    timed = [name for name in wanted if not targets.get(variants[name].target).counts]
    # All timed variants run each open benchmark equally often, so that their turns stay pairs.
    most = Counter[str]()
    for name in timed:
        most |= Counter(wanted[name])
    left = _turns_left(run, plan, timed)
    for name in timed:
        wanted[name] = {benchmark: int(min(most[benchmark], left)) for benchmark in wanted[name]}
    # Timed boots of one turn share their seed, which is how they are paired.
    turns = max((_turns_taken(run, variants[name], plan) for name in timed), default=0)
    by_variant = []
    for name, extras in wanted.items():
        boots = run.boots_of(variants[name])
        if any(boot.status != "ok" for boot in boots):
            continue
        by_variant.append(
            [
                request_for(
                    lock,
                    variants[name],
                    (task for task in lock.benchmarks if extras.get(task.label, 0) > turn),
                    plan.seed,
                    (turns if name in timed else len(boots)) + turn,
                )
                for turn in range(max(extras.values()))
            ]
        )
    return _interleaved(by_variant)


def _possible(requests: list[Request], lock: Lock, plan: Plan, measurer: Measurer) -> list[Request]:
    """Leave out the boots that wait for the user to reboot this machine."""
    if not any(manual_reboots.by_hand(variant, plan) for variant in lock.variants):
        return requests
    done = {key_of(request): measurer.known(request) for request in requests}
    possible = [
        r for r in requests if done[key_of(r)] or manual_reboots.is_booted(r.variant, lock, plan)
    ]
    if not all(done[key_of(request)] for request in possible):
        manual_reboots.require_same_kernel(boot for boot in done.values() if boot)
    return possible


def complete(lock: Lock, plan: Plan, measurer: Measurer, folder: Path) -> Run:
    """Measure until every cell is decided or out of boots.

    Started again, it asks for the same boots in the same order, and so finds the finished ones.
    """
    boots: list[Boot] = []
    requests = first_round(lock, plan)
    while True:
        possible = _possible(requests, lock, plan, measurer)
        boots += measurer.measure(possible, "Measuring", is_open=not plan.boots)
        run = Run(lock, tuple(boots), folder)
        requests = next_round(run, plan) or _for_a_later_run(run, plan)
        if not requests or not possible:
            measurer.drop_replaced(boots)
            return run
