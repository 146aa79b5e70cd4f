"""What is made of a comparison's cells: lines over sizes, means, and listings by source line."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kerndrift_analysis.compare import sizes
from kerndrift_analysis.compare.summary import summaries
from kerndrift_analysis.compare.verdicts import Cell
from kerndrift_analysis.explain.source import Frame, Listed, Listing
from kerndrift_analysis.formats import labels
from kerndrift_analysis.formats.profiles import Address

QUICK = settings(derandomize=True, deadline=None)
COST = st.integers(1, 10_000)


def cell(name, old, new, size=0, doubt=0.001):
    change = new / old - 1
    verdict = "unchanged" if abs(change) <= doubt else "slower" if change > 0 else "faster"
    figures = {"base_value": old, "new_value": new, "change": change, "verdict": verdict}
    sides = {"base": "a", "new": "b", "unit": "ns", "interval": (change - doubt, change + doubt)}
    return Cell(benchmark=name, size=size, swept=bool(size), **figures, **sides)


def fit(old, new, doubt=0.001):
    cells = [cell("x", old(size), new(size), size, doubt) for size in (1, 10, 100, 1000)]
    (found,) = sizes.fits(cells, {"x": "pages"})
    return found


@QUICK
@given(COST, COST, COST, COST)
def test_two_straight_lines_come_back_as_they_are(a, b, c, d):
    found = fit(lambda size: a + b * size, lambda size: c + d * size)
    parts = found.fixed.base_value, found.per_unit.base_value, found.fixed.new_value
    assert (*parts, found.per_unit.new_value) == pytest.approx((a, b, c, d))
    assert found.error < 1e-6
    assert found.fixed.verdict != ("slower" if c <= a else "faster")


def test_only_the_part_that_moved_gets_a_verdict():
    dearer_pages = fit(lambda size: 900 + 40 * size, lambda size: 900 + 80 * size)
    assert dearer_pages.in_words().endswith(
        "900 to 900 (no clear change), cost per page 40 to 80 (+100%)"
    )
    dearer_call = fit(lambda size: 900 + 40 * size, lambda size: 1200 + 40 * size)
    assert (dearer_call.fixed.verdict, dearer_call.per_unit.verdict) == ("slower", "inconclusive")


def test_a_cost_that_is_no_straight_line_is_said_to_be_none():
    assert "misses one size" in fit(lambda size: size**2, lambda size: 2 * size**2).in_words()


def test_the_mean_weighs_each_benchmark_once_and_leaves_out_what_a_side_lacks():
    swept = [cell("swept", 1, 4, size) for size in (1, 2, 3)]
    cells = [*swept, cell("other", 100, 100), Cell(benchmark="lacking", base="a", new="b")]
    (mean,) = summaries(cells, 0.05)
    assert (mean.benchmarks, mean.verdict, mean.change) == (2, "slower", pytest.approx(1))
    assert mean.interval[0] < 1 < mean.interval[1]


@QUICK
@given(st.lists(st.tuples(COST, COST), min_size=1, max_size=8))
def test_the_mean_of_the_opposite_comparison_is_its_inverse(pairs):
    (forth,) = summaries([cell(str(n), a, b) for n, (a, b) in enumerate(pairs)], 0.05)
    (back,) = summaries([cell(str(n), b, a) for n, (a, b) in enumerate(pairs)], 0.05)
    assert math.isclose((1 + forth.change) * (1 + back.change), 1)


@QUICK
@given(st.sampled_from(["a", "stress-ng:brk", "x.c"]), st.integers(0, 99), st.integers(0, 10**8))
def test_a_label_splits_into_what_it_was_made_of(name, workers, size):
    assert labels.split(labels.label_of(name, workers, size)) == (name, workers, size)


def test_a_line_that_only_moved_has_both_counts_and_inlined_lines_add_up():
    def side(text, stacks):
        counts = [Address(f"{n:x}", "walk.isra.0", times) for n, (_, times) in enumerate(stacks)]
        frames = {f"{n:x}": stack for n, (stack, _) in enumerate(stacks)}
        return Listed(counts, frames, {"a.c": text, "a.h": ["return 1;"]}.get)

    inlined = Frame("helper", "a.h", 1)
    base = side(
        ["old();", "step();"],
        [([Frame("walk", "a.c", 1)], 5), ([Frame("walk", "a.c", 2), inlined], 10)],
    )
    new = side(
        ["", "fresh();", "step();"],
        [([Frame("walk", "a.c", 3), inlined], 40), ([Frame("walk", "a.c", 3)], 2)],
    )
    listing = Listing([base, new])
    rows = [(r.file, r.line, r.function, r.base, r.new, r.inlined_in) for r in listing.rows()]
    assert rows == [
        ("a.h", 1, "helper", 10, 40, "walk"),
        ("a.c", 1, "walk", 5, 0, ""),
        ("a.c", 3, "walk", 0, 2, ""),
    ]
    assert [" ".join(line.split()) for line in listing.lines(5, 0)][-4:] == [
        "+27 15 42 walk",
        "-5 5 0 -a.c:1 old();",
        "+32 10 42 a.c:3 step();",
        "+30 10 40 a.h:1 return 1;",
    ]
