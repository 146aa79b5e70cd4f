"""Measure what a large report costs, for docs/guide/report.md. Run it on an idle machine.

.venv/bin/python scripts/report_figures.py RUN...

Each real run is stretched to 40 kernels by 100 benchmarks, and to 100 by 40, with its figures
disturbed so that no two are alike. The browser needs ./run.sh setup test.
"""

import itertools
import random
import statistics
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kerndrift_analysis.formats import profiles, runs
from kerndrift_analysis.formats.profiles import Profile
from kerndrift_analysis.formats.records import Kernel, Metric, Result, Task
from measuring import kerndrift, loaded

SHAPES, MOST_BOOTS = ((40, 100), (100, 40)), 5


def _scaled(metric: Metric, factor: float, digits: int) -> Metric:
    def scale(value: float | None) -> float:
        return round((value or 0) * factor, digits)

    lists = {key: tuple(map(scale, getattr(metric, key))) for key in ("quantiles", "raw")}
    figures = {key: scale(getattr(metric, key)) for key in ("value", "min", "median", "p99")}
    return replace(metric, **lists, **figures)


def _result(result: Result, name: str, factor: float) -> Result:
    digits = 2 * (result.primary == "time")
    metrics = {key: _scaled(metric, factor, digits) for key, metric in result.metrics.items()}
    return replace(result, name=name, metrics=metrics)


def _profile(profile: Profile, factor: float) -> Profile:
    nodes = (replace(n, instructions=round(n.instructions * factor)) for n in profile.nodes)
    return replace(profile, nodes=tuple(nodes))


def stretch(run: runs.Run, folder: Path, kernels: int, benchmarks: int) -> None:
    chance = random.Random(0)
    (folder / runs.BOOTS_FOLDER).mkdir(parents=True)
    originals = [task.name for task in run.lock.benchmarks]
    names = {f"bench-{n}": originals[n % len(originals)] for n in range(benchmarks)}
    variants = []
    for number in range(kernels):
        source, name = run.lock.variants[number % len(run.lock.variants)], f"kernel-{number}"
        kernel = replace(source.kernel or Kernel(name="", sha256=f"{number:064}"), name=name)
        variants.append(replace(source, name=name, kernel=kernel, configs=()))
        factors = {new: chance.choice([1, 1, chance.uniform(0.7, 1.6)]) for new in names}
        boots = [boot for boot in run.boots_of(source) if len(boot.benchmarks) == len(originals)]
        for seed, boot in enumerate(boots[:MOST_BOOTS]):
            assert boot.request
            stem, artifacts = folder / runs.BOOTS_FOLDER / f"{number}-{seed}", {}
            if path := run.artifact(boot, "profile"):
                old = profiles.read(path)
                new = {n: _profile(old[o], factors[n]) for n, o in names.items() if o in old}
                artifacts["profile"] = f"{stem.name}.{profiles.ARTIFACT}"
                stem.with_name(artifacts["profile"]).write_bytes(profiles.encode(new))
            results = tuple(
                _result(result, name, factors[name] * (1 if path else chance.gauss(1, 0.01)))
                for name, original in names.items()
                if (result := boot.result(original))
            )
            request = replace(boot.request, variant=variants[-1])
            made = replace(boot, request=request, benchmarks=results, artifacts=artifacts)
            stem.with_suffix(".boot.json").write_bytes(msgspec.json.encode(made))
    tasks = tuple(Task(name=name) for name in names)
    lock = replace(run.lock, variants=tuple(variants), benchmarks=tasks)
    (folder / runs.LOCK_NAME).write_bytes(msgspec.json.encode(lock))


def main() -> int:
    missed = False
    for path, (kernels, benchmarks) in itertools.product(sys.argv[1:], SHAPES):
        with tempfile.TemporaryDirectory() as work:
            folder = Path(work, "run")
            stretch(runs.load(Path(path)), folder, kernels, benchmarks)
            written = statistics.median(kerndrift("report", folder).seconds for _ in range(3))
            megabytes = (folder / "report.html").stat().st_size / 1e6
            with loaded((folder / "report.html").as_uri()) as (page, drawn):
                assert page.locator("td[data-row]").count() == kernels * benchmarks
        met = written <= 5 and megabytes < 10 and drawn < 1
        missed |= not met
        print(
            f"{path}, {kernels} kernels by {benchmarks} benchmarks: "
            f"written in {written:.1f} s (5), {megabytes:.1f} MB (10), "
            f"drawn in {drawn:.2f} s (1): {'met' if met else 'MISSED'}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
