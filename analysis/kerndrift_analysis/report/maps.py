"""Heat maps: benchmarks by variants, judged against each baseline in each metric."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from msgspec import structs

from ..compare import builds, sides
from ..compare.lenses import Lens, lenses
from ..compare.sides import Pair, Side
from ..compare.verdicts import Cell, Comparison, compare
from ..formats.metrics import HEADLINE, MODELLED, MODELLED_NS, PRIMARY
from ..formats.models import Model
from ..formats.runs import Run

PREVIOUS = "previous"
# Every variant is offered as a baseline while a map's views hold no more cells than this.
_MOST_CELLS = 12_000

Places = tuple[tuple[int, int], ...]
"""Pairs of base and new, as places among a map's sides."""


@dataclass(frozen=True)
class View:
    baseline: str
    """`previous`, or the label of a side."""
    metric: str
    pairs: Places
    judge: Callable[[], Comparison]

    @cached_property
    def comparison(self) -> Comparison:
        return self.judge()

    @cached_property
    def columns(self) -> dict[int, tuple[int, Sequence[Cell]]]:
        """Return, for each side that was judged, its base and its cells."""
        cells = self.comparison.comparisons
        rows = len(cells) // max(1, len(self.pairs))
        return {
            new: (base, cells[number * rows : (number + 1) * rows])
            for number, (base, new) in enumerate(self.pairs)
        }

    def units(self) -> str:
        return " and ".join(dict.fromkeys(c.unit for c in self.comparison.comparisons if c.unit))


@dataclass(frozen=True)
class Map:
    title: str
    sides: tuple[Side, ...]
    labels: tuple[str, ...]
    benchmarks: tuple[str, ...]
    lenses: tuple[Lens, ...]
    views: tuple[View, ...]
    """The first is the one that was asked for."""
    series: tuple[int, ...]
    """The sides that follow one another, as kernels do and their configs do not."""
    all_baselines: bool = True

    def view(self, baseline: str, metric: str = "") -> View | None:
        """By default in the first metric."""
        metric = metric or self.lenses[0].name
        return next((v for v in self.views if (v.baseline, v.metric) == (baseline, metric)), None)

    def shown(self, metric: str) -> View:
        """Return the baseline that was asked for, in this metric if the map has it."""
        return self.view(self.views[0].baseline, metric) or self.views[0]

    def caption(self, view: View) -> str:
        if not view.pairs:
            return "Figures"
        units = view.units() or "cost"
        what = (
            units
            if view.metric in (HEADLINE, PRIMARY, MODELLED, units)
            else f"{view.metric} ({units})"
        )
        against = "the one before" if view.baseline == PREVIOUS else view.baseline
        configs = len(self.series) > 1 and len(self.series) < len(self.sides)
        what += f" (model {self.lenses[0].model.name})" * (MODELLED_NS in units)
        return f"Change in {what} against {against}" + ", and a config against its kernel" * configs

    @cached_property
    def compilers(self) -> list[str]:
        return list(map(builds.compiler, self.sides))

    def compilers_differ(self, base: int, new: int) -> bool:
        return len({self.compilers[base], self.compilers[new]} - {""}) > 1

    def lens(self, metric: str) -> Lens:
        return next(lens for lens in self.lenses if lens.name == metric)

    def short_labels(self) -> list[str]:
        """Return column headings: a config without its kernel, where there is only one."""
        first = f"{self.labels[0]},"
        if len(self.series) == 1:
            return [label.removeprefix(first) for label in self.labels]
        only_debian = all(label.startswith("debian:") for label in self.labels)
        return [label.removeprefix("debian:" * only_debian) for label in self.labels]


def _runs_of(members: Iterable[Side]) -> list[Run]:
    return list({id(side.run): side.run for side in members}.values())


def _places(members: Sequence[Side], pairs: Iterable[Pair]) -> Places:
    place = {(id(side.run), side.name): number for number, side in enumerate(members)}
    return tuple((place[id(a.run), a.name], place[id(b.run), b.name]) for a, b in pairs)


def _judged(
    title: str,
    members: Sequence[Side],
    labels: Sequence[str],
    pairings: dict[str, Places],
    series: Sequence[int],
    model: Model,
    only_first: bool = False,
    also: str = "",
) -> Map:
    """Judge the pairings, in their order of importance, for as long as they are affordable."""
    runs = _runs_of(members)
    benchmarks = tuple(dict.fromkeys(task.label for run in runs for task in run.lock.benchmarks))
    offered = lenses(runs, model)[: 1 if only_first else None]
    offered += [Lens(also, model)] * (also not in ("", *(lens.name for lens in offered)))
    # What is said about a map comes from its first view.
    offered.sort(key=lambda lens: not lens.name == also == PRIMARY)
    cells = sum(map(len, pairings.values())) * len(benchmarks) * len(offered)
    names = list(pairings)
    if cells > _MOST_CELLS:
        names = names[: 3 if names[0] != labels[0] and names[0] != PREVIOUS else 2]

    @cache
    def through(metric: str) -> list[Side]:
        seen = {id(run): Lens(metric, model).run(run) for run in runs}
        return [Side.of(seen[id(side.run)], side.variant) for side in members]

    @cache
    def compared(baseline: str, metric: str) -> tuple[Comparison, list[Pair]]:
        own = members if metric == PRIMARY else through(metric)
        pairs = [(own[base], own[new]) for base, new in pairings[baseline]]
        return compare(pairs, _runs_of(own), model if metric == PRIMARY else None), pairs

    def judge(baseline: str, lens: Lens) -> Comparison:
        return lens.seen(*compared(baseline, PRIMARY if lens.judges_whole_runs else lens.name))

    views = (
        View(name, lens.name, pairings[name], partial(judge, name, lens))
        for lens in offered
        for name in names[: 1 if only_first else None]
    )
    return Map(
        title=title,
        sides=tuple(members),
        labels=tuple(labels),
        benchmarks=benchmarks,
        lenses=tuple(offered),
        views=tuple(views),
        series=tuple(series),
        all_baselines=len(names) == len(pairings),
    )


def of_run(
    title: str,
    run: Run,
    model: Model,
    baseline: str | None = None,
    only_first: bool = False,
    also: str = "",
) -> Map:
    members = Side.all(run)
    kernels = [place for place, side in enumerate(members) if not side.default()]
    targets = [members[place].variant.target for place in kernels]
    # The running kernel may stand beside a series of booted ones, and is no part of that.
    longest = max(targets, key=targets.count)
    series = [place for place, target in zip(kernels, targets, strict=True) if target == longest]
    names = [members[place].name for place in series]
    asked = baseline or run.lock.baseline
    choices = [names[0] if asked == "first" else asked, names[0]]
    choices += [PREVIOUS] * (len(names) > 2) + names
    pairings = {
        name: _places(members, sides.pairs_within(run, name)) for name in dict.fromkeys(choices)
    }
    labels = [side.name for side in members]
    return _judged(title, members, labels, pairings, series, model, only_first, also)


def across(runs: dict[str, Run], model: Model, baseline: str | None = None, also: str = "") -> Map:
    """Set runs against each other. Those of one variant each make up a series."""
    members = Side.all(*runs.values())
    titles = [title for title, run in runs.items() for _ in run.lock.variants]
    distinct = len({side.name for side in members}) == len(members)
    labels = [
        side.name if distinct else f"{title}: {side.name}"
        for title, side in zip(titles, members, strict=True)
    ]
    if len(members) > len(runs):
        first, *others = runs.values()
        pairs = [pair for other in others for pair in sides.pairs_across(first, other)]
        return _judged(
            "Across runs",
            members,
            labels,
            {titles[0]: _places(members, pairs)},
            (),
            model,
            also=also,
        )
    every = range(len(members))
    pairings = {labels[base]: tuple((base, new) for new in every if new != base) for base in every}
    pairings[PREVIOUS] = tuple((new - 1, new) for new in every[1:])
    wanted = [baseline or "", labels[0], PREVIOUS * (len(labels) > 2), *labels]
    ordered = {name: pairings[name] for name in wanted if name in pairings}
    return _judged(", ".join(runs), members, labels, ordered, every, model, also=also)


def side_by_side(runs: dict[str, Run], model: Model) -> list[Map]:
    """Return a map of each run over the variants that all have. None is set against another."""
    held = [{variant.name: variant for variant in run.lock.variants} for run in runs.values()]
    shared = [name for name in held[0] if all(name in own for own in held)] if held else []
    if len(runs) < 2 or len(shared) < 2:
        return []
    tasks = {task.label: task for run in runs.values() for task in run.lock.benchmarks}
    found = []
    for (title, run), own in zip(runs.items(), held, strict=True):
        variants = tuple(own[name] for name in shared)
        lock = structs.replace(run.lock, variants=variants, benchmarks=tuple(tasks.values()))
        found.append(of_run(title, Run(lock, run.boots, run.folder), model, "first", True))
    return found
