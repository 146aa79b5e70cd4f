"""A report's contents, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from msgspec import Struct

from ..audit.audit import Subject
from ..audit.causes import Known
from ..base.errors import InputError, suggest
from ..base.text import percent, printable, short
from ..compare import series, sizes
from ..compare.overheads import overheads
from ..compare.overheads_table import Table, table
from ..compare.sides import Side
from ..compare.summary import Summary, summaries
from ..compare.verdicts_text import sharing_in_words, sharing_rank, waiting_in_words
from ..explain.calltree import Symbols
from ..formats.metrics import MODELLED_NS, PRIMARY
from ..formats.models import Model
from ..formats.nights import Night
from ..formats.runs import Run
from ..search import attribution_text, bisection_text
from ..search.attribution import Attribution
from ..search.bisection import Bisection
from . import answer, bars, maps, scaling, settings, trends
from .answer import Change
from .maps import Map


class Command(Struct, frozen=True):
    """A command for two sides, with a gap for the benchmark. Its parts are quoted for a shell."""

    verb: Literal["bisect", "run", "explain"]
    before: str
    after: str


class Words(Struct, frozen=True):
    """What fills that gap."""

    name: str
    flags: str
    """For a command that measures."""


@dataclass(frozen=True, kw_only=True)
class Context:
    """What only the driver knows."""

    model: Model
    known: Known
    kconfig: Callable[[Side], str | None]
    symbols: Callable[[Side, Side], tuple[Symbols, Symbols]]
    commands: Callable[[Side, Side], list[Command]]
    words: Callable[[Run, str], Words]
    metric_flags: Callable[[Run, Sequence[str]], dict[str, dict[str, str]]]
    """Returns, by a command's verb and by metric, what makes it give that. It may lack one."""
    summary: Callable[[Run, str], str]
    """Returns what a benchmark does, if that is known."""
    repeat: Callable[[Run], list[str]]
    """Returns the command that measures it again, if there is one."""


Search = Bisection | Attribution


def machine(side: Side) -> str:
    """Describe where a side ran, as far as its boots say."""
    places = (boot.host or boot.environment for boot in side.boots)
    place = next(filter(None, places), None)
    where = (
        [] if not place else [f"emulated {place.cpu}"] if side.counted else [place.host, place.cpu]
    )
    return ", ".join(filter(None, [f"target {side.variant.target}", *where]))


@dataclass(frozen=True)
class Sheet:
    """A heat map with what is said about it."""

    map: Map
    context: Context

    @cached_property
    def slower(self) -> list[Change]:
        return answer.changes(self.map, "slower")

    @cached_property
    def faster(self) -> list[Change]:
        return answer.changes(self.map, "faster")

    @cached_property
    def subjects(self) -> list[Subject]:
        sides = self.map.sides
        return settings.subjects(sides, [self.context.kconfig(side) for side in sides])

    @cached_property
    def timelines(self) -> list[settings.Timeline]:
        return settings.timelines(self.subjects, self.context.known)

    @cached_property
    def panels(self) -> list[bars.Panel]:
        if len({id(side.run) for side in self.map.sides}) > 1:
            return []
        return bars.panels(self.map, self.context.known.causes, self.context.model)

    @cached_property
    def overheads(self) -> Table | None:
        return table(overheads(self.map.sides, self.context.model), self.map.short_labels())

    @cached_property
    def fits(self) -> list[sizes.Fit]:
        units = sizes.units_of(side.run for side in self.map.sides)
        return sizes.fits(self.map.views[0].comparison.comparisons, units)

    @cached_property
    def means(self) -> list[Summary]:
        cells, margin = self.map.views[0].comparison.comparisons, self.map.sides[0].run.lock.margin
        return [one for one in summaries(cells, margin) if one.benchmarks > 1]

    @cached_property
    def patches(self) -> list[series.Patch]:
        """In instructions, where counted: most patches move too little for a model to see."""
        heat = self.map
        view = heat.view(heat.views[0].baseline, PRIMARY) or heat.views[0]
        if not any(side.variant.kernel and side.variant.kernel.parent for side in heat.sides):
            return []
        pairs = [(heat.sides[base], heat.sides[new]) for base, new in view.pairs]
        return series.patches(pairs, view.comparison.comparisons)

    def headline(self, briefly: bool = False) -> str:
        return answer.headline(self.map, self.slower, briefly)

    def unfinished(self) -> list[str]:
        return [
            f"{label} has no boots. Repeat the run's command with --out to finish it."
            for side, label in zip(self.map.sides, self.map.labels, strict=True)
            if not side.boots and not side.variant.unavailable
        ]

    def heading(self, verdict: str) -> str:
        return answer.heading(self.map, verdict).capitalize()

    def waits(self) -> list[str]:
        return [*filter(None, map(waiting_in_words, self.map.views[0].comparison.comparisons))]

    def sharing(self) -> list[str]:
        cells = sorted(self.map.views[0].comparison.comparisons, key=sharing_rank)
        return [*filter(None, map(sharing_in_words, cells))]

    @cached_property
    def curves(self) -> list[scaling.Operation]:
        return scaling.operations(self.map)

    def tails(self) -> list[str]:
        return [
            f"the {shift.statistic} of {cell.label} is at {percent(shift.change)} on {cell.new}"
            for cell in self.map.views[0].comparison.comparisons
            for shift in cell.tails
            if shift.verdict == "slower"
        ]

    def machines(self) -> str:
        return "; ".join(dict.fromkeys(map(machine, self.map.sides)))

    def counted(self) -> bool:
        return any(side.counted for side in self.map.sides)

    def caveat(self) -> str:
        if MODELLED_NS in self.map.views[0].units():
            return (
                f"Modelled time is an estimate from counts, by the model {self.context.model.name}."
            )
        return "These are counts of instructions, not times." * self.counted()

    def words(self, benchmark: str) -> Words:
        return self.context.words(self.map.sides[-1].run, benchmark)


@dataclass(frozen=True)
class Report:
    sheets: list[Sheet]
    machines: list[Sheet]
    histories: list[trends.Trends]
    notes: list[str]
    search: Search | None = None

    def search_text(self) -> str:
        if isinstance(self.search, Bisection):
            return bisection_text.report(self.search)
        lines = attribution_text.lines(self.search) if self.search else ()
        return "\n".join(map(printable, lines))

    def headline(self) -> str:
        if isinstance(self.search, Bisection):
            return short(bisection_text.headline(self.search)).removesuffix(".")
        if self.search:
            return self.search_text().partition("\n")[0].removesuffix(".")
        return (self.histories[0] if self.histories else self.sheets[0]).headline()

    def has_overheads(self) -> bool:
        return any(sheet.overheads for sheet in self.sheets)

    def parameters(self) -> str:
        """Return the title of the page of curves, or "" if there are none."""
        swept = {one.by_size for sheet in self.sheets for one in sheet.curves}
        return " and ".join(
            ["sizes"] * (True in swept) + ["workers"] * (False in swept)
        ).capitalize()

    def figures(self) -> list[str]:
        """Return the names of those that it has, the most telling first."""
        has = {
            "history": bool(self.histories),
            "machines": bool(self.machines),
            "map": bool(self.sheets),
            "costs": any(sheet.panels for sheet in self.sheets),
            "sizes": any(one.by_size for sheet in self.sheets for one in sheet.curves),
        }
        return [name for name in has if has[name]]

    def disagreements(self) -> Iterator[tuple[int, int]]:
        """Yield the side and the row of each cell that two machines decide differently."""
        columns = [sheet.map.views[0].columns for sheet in self.machines]
        for new in columns[0] if columns else ():
            for row, cells in enumerate(
                zip(*(c[new][1] for c in columns if new in c), strict=True)
            ):
                if len({cell.verdict for cell in cells} - {"inconclusive", "missing"}) > 1:
                    yield new, row


def _check_baseline(baseline: str | None, found: list[Map], nights: set[str]) -> None:
    kernels = [heat.labels[place] for heat in found for place in heat.series]
    valid = ["first", *[maps.PREVIOUS] * bool(kernels), *kernels, *sorted(nights)[:1]]
    if baseline and baseline not in valid and baseline not in nights:
        hint = suggest(baseline, [*valid, *nights], f"Use one of {', '.join(valid)}.")
        raise InputError(
            f"the baseline '{baseline}' is no kernel or night of these results. {hint}"
        )


def _different_images(machines: list[Map]) -> Iterator[str]:
    for sides in zip(*(heat.sides for heat in machines), strict=True):
        if len({side.variant.kernel.sha256 for side in sides if side.variant.kernel}) > 1:
            yield f"{sides[0].name} is not the same image in every run"


def build(
    runs: dict[str, Run],
    histories: dict[str, Sequence[Night]],
    context: Context,
    baseline: str | None = None,
    also: str = "",
) -> Report:
    """Gather a report from runs and histories, each under its title. `also` is a further metric."""
    model, notes = context.model, []
    several = {title: run for title, run in runs.items() if len(run.lock.variants) > 1}

    def own(title: str, run: Run) -> Map:
        names = ["first", maps.PREVIOUS, *(variant.name for variant in run.lock.variants)]
        return maps.of_run(title, run, model, baseline if baseline in names else None, also=also)

    found = []
    if len(runs) > 1:
        joint = maps.across(runs, model, baseline, also)
        judged = joint.views[0].comparison
        refusals = judged.refusals
        if not refusals or any(cell.boots != (0, 0) for cell in judged.comparisons):
            found.append(joint)
        else:
            notes.append(f"The runs are not set against each other. {refusals[0]}")
    if several or not found:
        found += [own(title, run) for title, run in runs.items()]
    names = {title: {night.name for night in nights} for title, nights in histories.items()}
    _check_baseline(baseline, found, {name for own in names.values() for name in own})
    machines = maps.side_by_side(several, model)
    past = (
        [
            replace(view, source=title)
            for view in trends.views(
                title, nights, baseline if baseline in names[title] else None, also
            )
        ]
        for title, nights in histories.items()
    )
    # A report opens on its first, which must not be quieter than one behind it.
    return Report(
        sheets=sorted(
            (Sheet(heat, context) for heat in found), key=lambda s: len(found) > 1 and not s.slower
        ),
        machines=[Sheet(heat, context) for heat in machines],
        histories=[view for own in sorted(past, key=lambda own: -own[0].worst()) for view in own],
        notes=[*notes, *_different_images(machines)],
    )
