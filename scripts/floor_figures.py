"""Measure how far counts differ between boots of one kernel.

.venv/bin/python scripts/floor_figures.py FOLDER floors [BENCH]   writes compare/floors.toml
.venv/bin/python scripts/floor_figures.py FOLDER pairs            tries those floors on other seeds

With BENCH, only the floors of those benchmarks are measured anew.
The runs are kept in FOLDER, so a second call only reads them.
"""

import itertools
import math
import random
import sys
from collections import Counter
from pathlib import Path

from kerndrift.kernels import Options
from kerndrift.kernels.sources import debian
from kerndrift.spec import catalog, models
from kerndrift_analysis.compare import asides, floors, sides
from kerndrift_analysis.compare.verdicts import compare
from kerndrift_analysis.formats import runs
from kerndrift_analysis.formats.records import Result
from measuring import kerndrift

SETS = "core,extra,uring"
BOOTS, SEEDS = 6, 20
# A few boots do not show the whole range.
SAFETY = 2
HEADER = f"""\
# By what share a count may differ between boots of one kernel. Each is
# {SAFETY} times the widest range over {BOOTS} boots on any of Debian's {{}}.
# It narrows only with a new revision or size, because stored runs are judged by it too.
# For transfers and IPIs it is a number for each operation, and no share.
# scripts/floor_figures.py writes this file. Run it after changing what a benchmark does.
"""


def _floor(columns: list[list[float]]) -> float:
    widest = max(max(column) / min(column) - 1 for column in columns)
    return math.ceil(SAFETY * widest * 1e4) / 1e4


def _row(label: str, by_kernel: list[list[Result]]) -> str:
    first = by_kernel[0][0]
    columns = [[r.metrics[r.primary].value for r in own] for own in by_kernel]
    fields = {key: getattr(first, key) for key in ("revision", "size", "samples")}
    known = floors.entry_of(first, whatever_samples=True)
    fields["floor"] = f"{max(_floor(columns), known.floor if known else 0):.4f}"
    for name in first.metrics.keys() & asides.SHARING:
        figures = ([r.metrics[name].value for r in own] for own in by_kernel)
        widest = SAFETY * max(max(own) - min(own) for own in figures)
        fields[name] = f"{max(widest, getattr(known, name, 0) or 0):.2f}"
    pairs = (f"{key} = {fields[key]}" for key in floors.Entry.__struct_fields__ if key in fields)
    return f"{_key(label)} = {{ {', '.join(pairs)} }}\n"


def _key(label: str) -> str:
    return f'"{label}"' if "@" in label else label


def floors_anew(folder: Path, benchmarks: str = "") -> None:
    lines = debian.lines(Options())
    lines = list(dict.fromkeys([*lines[:3], lines[-1]]))
    kernels = (f"--kernel=debian:{line}" for line in lines)
    chosen = f"--bench={benchmarks or f'{SETS},probes,scaling'}"
    options = chosen, f"--boots={BOOTS}", "--seed=1000", f"--out={folder}/floors"
    kerndrift("run", "--target=count", *kernels, *options)
    run, kept = runs.load(folder / "floors"), floors.PATH.read_text().splitlines(keepends=True)
    rows = {row.partition(" ")[0]: row for row in kept if benchmarks and row[0] != "#"}
    for task in run.lock.benchmarks:
        if good := [own for s in sides.Side.all(run) if (own := s.measured[task.label].good)]:
            rows[_key(task.label)] = _row(task.label, good)
    floors.PATH.write_text(HEADER.format(", ".join(lines)) + "".join(rows.values()))


def pairs(folder: Path) -> None:
    """Each seed draws its own subset, and each boot its own order."""
    lines, model = debian.lines(Options()), models.load()
    names = [benchmark.name for benchmark in catalog.select(SETS.split(","), {})]
    for line in (lines[0], lines[-1]):
        made = []
        for seed in range(1, SEEDS + 1):
            draw, out = random.Random(seed), folder / f"{line}-{seed}"
            chosen = ",".join(draw.sample(names, draw.randint(4, len(names) * 2 // 3)))
            options = f"--bench={chosen}", f"--seed={seed}", f"--out={out}"
            kerndrift("run", "--target=count", f"--kernel=debian:{line}", *options)
            made.append(runs.load(out))
        cells = [
            cell
            for both in itertools.combinations(made, 2)
            for cell in compare(sides.pairs_across(*both), list(both), model).comparisons
            if cell.verdict != "missing"
        ]
        print(f"{line}: {dict(Counter(cell.verdict for cell in cells))}")
        others = Counter(cell.benchmark for cell in cells if cell.verdict != "unchanged")
        print(f"  not unchanged: {dict(others)}")
        times = [(cell.benchmark, cell.modelled) for cell in cells if cell.modelled]
        print(f"  modelled time: {dict(Counter(found.verdict for _, found in times))}")
        print(
            f"    not unchanged: {dict(Counter(n for n, f in times if f.verdict != 'unchanged'))}"
        )
        print(f"  waiting: {dict(Counter(c.waited.verdict for c in cells if c.waited))}")
        worst = max(cells, key=lambda cell: abs(cell.change or 0))
        print(f"  the largest difference: {worst.benchmark}, {worst.change:+.1%}")


def main() -> None:
    match sys.argv[1:]:
        case [folder, "floors", *benchmarks]:
            floors_anew(Path(folder), ",".join(benchmarks))
        case [folder, "pairs"]:
            pairs(Path(folder))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
