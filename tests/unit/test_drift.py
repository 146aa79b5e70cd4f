"""Times from two runs, between which the machine or the kernel changed its speed."""

import random

import pytest

from kerndrift_analysis.compare import sides
from kerndrift_analysis.compare.verdicts import compare
from kerndrift_analysis.formats.records import Variant
from support.made_runs import metric, result, run_of

LOOPS = "frequency", "arithmetic", "cache", "memory"


def run(seed, machine=1.0, kernel=1.0, loops=LOOPS, better="lower"):
    draw, boots = random.Random(seed), []
    for _ in range(20):
        mood = machine * draw.lognormvariate(0, 0.05)
        time = 1000 * mood * kernel * draw.lognormvariate(0, 0.02)
        metrics = {"time": metric(time if better == "lower" else 1e9 / time, better=better)}
        boots.append([result("poll", metrics, references=dict.fromkeys(loops, mood))])
    return run_of([(Variant(name="local", target="local"), boots)], counted=False)


def compared(*runs):
    found = compare(sides.pairs_across(*runs), list(runs), margin=0.1)
    return found.comparisons[0], " ".join(found.notes)


@pytest.mark.parametrize("better", ["lower", "higher"])
@pytest.mark.parametrize("seed", range(5))
def test_the_machines_share_is_taken_out_and_named(seed, better):
    base = run(seed, better=better)
    cell, notes = compared(base, run(seed + 10, machine=1.15, better=better))
    assert cell.verdict == "unchanged" and cell.machine_change == pytest.approx(0.15, abs=0.06)
    assert "the machine itself ran" in notes
    cell, _ = compared(base, run(seed + 10, machine=0.9, kernel=1.25, better=better))
    assert cell.verdict == "slower" and cell.change == pytest.approx(0.25, abs=0.03)


def test_what_took_longer_is_never_called_faster():
    cell, _ = compared(run(1), run(2, machine=1.6, kernel=0.75))
    assert cell.new_value > cell.base_value and cell.verdict == "inconclusive"


def test_without_references_the_drift_is_only_allowed_for():
    cell, notes = compared(run(1, loops=()), run(2, machine=1.1))
    assert (cell.verdict, cell.machine_change) == ("inconclusive", None)
    assert "allow for the machine's drift" in notes
