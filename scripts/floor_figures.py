"""Measure how far counts differ between boots of one kernel.

.venv/bin/python scripts/floor_figures.py FOLDER floors    writes compare/floors.toml anew
.venv/bin/python scripts/floor_figures.py FOLDER pairs     tries those floors on other seeds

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
from kerndrift_analysis.compare import floors, sides
from kerndrift_analysis.compare.verdicts import compare
from kerndrift_analysis.formats import runs
from measuring import kerndrift

SETS = "core,extra,uring"
BOOTS, SEEDS = 6, 20
# A few boots do not show the whole range.
SAFETY = 2
HEADER = f"""\
# By what share a count, or its modelled cycles, may differ between boots of one kernel. Each is
# {SAFETY} times the widest range over {BOOTS} boots on any of Debian's {{}}.
# scripts/floor_figures.py writes this file. Run it after changing what a benchmark does.
"""


def floors_anew(folder: Path) -> None:
    lines = debian.lines(Options())
    lines = list(dict.fromkeys([*lines[:3], lines[-1]]))
    kernels = (f"--kernel=debian:{line}" for line in lines)
    options = f"--bench={SETS},probes", f"--boots={BOOTS}", "--seed=1000", f"--out={folder}/floors"
    kerndrift("run", "--target=count", *kernels, *options)
    run, model, rows = runs.load(folder / "floors"), models.load(), []
    for task in run.lock.benchmarks:
        kernels_results = [
            good for s in sides.Side.all(run) if (good := s.measured[task.name].good)
        ]
        columns = [list(map(model.cycles, own)) for own in kernels_results]
        columns += [[r.metrics[r.primary].value for r in own] for own in kernels_results]
        if columns:
            widest, first = max(max(c) / min(c) - 1 for c in columns), kernels_results[0][0]
            rows.append(
                f"{task.name} = {{ revision = {first.revision}, size = {first.size}, samples = "
                f"{first.samples}, floor = {math.ceil(SAFETY * widest * 1e4) / 1e4:.4f} }}\n"
            )
    floors.PATH.write_text(HEADER.format(", ".join(lines)) + "".join(rows))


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
        print(f"  waiting: {dict(Counter(c.waited.verdict for c in cells if c.waited))}")
        worst = max(cells, key=lambda cell: abs(cell.change or 0))
        print(f"  the largest difference: {worst.benchmark}, {worst.change:+.1%}")


def main() -> None:
    figures = {"floors": floors_anew, "pairs": pairs}
    if len(sys.argv) != 3 or sys.argv[2] not in figures:
        sys.exit(__doc__)
    figures[sys.argv[2]](Path(sys.argv[1]))


if __name__ == "__main__":
    main()
