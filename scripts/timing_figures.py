"""Measure the figures in docs/lab/noise.md, on target local. Run it on an idle machine.

.venv/bin/python scripts/timing_figures.py FOLDER [quiet|busy|seccomp|smallest|apart]...

The runs are kept in FOLDER, so a second call only reads them.
"""

import itertools
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kerndrift_analysis.compare import sides
from kerndrift_analysis.compare.verdicts import compare
from kerndrift_analysis.formats import runs
from kerndrift_analysis.formats.records import Result
from measuring import kerndrift

CONTROL = ("run", "--target=local", "--config=control")


def cells(*arguments: str | Path) -> list[Any]:
    found: list[Any] = kerndrift(*arguments, "--json", stderr=subprocess.DEVNULL).json[
        "comparisons"
    ]
    return found


def against_itself(folder: Path, name: str, first_seed: int) -> None:
    every: list[Any] = []
    for seed in range(first_seed, first_seed + 10):
        every += cells(*CONTROL, "--margin=10", f"--seed={seed}", f"--out={folder}/{name}-{seed}")
        print(f"{name}: {dict(Counter(cell['verdict'] for cell in every))}", flush=True)
    undecided = Counter(cell["benchmark"] for cell in every if cell["verdict"] == "inconclusive")
    print(f"  undecided: {dict(undecided)}; with a tail: {sum(bool(c['tails']) for c in every)}")


def quiet(folder: Path) -> None:
    against_itself(folder, "quiet", 0)


def busy(folder: Path) -> None:
    """The benchmarks take the last CPU, so the first one spins."""
    spin = "import os; os.nice(19)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", spin]) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, {min(os.sched_getaffinity(0))})
            against_itself(folder, "busy", 10)
        finally:
            spinner.kill()


def seccomp(folder: Path) -> None:
    flags = ("run", "--target=local", "--config=seccomp", "--bench=getpid")
    found = [cells(*flags, f"--seed={n}", f"--out={folder}/seccomp-{n}")[0] for n in range(20)]
    changes = sorted(cell["change"] for cell in found)
    verdicts = dict(Counter(cell["verdict"] for cell in found))
    print(f"seccomp on getpid: {verdicts}, from {changes[0]:+.1%} to {changes[-1]:+.1%}")


def smallest(folder: Path) -> None:
    """With a margin that nothing meets, every cell narrows its interval until the time is up."""
    for cell in cells(*CONTROL, "--margin=0.01", "--time-budget=120", f"--out={folder}/smallest"):
        half = (1 + cell["interval"][1]) / (1 + cell["change"]) - 1
        print(f"{cell['benchmark']:16} {half:6.1%} in {min(cell['boots'])} boots a side")


def apart(folder: Path) -> None:
    """Separate runs of one kernel, and the same with every time of one run a quarter longer."""
    paths = [folder / f"apart-{seed}" for seed in range(5)]
    for seed, path in enumerate(paths):
        cells("run", "--target=local", f"--seed={seed}", f"--out={path}")
    loaded = list(map(runs.load, paths))
    for name, factor in (("separate runs", 1.0), ("25% planted", 1.25)):
        every = [
            cell
            for base, other in itertools.permutations(loaded, 2)
            for both in [[base, slowed(other, factor)]]
            for cell in compare(sides.pairs_across(*both), both, margin=0.1).comparisons
        ]
        sizes = sorted(abs((1 + (cell.change or 0)) / factor - 1) for cell in every)
        print(f"{name}: {dict(Counter(cell.verdict for cell in every))}")
        undecided = Counter(cell.benchmark for cell in every if cell.verdict == "inconclusive")
        print(f"  undecided: {dict(undecided)}")
        print(f"  off by {sizes[len(sizes) // 2]:.1%} in the middle, at most {sizes[-1]:.1%}")


def slowed(run: runs.Run, factor: float) -> runs.Run:
    def longer(result: Result) -> Result:
        time = result.metrics["time"]
        return replace(result, metrics={"time": replace(time, value=time.value * factor)})

    boots = (replace(boot, benchmarks=tuple(map(longer, boot.benchmarks))) for boot in run.boots)
    return runs.Run(run.lock, tuple(boots))


def main() -> None:
    figures: dict[str, Callable[[Path], None]]
    figures = {figure.__name__: figure for figure in (quiet, busy, seccomp, smallest, apart)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= figures.keys():
        sys.exit(__doc__)
    for name in sys.argv[2:] or figures:
        figures[name](Path(sys.argv[1]))


if __name__ == "__main__":
    main()
