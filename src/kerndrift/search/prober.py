"""Turns points into figures: fetches or builds them, boots them, and keeps why one could not be."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.files import write_atomically
from kerndrift_analysis.base.text import operand
from kerndrift_analysis.compare.measured import Measured, clock_doubt
from kerndrift_analysis.compare.model import Model
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.compare.verdicts import cost_metric, failures
from kerndrift_analysis.formats.records import Boot, Lock, Variant
from kerndrift_analysis.formats.runs import Run

from ..kernels import sources
from ..kernels.build import compiler
from ..kernels.build.recipe import OptionLost
from ..kernels.build.variant import DoesNotApply
from ..run import applicability, reproducing, rounds, variants
from ..run.boot_files import key_of
from ..run.measure import Measurer
from ..spec.plan import Plan
from .bisect.spaces import Point

SKIPS_FOLDER = "skipped"


@dataclass
class Prober:
    lock: Lock
    """The benchmark and the settings. Its variants are only the ends."""
    plan: Plan
    target: str
    options: sources.Options
    measurer: Measurer
    folder: Path
    model: Model | None = None
    """If set, the figures are its modelled cycles."""
    from_source: bool = False
    """Whether Debian's kernels are built, and not downloaded."""
    title: str = "Bisecting"
    resolved: dict[Point, Variant] = field(default_factory=dict)
    boots: list[Boot] = field(default_factory=list)
    skipped: dict[Point, str] = field(default_factory=dict)
    metric: str = ""
    unit: str = ""
    _unbuilt: list[Point] = field(default_factory=list)
    _numbers: Counter[Point] = field(default_factory=Counter)

    @property
    def run(self) -> Run:
        tried = msgspec.structs.replace(self.lock, variants=tuple(self.resolved.values()))
        return Run(tried, tuple(self.boots), self.folder)

    def step(self) -> float:
        everything = Measured()
        for boot in self.boots:
            for result in boot.benchmarks:
                everything.add(boot, result)
        return everything.step + clock_doubt(everything)

    def side(self, point: Point) -> Side:
        return Side.of(self.run, self.resolved[point])

    def failures(self) -> tuple[str, ...]:
        """Return a line for each build or boot that failed. A config that cannot apply is none."""
        unbuilt = (f"{point.name}: {self.skipped[point]}" for point in self._unbuilt)
        return tuple(dict.fromkeys([*unbuilt, *failures(self.run)]))

    def explaining(self, base: Point, new: Point, timed_bisect: bool = False) -> str:
        """Return the command that explains these two as they were measured, or bisects by time."""
        plan, task = self.plan, self.lock.benchmarks[0]
        names = [operand(Point(self._source(point), point.change).typed) for point in (base, new)]
        words = ["kerndrift", "explain", task.name, *names, "--target", self.target]
        if timed_bisect:
            words[1:] = ["bisect", task.name, "--good", names[0], "--bad", names[1]]
            words += ["--target", "kvm"]
        built = any(sources.builds(self._source(point)) for point in (base, new))
        cc = "" if self.options.cc == compiler.DEFAULT else self.options.cc
        words += reproducing.plan_flags(plan, built, self.options.fragments, cc)
        return shlex.join(words + reproducing.task_flags(plan, task))

    def _source(self, point: Point) -> str:
        return variants.debian_source(point.kernel) if self.from_source else point.kernel

    def variant(self, point: Point) -> Variant | None:
        """Return the point's variant, or None if it has to be skipped."""
        if point not in self.resolved and point not in self.skipped:
            self._resolve(point)
        return None if point in self.skipped else self.resolved[point]

    def _resolve(self, point: Point) -> None:
        # A build that failed is not tried again when the search is resumed, unless by
        # another compiler.
        cc = [self.options.cc] * (self.options.cc not in ("", compiler.DEFAULT))
        log = self.folder / SKIPS_FOLDER / f"{key_of([point.name, *cc] if cc else point.name)}.log"
        if self.plan.lab.fresh:
            log.unlink(missing_ok=True)
        if log.exists():
            self._skip(point, log.read_text(errors="replace").partition("\n")[0])
            self._unbuilt.append(point)
            return
        source, change = self._source(point), point.change
        try:
            (kernel,) = variants.kernels_of(point.kernel, source, change, self.options)
            if kernel.build and sources.builds(source) and not kernel.failure:
                change = applicability.with_builds(change, kernel)
            if change != point.change:
                (kernel,) = variants.kernels_of(point.kernel, source, change, self.options)
        except (OptionLost, DoesNotApply) as error:
            self._skip(point, str(error))
            return
        if kernel.failure:
            reason, _, own_log = kernel.failure.rpartition(" The log is ")
            reason = f"{reason} The log is {log}"
            write_atomically(log, f"{reason}\n\n".encode() + Path(own_log).read_bytes())
            self._skip(point, reason)
            self._unbuilt.append(point)
            return
        variant = variants.make(kernel, change, self.target, self.plan.cmdline)
        self.resolved[point] = variant
        if variant.unavailable:
            self._skip(point, variant.unavailable)

    def _skip(self, point: Point, reason: str) -> None:
        if point not in self.skipped:
            self.options.say(f"Skipping {point.name}: {reason}")
            self.skipped[point] = reason

    def __call__(self, points: Sequence[Point]) -> list[float | None]:
        requests = {}
        for place, point in enumerate(points):
            if variant := self.variant(point):
                number = self._numbers[point]
                self._numbers[point] += 1
                tasks = self.lock.benchmarks
                requests[place] = rounds.request_for(
                    self.lock, variant, tasks, self.plan.seed, number
                )
        if not requests:
            return [None] * len(points)
        boots = self.measurer.measure(list(requests.values()), self.title)
        self.boots += boots
        figures = {n: self._figure(points[n], b) for n, b in zip(requests, boots, strict=True)}
        return [figures.get(place) for place in range(len(points))]

    def _figure(self, point: Point, boot: Boot) -> float | None:
        alone = msgspec.structs.replace(self.lock, variants=(self.resolved[point],))
        result = boot.result(self.lock.benchmarks[0].name)
        run = Run(alone, (boot,), self.folder)
        failure = next(failures(run), "") or Side.of(run, alone.variants[0]).proof().inapplicable
        if failure or not result or result.status != "ok":
            reason = failure.removeprefix(f"{point.name}: ") or (result.reason if result else "")
            self._skip(point, reason)
            return None
        # One metric serves the whole search, whatever a later kernel would lead with.
        self.metric = self.metric or cost_metric(result)
        if self.metric not in result.metrics:
            self._skip(point, f"it has no symbols, so its {self.metric} cannot be counted")
            return None
        metric = result.metrics[self.metric]
        if not self.model:
            self.unit = metric.unit
            return metric.value
        if result.events is None:
            raise InputError("--modelled needs costly events. Use --target count, with its plugin.")
        self.unit = "modelled cycles"
        return self.model.cycles(result)
