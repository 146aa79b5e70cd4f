"""Which boots a run needs: a few of everything, then more only where they decide a cell."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from kerndrift_analysis.compare import Cell, compare_run
from kerndrift_analysis.records import Boot, Lock, Request, Task, Variant
from kerndrift_analysis.runs import Run

from . import catalog, models, targets
from .measure import Measurer
from .plan import Plan

_MOST_TIMED_AT_ONCE = 5
_LEAST_SPARE = 12
_TRIFLE = 0.02
_BULKY_BYTES = 16 << 20
# Beside other kernels, the running one is only there to be looked at.
_BOOTS_OF_A_BYSTANDER = 1


def request_for(
    lock: Lock, variant: Variant, tasks: Iterable[Task], seed: int, number: int
) -> Request:
    """Return a variant's boot of this number. Each has its own order of benchmarks."""
    # Runs with different seeds share no boot.
    own_seed = seed * 10_000 + number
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

    def requests(variant: Variant) -> list[Request]:
        usual = targets.get(variant.target).first_boots
        if mixed and variant.target == "local":
            usual = _BOOTS_OF_A_BYSTANDER
        boots = plan.boots or min(usual, plan.max_boots or usual)
        return [request_for(lock, variant, lock.benchmarks, plan.seed, n) for n in range(boots)]

    return _interleaved([requests(v) for v in lock.variants if not v.unavailable])


def _is_trifle(cell: Cell, lock: Lock, plan: Plan) -> bool:
    """Whether settling this count would take much of the run's time, over next to nothing."""
    if plan.max_boots or len(lock.benchmarks) == 1 or abs(cell.change or 0) >= _TRIFLE:
        return False
    declared = next(catalog.declared(t) for t in lock.benchmarks if t.name == cell.benchmark)
    return declared.external or declared.size * declared.memory_per_size > _BULKY_BYTES


def _needs(cell: Cell, target: targets.Target, plan: Plan) -> dict[str, int]:
    """Return how many more boots of each side this cell should get now."""
    most, fewer = plan.max_boots or target.most_boots, min(cell.boots)
    goal = fewer + cell.more_boots
    if target.exclusive:
        # Timed sides boot together or not at all, or drift would pass for a change.
        extra = min(goal, fewer + _MOST_TIMED_AT_ONCE, most) - fewer
        return dict.fromkeys((cell.base, cell.new), extra)
    # Seeds are asked for by the exact number, so fewer would decide nothing.
    sides = zip((cell.base, cell.new), cell.boots, strict=True)
    return {name: goal - have for name, have in sides} if goal <= most else {}


def _spare_seeds(run: Run, plan: Plan) -> float:
    """Close calls in counts may take as many boots as the first round did, and no more."""
    first = len(first_round(run.lock, plan))
    return math.inf if plan.max_boots else first + max(first, _LEAST_SPARE) - len(run.boots)


def next_round(run: Run, plan: Plan) -> list[Request]:
    """Return the boots that could decide the inconclusive cells. It depends only on `run`."""
    lock = run.lock
    variants = {variant.name: variant for variant in lock.variants}
    cells = () if plan.boots else compare_run(run, models.load()).comparisons
    wanted: dict[str, dict[str, int]] = defaultdict(dict)
    boots_wanted: Counter[str] = Counter()
    spare = _spare_seeds(run, plan)
    # A cell that its events have decided needs its instructions settled only if they may have
    # grown, for then a limit rests on them.
    open_cells = (c for c in cells if c.more_boots and c.verdict != "faster")
    for cell in sorted(open_cells, key=lambda c: -abs(c.change or 0)):
        target = targets.get(variants[cell.new].target)
        needs = +Counter(_needs(cell, target, plan))
        too_costly = _is_trifle(cell, lock, plan) or (boots_wanted | needs).total() > spare
        if target.exclusive or not too_costly:
            boots_wanted |= needs
            for name, extra in needs.items():
                wanted[name][cell.benchmark] = max(extra, wanted[name].get(cell.benchmark, 0))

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
                    (task for task in lock.benchmarks if extras.get(task.name, 0) > turn),
                    plan.seed,
                    len(boots) + turn,
                )
                for turn in range(max(extras.values()))
            ]
        )
    return _interleaved(by_variant)


def complete(lock: Lock, plan: Plan, measurer: Measurer, folder: Path) -> Run:
    """Measure until every cell is decided or out of boots.

    Started again, it asks for the same boots in the same order, and so finds the finished ones.
    """
    boots: list[Boot] = []
    requests, title = first_round(lock, plan), "Measuring"
    while True:
        boots += measurer.measure(requests, title)
        run = Run(lock, tuple(boots), folder)
        requests, title = next_round(run, plan), "Settling close calls"
        if not requests:
            return run
