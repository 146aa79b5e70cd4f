"""Modelled time: its verdict, its models, and the fit behind calibrate."""

import random

import msgspec
import pytest

from kerndrift.spec import models
from kerndrift.tools import calibrating
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.calibration import fit, loops, result
from kerndrift_analysis.compare import lenses
from kerndrift_analysis.compare.model import WEIGHED
from kerndrift_analysis.compare.sides import pairs_within
from kerndrift_analysis.explain.explanation import Explanation
from kerndrift_analysis.formats import records
from kerndrift_analysis.formats.metrics import DECLARED, SIMULATED
from kerndrift_analysis.formats.models import Model, Weight
from kerndrift_analysis.report import answer, maps, searches
from kerndrift_analysis.search import bisection, bisection_text
from support import made_runs

WEIGHTS = {"instruction": 1, "rdtsc": 40, "l2_stalls": 50, "transfers": 100}
MODEL = Model(name="round", ghz=2, weights={n: Weight(cycles=c) for n, c in WEIGHTS.items()})


def counted(instructions, simulated=True, rdtsc=0, rep_bytes=0, **others):
    figures = {"instructions": instructions, "waited": 0} | dict.fromkeys(SIMULATED * simulated, 0)
    metrics = {n: made_runs.metric(v, DECLARED[n].unit) for n, v in (figures | others).items()}
    events = {name: n for name, n in (("rdtsc", rdtsc), ("rep_bytes", rep_bytes)) if n}
    own = {"revision": 1, "samples": 512, "averaged": True, "events": events}
    return made_runs.result("getpid", metrics, **own)


def series(*every, seeds=2):
    """A side is one result for every seed, or a list of them."""
    sides = [
        (records.Variant(name=name, target="count"), [[one] for one in side])
        for name, given in zip("abc", every, strict=False)
        for side in [given if isinstance(given, list) else [given] * seeds]
    ]
    sides = [
        (msgspec.structs.replace(v, kernel=records.Kernel(name=v.name, sha256=v.name)), boots)
        for v, boots in sides
    ]
    return made_runs.run_of(sides, counted=True)


def cell(base, new, metric="modelled", seeds=2):
    run = series(base, new, seeds=seeds)
    found = lenses.Lens(metric, MODEL).compare(pairs_within(run, "first"), [run])
    return found.comparisons[0]


def test_fewer_costly_events_outweigh_more_instructions():
    found = cell(counted(300, rdtsc=5), counted(340))
    assert (found.base_value, found.new_value, found.unit) == (250, 170, "modelled ns")
    assert (found.verdict, found.instructions.verdict) == ("faster", "slower")
    # The two terms are +40 and -200 cycles of 500, and each may be off by half.
    assert found.interval == pytest.approx((-0.32 - 0.204, -0.32 + 0.204), abs=0.02)


def test_programs_still_get_instructions_with_modelled_time_beside_them():
    found = cell(counted(300, rdtsc=5), counted(340), "primary")
    assert (found.metric, found.verdict, found.new_value) == ("instructions", "slower", 340)
    assert (found.modelled.base_ns, found.modelled.base_cycles) == (250, 500)
    assert (found.modelled.verdict, found.modelled.model) == ("faster", "round")


@pytest.mark.parametrize("instructions", [325, 340, 360])
def test_terms_that_nearly_cancel_depend_on_the_cpu(instructions):
    found = cell(counted(300, rdtsc=1), counted(instructions))
    assert found.verdict == "inconclusive" and found.modelled.depends and not found.more_boots
    assert (
        found.reason == f"depends on the CPU: +{instructions - 300} instructions against -1 rdtsc"
    )
    assert found.interval[0] < 0 < found.interval[1]


def test_the_largest_step_may_be_one_that_depends_on_the_cpu():
    run = series(counted(300, rdtsc=1), counted(360), counted(330, rdtsc=1))
    (found,) = answer.changes(maps.of_run("run", run, MODEL), "slower")
    assert (found.since, found.or_before) == (2, True)
    assert (found.step.new, found.step.amount) == (1, "+5.9%?c")


@pytest.mark.parametrize(("instructions", "depends"), [(360, True), (900, False)])
def test_a_bisection_says_if_its_step_depends_on_the_cpu(instructions, depends):
    own = cell(counted(300, rdtsc=1), counted(instructions))
    figures = bisection.Change(
        base_value=170, new_value=own.new_value, change=own.change, interval=None, verdict="slower"
    )
    ends = {"last_good": "a", "first_bad": "b"}
    found = bisection.Bisection(
        **ends,
        outcome="found",
        steps=(bisection.FoundStep(**ends, figures=figures, share=1, commit="c0ffee"),),
        benchmark="getpid",
        searched="commits",
        good="a",
        bad="b",
        target="count",
        unit=own.unit,
        ends=figures,
        explanation=Explanation(benchmark="getpid", base="a", new="b", comparison=own),
    )
    assert bisection_text.headline(found).endswith("though that depends on the CPU.") == depends
    assert ("-1 rdtsc" in " ".join(bisection_text.report(found).split())) == depends
    assert searches.introduced(found, None) == ("" if depends else "c0ffee")


@pytest.mark.parametrize("seeds", [2, 8, 20])
def test_misses_within_the_luck_of_a_layout_give_no_verdict_however_many_seeds_agree(seeds):
    base = counted(1000, l2_stalls=20)
    assert cell(base, counted(1000, l2_stalls=22), seeds=seeds).verdict not in ("slower", "faster")
    assert cell(base, counted(1000, l2_stalls=40), seeds=seeds).verdict == "slower"


def test_misses_that_move_with_the_seed_widen_the_interval():
    def width(*stalls):
        new = [counted(2000, l2_stalls=n) for n in stalls]
        low, high = cell(counted(1000, l2_stalls=4), new).interval
        return high - low

    assert width(4, 7) > width(4, 4) + 0.5


def test_a_gain_in_work_that_distant_cpus_would_lose_again_depends_on_the_cpu():
    base = counted(10_000, transfers=1, ipis=0)
    assert cell(base, counted(8000, transfers=1, ipis=0), seeds=8).verdict == "faster"
    found = cell(base, counted(8000, transfers=5, ipis=0), seeds=8)
    assert found.reason == "depends on the CPU: +4 transfers against -2,000 instructions"


def test_waiting_is_part_of_it():
    found = cell(counted(1000), counted(1000, waited=10_000))
    assert (found.new_value, found.verdict) == (10_500, "slower")


def test_a_miss_can_be_the_metric_although_it_may_be_zero():
    found = cell(counted(1000), counted(1000, l2_stalls=30), "l2_stalls")
    assert (found.base_value, found.new_value, found.verdict) == (0, 30, "slower")
    assert cell(counted(1000), counted(1000), "l2_stalls").verdict == "unchanged"


def test_counts_from_before_the_simulation():
    old = counted(300, simulated=False)
    assert cell(old, old, "headline").unit == "instructions"
    assert cell(old, counted(300, rdtsc=1, l2_stalls=9)).verdict == "unchanged"
    assert "without ERMS" in cell(old, counted(300, rep_bytes=64)).reason


def test_the_interval_holds_the_change_and_a_verdict_excludes_zero():
    chance = random.Random(1)

    def side():
        level = chance.randint(200, 2000), chance.randint(0, 9), chance.uniform(0, 20)
        stalls = (level[2] * chance.uniform(0.97, 1.03) for _ in range(2))
        return [counted(level[0], rdtsc=level[1], l2_stalls=n) for n in stalls]

    for found in (cell(side(), side()) for _ in range(300)):
        low, high = found.interval
        assert low <= found.change <= high
        assert (found.verdict == "slower", found.verdict == "faster") == (low > 0, high < 0)


@pytest.mark.parametrize("name", models.shipped())
def test_every_weight_of_a_shipped_model_has_a_source(name):
    model = models.load(name)
    assert set(model.weights) == set(WEIGHED) and model.cpu.name == name and model.lacks
    assert all(w.source and "assumed" not in w.source.lower() for w in model.weights.values())


def test_a_model_takes_what_it_leaves_out_from_its_like(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('like = "Zen3"\n[cpu.geometry]\nl2_kib = 64\n[weights.rdtsc]\ncycles = 7\n')
    mine, zen = models.load(str(path)), models.load("zen3")
    assert mine.weights == zen.weights | {"rdtsc": Weight(cycles=7)}
    assert mine.cpu.geometry == msgspec.structs.replace(zen.cpu.geometry, l2_kib=64)
    assert (mine.name, mine.cpu.name, mine.cpu.answers) == ("mine", "zen3", zen.cpu.answers)

    path.write_text(result.as_toml(mine))
    assert models.load(str(path)) == mine


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('like = "zen"', "Did you mean"),
        ('like = "zen3"\n[cpu.geometry]\nl2_kib = 0', "cpu.geometry.l2_kib"),
        ('like = "zen3"\n[cpu.geometry]\nl4_kib = 1', "l4_kib"),
        ("[weights.instruction]\ncycles = 1", "describes no CPU"),
    ],
)
def test_a_bad_cpu_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        models.cpu_of(str(tmp_path / "bad.toml"))


TRUE = {"instruction": 0.2, "syscall": 90, "exception": 500, "l1i_misses": 2, "ipis": 900, "rep": 9}
GUESSES = dict.fromkeys(fit.FITTED, 0) | {n: ns * 1.5 for n, ns in TRUE.items()} | {"rep": 9}


def observations(odd_one=1):
    chance, found = random.Random(1), []
    for number in range(30):
        counts = {name: chance.uniform(0, 1000) / ns for name, ns in TRUE.items()}
        time = sum(TRUE[name] * count for name, count in counts.items())
        name = f"{('small', 'big')[number % 2]}-op{number // 2}"
        found.append(fit.Observed(name, time * (odd_one if number < 2 else 1), counts))
    return found


def test_the_fit_finds_the_weights_that_made_the_times():
    assert fit.fitted(observations(), GUESSES) == pytest.approx(TRUE, rel=0.01)


def test_a_family_has_no_say_in_its_own_held_out_figure():
    usual, odd = (fit.held_out(observations(factor), GUESSES) for factor in (1, 3))
    assert odd[:2] == usual[:2] and odd[2] != usual[2]


def test_the_loops_give_a_start_and_a_rate_for_rep():
    sizes = {"short": 128, "page": 4096}
    times = {f"{k}-{n}": 10 + 0.01 * size for k in ("copy", "fill") for n, size in sizes.items()}
    found = {name: ns for name, (ns, _) in loops.weights(times).items()}
    assert found == pytest.approx({"rep": 10, "rep_bytes": 0.01})


@pytest.mark.parametrize(
    ("release", "line"),
    [("6.12.3-x", "6.12"), ("6.8.0-45", "6.12"), ("4.19", "5.10"), ("8.0", "7.3")],
)
def test_the_nearest_line(release, line):
    assert calibrating.nearest_line(release, ["5.10", "6.1", "6.12", "6.19", "7.3"]) == line


def test_a_guest_does_without_the_mitigations_that_the_machine_lacks():
    said = {"spectre_v2": "Mitigation: Enhanced / Automatic IBRS", "tsa": "Not affected"}
    zen5 = records.Environment(cpu_flags="sse4a", mitigations=said)
    wanted = {"spectre_v2=off", "tsa=off", "spec_rstack_overflow=off"}
    assert wanted <= set(calibrating.parameters_for(zen5).split())
