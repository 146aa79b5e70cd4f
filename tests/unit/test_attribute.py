"""The loop on known costs, candidates and costs on made-up kernels, and the command."""

import math
import random

import pytest

from kerndrift.run import applicability, variants
from kerndrift.search.attribute.candidates import Candidates
from kerndrift.search.attribute.gaps import GapOracle
from kerndrift.search.attribute.loop import Loop, Move
from kerndrift.search.attribute.removals import Remover, system_of
from kerndrift.search.points import Point
from kerndrift.spec import causes, configs
from kerndrift.spec.plan import Plan
from kerndrift_analysis.formats.records import Kernel
from kerndrift_analysis.search.attribution_text import cost_lines
from kerndrift_analysis.search.costs import costs
from support.made_runs import metric, result, run_of


def attribute(prices, rest=0, *, noise=lambda: 1, broken=(), counts=True, **limits):
    """`prices` has each cause's cost on the two sides, and None where a side lacks it."""
    floors = (1000, 1000 + rest)

    def figure(point):
        side, off = point
        if off & {*broken}:
            return None
        own = (price[side] or 0 for cause, price in prices.items() if cause not in off)
        return (floors[side] + sum(own)) * noise()

    def moves(pair):
        return [
            Move(
                cause,
                tuple((n, off if price[n] is None else off | {cause}) for n, off in pair),
                tier=None not in price,
            )
            for cause, price in prices.items()
        ]

    oracle = GapOracle(lambda points: [figure(p) for p in points], counts=counts, **limits)
    loop = Loop(oracle, ((0, frozenset()), (1, frozenset())), moves)
    loop.run()
    return loop


def amounts(loop):
    return {step.move.cause: step.weight.size for step in loop.steps}


def idle(number):
    return {f"idle{n}": (30, 30) for n in range(number)}


def test_exact_costs_are_found_exactly_and_the_outcome_is_true():
    for seed in range(400):
        rng = random.Random(seed)
        prices = {
            f"c{n}": tuple(rng.choice([None, 0, 25, rng.randrange(400)]) for _ in "ab")
            for n in range(rng.randrange(8))
        }
        rest = rng.choice([0, 0, rng.randrange(-300, 300)])
        true = {cause: (new or 0) - (base or 0) for cause, (base, new) in prices.items()}
        whole, loop = rest + sum(true.values()), attribute(prices, rest)
        if not whole:
            assert loop.outcome == "no-gap" and not loop.steps
            continue
        found = amounts(loop)
        assert found == pytest.approx({cause: true[cause] for cause in found})
        left = whole - sum(found.values())
        assert loop.rest().size == pytest.approx(left)
        assert (loop.outcome == "explained") == (abs(left) <= 0.1 * abs(whole))
        if loop.outcome != "explained":
            assert loop.outcome == ("partly-explained" if found else "unexplained")
            unused = (amount for cause, amount in true.items() if cause not in found)
            assert all(amount * math.copysign(1, left) < 0.02 * abs(whole) for amount in unused)


@pytest.mark.parametrize("order", [1, -1])
def test_the_largest_cause_comes_first_in_a_gain_as_in_a_slowdown(order):
    prices = {"small": (None, 100), "tiny": (None, 20), "large": (None, 300)}
    loop = attribute({cause: price[::order] for cause, price in prices.items()} | idle(10))
    assert list(amounts(loop).items()) == [("large", 300 * order), ("small", 100 * order)]
    assert loop.outcome == "explained"
    assert not any("idle0" in off for _, off in loop.oracle.figures)


def test_a_shared_cause_that_shows_nothing_is_booted_once_a_side():
    loop = attribute({"a": (10, 210), "b": (10, 110)} | idle(10), rest=200)
    assert amounts(loop) == {"a": 200, "b": 100} and loop.outcome == "partly-explained"
    assert sum(len(own) for (_, off), own in loop.oracle.figures.items() if "idle0" in off) == 2


def test_an_overshoot_explains_nothing_until_its_counterpart_is_found():
    assert attribute({"up": (None, 300)}, rest=-100).outcome == "partly-explained"
    loop = attribute({"up": (None, 300), "down": (100, None)})
    assert amounts(loop) == {"up": 300, "down": -100} and loop.outcome == "explained"


def test_a_broken_candidate_does_not_stop_the_others():
    loop = attribute({"a": (None, 200), "b": (None, 100)}, broken=["a"])
    assert list(loop.broken) == ["a"] and amounts(loop) == {"b": 100}


def test_limits_leave_it_inconclusive_and_never_unexplained():
    for budget in range(1, 20):
        loop = attribute({"a": (None, 200), "b": (5, 105)} | idle(2), budget=budget)
        assert loop.oracle.boots <= budget
        assert loop.outcome == "explained" or "budget" in loop.reason
        assert loop.outcome not in ("unexplained", "no-gap")
    assert attribute({"a": (None, 200)}, most_boots=1).outcome == "inconclusive"


def jitter(rng, sigma):
    return lambda: math.exp(rng.gauss(0, sigma))


def two_states(rng):
    return lambda: rng.choice([1, 1.01])


NOISES = pytest.mark.parametrize(
    ("counts", "noise"), [(True, two_states), (False, lambda rng: jitter(rng, 0.02))]
)


@NOISES
def test_noise_is_rarely_blamed_however_many_causes_are_tried(counts, noise):
    loops = [
        attribute(idle(12), 300, noise=noise(random.Random(seed)), counts=counts, budget=400)
        for seed in range(40)
    ]
    assert sum(bool(loop.steps) for loop in loops) <= 2


@NOISES
def test_noise_is_rarely_taken_for_a_gap(counts, noise):
    loops = [attribute(idle(3), noise=noise(random.Random(n)), counts=counts) for n in range(100)]
    assert sum(loop.outcome not in ("no-gap", "inconclusive") for loop in loops) <= 5


@NOISES
def test_real_causes_are_found_through_noise(counts, noise):
    prices, right = {"a": (None, 400), "b": (50, 250)} | idle(6), 0
    for seed in range(60):
        loop = attribute(prices, noise=noise(random.Random(seed)), counts=counts, budget=1000)
        near = amounts(loop) == pytest.approx({"a": 400, "b": 200}, abs=80)
        right += near and loop.outcome == "explained"
    assert right >= 57


def test_a_drifting_machine_makes_no_cause():
    for seed in range(10):
        rng, clock = random.Random(seed), iter(range(10**6))

        def slowing(rng=rng, clock=clock):
            return math.exp(rng.gauss(0, 0.01) - 0.002 * next(clock))

        assert not attribute(idle(8), 300, noise=slowing, counts=False, budget=600).steps


OPTIONS = """MITIGATION_PAGE_TABLE_ISOLATION MITIGATION_RETPOLINE HARDENED_USERCOPY AUDITSYSCALL
    SLAB_FREELIST_RANDOM TRANSPARENT_HUGEPAGE TRANSPARENT_HUGEPAGE_ALWAYS SECCOMP_FILTER"""


def variant(name):
    kernel, change = configs.split_variant(name)
    return variants.make(Kernel(name=kernel, sha256=kernel, release="6.1.0"), change, "count", "")


@pytest.fixture
def made_up(monkeypatch):
    options = {f"CONFIG_{name}": "y" for name in OPTIONS.split()}
    monkeypatch.setattr(applicability, "options_of", lambda kernel: options)


def candidates(base, new):
    """Return each candidate's tier and pair, and why the other causes are none."""
    ends = tuple(Point(*configs.split_variant(name)) for name in (base, new))

    def look(point):
        return variant(point.typed), system_of(variant(point.typed))

    found = Candidates(Remover(Plan(), look, ends), ends)
    moves = {move.cause: (move.tier, *(p.name for p in move.after)) for move in found(ends)}
    return moves, found.untried


def test_a_side_without_the_cause_is_left_as_it_is(made_up):
    base = "k,no-hardened-usercopy,no-retpoline"
    moves, untried = candidates(base, "k,no-hardened-usercopy")
    assert moves["retpoline"] == (0, base, base)
    assert moves["kpti"][0] > 0 and "no-retpoline" not in moves
    assert untried["memcg"].absent and untried["hardened-usercopy"].absent
    assert "needs a build" in untried["slab-freelist-random"].reason
    assert "cannot be seen" in untried["its"].reason


def test_a_config_that_turns_a_cause_on_is_dropped(made_up):
    assert {name for cause in causes.load() for name in cause.brought_by} <= set(configs.names())
    assert candidates("k", "k,audit")[0]["audit"] == (0, "k", "k")
    assert candidates("k", "k,no-thp")[0]["thp-always"] == (0, "k", "k")
    assert candidates("k", "k,kpti")[0]["kpti"] == (0, "k,no-kpti", "k,no-kpti")


def test_one_sides_own_configs_are_candidates(made_up):
    assert candidates("j", "k,seccomp")[0]["seccomp"] == (0, "j", "k")
    moves, _ = candidates("j,no-mitigations", "k")
    assert moves["no-mitigations"][1:] == ("j,no-mitigations", "k,no-mitigations")
    assert moves["kpti"][0] < moves["no-mitigations"][0]
    moves, untried = candidates("k,append=a=1", "k,append=a=1 pti=on")
    assert moves["append=pti=on"] == (0, "k,append=a=1", "k,append=a=1")
    assert moves["retpoline"][1] == "k,no-retpoline,append=a=1"
    assert "would stay" in untried["kpti"].reason


def counted(figures):
    """Return a run of one benchmark, given each variant's count for each seed."""

    def boots(values):
        return [[result("read", {"instructions": metric(n, "instructions")})] for n in values]

    return run_of([(variant(name), boots(values)) for name, values in figures.items()], True)


def test_costs_of_a_series(made_up):
    figures = {
        "j": [1500, 1500],
        "j,no-kpti": [1000, 1000],
        "j,no-retpoline": [1495, 1495],
        "j,no-init-on-alloc": [1500, 1500],
        "j,audit": [1800, 1800],
        "k": [2200, 2200],
        "k,no-kpti": [2000, 2000],
    }
    found = costs(counted(figures), causes.load())
    most = {cost.cause: cost for cost in found.largest}
    assert (most["kpti"].kernel, most["kpti"].verdict) == ("j", "slower")
    assert (most["kpti"].cost, most["audit"].cost) == pytest.approx((0.5, 0.2))
    assert most["retpoline"].verdict == "inconclusive"
    assert (most["init-on-alloc"].status, most["init-on-alloc"].cost) == ("unseen", None)
    text = "\n".join(cost_lines(found))
    assert "+50%" in text and "+0.3%?" in text and "Cannot be seen: init-on-alloc" in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("core a b", "several benchmarks"),
        ("pol a b", "no benchmark"),
        ("poll debian:all debian:6.1", "several kernels"),
        ("poll debian:6.1,no-kpit", "no config is named"),
        ("poll a,no-kpti,no-bhi a,no-bhi,no-kpti", "Name it once"),
        ("poll a b --target local", "boots other kernels"),
        ("poll debian:6.1 --target local", "only the kernel named running"),
        ("poll a b --modelled --target kvm", "--target count"),
        ("poll a --budget 5", "--max-boots"),
    ],
)
def test_bad_input(kerndrift, arguments, words):
    assert words in kerndrift.refusal("attribute", *arguments.split())
    assert not (kerndrift.folder / "results").exists()


def test_the_running_kernel_keeps_its_knobs_without_consent(kerndrift):
    found = kerndrift.json("attribute", "getpid", "running", "--out", "run")
    assert not found["costs"] and len(found["untried"]) == len(causes.load())
    assert all(not boot["request"]["variant"].get("configs") for boot in kerndrift.boots("run"))
