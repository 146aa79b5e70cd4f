"""Measure the figures in docs/lab/history.md on generated histories. Run it on an idle machine.

.venv/bin/python scripts/history_figures.py [NAME]...
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import msgspec
import numpy as np

from kerndrift_analysis.formats.nights import NIGHT_NAME, Measured, Night, Series, folder_of
from kerndrift_analysis.history import Finding, analyse
from kerndrift_analysis.stats.changepoints import Array
from measuring import figure, kerndrift, measure_figures

BENCHMARKS = [f"bench-{number}" for number in range(100)]
NOISE = 0.03


def flat(nights: int) -> Array:
    return np.ones((nights, len(BENCHMARKS)))


def generate(
    kernel: Array, seed: int, boots: int = 1, machine: Array | None = None, counted: bool = False
) -> Iterator[Night]:
    """Yield nights around true levels, by night and benchmark. Every night has a new kernel."""
    random = np.random.default_rng(seed)
    costs = np.geomspace(100, 1e6, len(BENCHMARKS))

    def measured(name: str, levels: Array) -> Measured:
        noise = random.normal(1, 0.001 if counted else NOISE, (len(BENCHMARKS), boots))
        rows = np.round((levels * costs)[:, None] * noise, 0 if counted else 2).tolist()
        figures = dict(zip(BENCHMARKS, map(tuple, rows), strict=True))
        return Measured(name=name, sha256=name, figures=figures)

    for index, levels in enumerate(kernel):
        shared = np.ones_like(levels) if machine is None else machine[index]
        head, reference = measured(f"v{index}", levels * shared), measured("fixed", shared)
        yield Night(
            name=str(date(2000, 1, 1) + timedelta(index)),
            counted=counted,
            units=dict.fromkeys(BENCHMARKS, "instructions" if counted else "ns"),
            revisions=dict.fromkeys(BENCHMARKS, "1"),
            series=(Series(name="main", head=head, reference=reference),),
        )


def announced(nights: list[Night], first: int) -> Iterator[tuple[int, Finding]]:
    """Look every night from `first` on. A finding that moves to another night counts as new."""
    # What the earlier nights gave was announced then, and is no news of these looks.
    seen = {(f.kind, f.benchmark, f.night) for f in analyse(nights[:first]).findings}
    for last in range(first, len(nights)):
        for finding in analyse(nights[: last + 1]).findings:
            if (key := (finding.kind, finding.benchmark, finding.night)) not in seen:
                seen.add(key)
                yield last, finding


def report(what: str, met: bool) -> None:
    print(f"{what}: {'met' if met else 'MISSED'}", flush=True)


def cost(length: int, boots: int = 1, counted: bool = False) -> tuple[float, float]:
    """Return the command's seconds and megabytes, with a step a benchmark in 1,000 nights."""
    kernel, random = flat(length), np.random.default_rng(0)
    for start in range(0, length, 1000):
        for column, night in enumerate(random.integers(start + 30, start + 970, len(BENCHMARKS))):
            kernel[night:, column] *= 1.1
    with tempfile.TemporaryDirectory(prefix="kerndrift-history-") as folder:
        for made in generate(kernel, 1, boots, counted=counted):
            folder_of(Path(folder), made.name).mkdir(parents=True)
            (folder_of(Path(folder), made.name) / NIGHT_NAME).write_bytes(msgspec.json.encode(made))
        done = kerndrift("history", folder, "--json")
    kinds = dict(Counter(finding["kind"] for finding in done.json["findings"]))
    what = f"{length} {'counted' if counted else 'timed'} nights of {boots} boots"
    print(f"{what}: {done.cost}. {length // 10} steps planted; found {kinds}", flush=True)
    return done.seconds, done.usage.ru_maxrss / 1024


@figure
def speed() -> None:
    small = [cost(1000), cost(1000, 5), cost(1000, 3, counted=True)]
    report("10 s and 500 MB", all(seconds <= 10 and size <= 500 for seconds, size in small))
    times, memory = (large / base for large, base in zip(cost(10_000), small[0], strict=True))
    report(f"{times:.1f} times the time, {memory:.1f} the memory", max(times, memory) <= 12)


@figure
def steps() -> None:
    """A 10% step in every benchmark, after so many quiet nights."""
    for quiet, boots, seeds in ((100, 1, 3), (30, 1, 3), (20, 1, 3), (14, 1, 3), (14, 5, 1)):
        delays: list[int] = []
        exact = again = 0
        for seed in range(seeds):
            kernel = flat(quiet + 7)
            kernel[quiet:] = 1.1
            nights = list(generate(kernel, 1000 * quiet + seed, boots))
            near = {night.name for night in nights[quiet - 3 : quiet + 4]}
            found = set()
            for last, f in announced(nights, quiet):
                if (f.kind, f.verdict) == ("step", "slower") and f.night in near:
                    again += f.benchmark in found
                    if f.benchmark not in found:
                        found.add(f.benchmark)
                        delays.append(last - quiet + 1)
                        exact += f.night == nights[quiet].name
        share = len(delays) / seeds / len(BENCHMARKS)
        report(
            f"after {quiet} nights of {boots} boots, {share:.1%} of {seeds * len(BENCHMARKS)} in "
            f"7 nights, median {median(delays):g}; {exact} on the very night, {again} moved",
            share >= 0.9,
        )


@figure
def false_alarms() -> None:
    """Nothing changes, and every finding of any kind counts."""
    for first, length, boots, seeds in ((940, 1000, 1, 1), (0, 120, 1, 4), (0, 60, 5, 1)):
        kinds = Counter(
            finding.kind
            for seed in range(seeds)
            for _, finding in announced(list(generate(flat(length), seed + length, boots)), first)
        )
        looks = (length - first) * seeds
        what = f"nights {first + 1} to {length} of {boots} boots: {dict(kinds)} in {looks} looks"
        report(what, kinds.total() <= looks / 30)


@figure
def machine() -> None:
    """Both kernels get slower, with nothing on record. A small shift is the harder to place."""
    for both, own in ((1.05, 1.0), (1.1, 1.0), (1.1, 1.1)):
        kernel, shared = flat(74), flat(74)
        kernel[60:], shared[60:] = own, both
        looks = announced(list(generate(kernel, 7, machine=shared)), 60)
        kinds = Counter(kind for kind, _ in {(f.kind, f.benchmark) for _, f in looks})
        print(f"machine x{both}, kernel x{own}, in 14 nights: {dict(kinds)}", flush=True)


@figure
def creep() -> None:
    """Every benchmark drifts evenly, after 50 quiet nights."""
    for size, length in ((0.1, 250), (0.2, 100)):
        kernel = flat(50 + length)
        kernel[50:] += np.linspace(0, size, length)[:, None]
        result = analyse(list(generate(kernel, 8)))
        kinds = dict(Counter(finding.kind for finding in result.findings))
        total = median(total.change for total in result.totals)
        print(f"{size:.0%} over {length} nights: {kinds}, median total {total:.1%}", flush=True)


if __name__ == "__main__":
    measure_figures(sys.argv[1:])
