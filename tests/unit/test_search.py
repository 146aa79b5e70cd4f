"""The search and its oracle, on histories whose steps are known."""

import math
import random
import statistics

import pytest

from kerndrift.kernels import Options
from kerndrift.kernels.build.repo import open_repo
from kerndrift.search.bisect import spaces
from kerndrift.search.bisect.steps import Search, smallest_set
from kerndrift.search.oracle import Oracle
from kerndrift.search.points import Point
from support.git_history import History

# A group starts first, and these take half of the time of ./run.sh test --quick.
pytestmark = pytest.mark.xdist_group("search")


def search(level, chain, *, counts=True, budget=None, **options):
    oracle = Oracle(lambda points: [level(point) for point in points], counts=counts, budget=budget)
    ends = oracle.differ(chain[0], chain[-1])
    if ends.verdict not in ("slower", "faster"):
        return [], oracle
    return Search(oracle, ends.new - ends.base, **options).run(chain), oracle


def staircase(steps, broken=()):
    return lambda n: None if n in broken else 1000 + sum(s for at, s in steps.items() if at <= n)


def noisy(rng, culprit, step=0.1):
    return lambda n: 100 * (1 + step * (n >= culprit)) * math.exp(rng.gauss(0, 0.05))


def test_a_thousand_timed_bisects():
    rng, right, wrong, boots = random.Random(1), 0, 0, []
    for _ in range(1000):
        culprit = rng.randrange(1, 1001)
        steps, oracle = search(noisy(rng, culprit), range(1001), counts=False, budget=400)
        found = steps and not steps[0].doubt
        right += bool(found and steps[0].after == culprit)
        wrong += bool(found and steps[0].after != culprit)
        boots.append(oracle.boots)
    print(f"right {right}, wrong {wrong}, mean boots {statistics.mean(boots):.1f}")
    assert right >= 950
    assert wrong <= 10
    assert statistics.mean(boots) <= 150


def test_a_spent_budget_leaves_a_range_that_holds_the_culprit():
    for seed in range(20):
        steps, oracle = search(
            noisy(random.Random(seed), 700, 0.5), range(1001), counts=False, budget=30
        )
        assert "budget" in steps[0].doubt and oracle.boots <= 30
        assert steps[0].before < 700 <= steps[0].after
        assert steps[0].after - steps[0].before < 1000


def test_a_slow_creep_in_time_is_not_put_down_to_one_commit():
    rng = random.Random(2)
    for _ in range(20):
        steps, _ = search(
            lambda n: (100 + n / 50) * math.exp(rng.gauss(0, 0.05)),
            range(1001),
            counts=False,
            budget=400,
        )
        assert steps[0].doubt


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.parametrize("sign", [1, -1], ids=["slower", "faster"])
def test_the_largest_of_several_steps_is_found(seed, sign):
    rng = random.Random(seed)
    sizes = [sign * size for size in rng.sample(range(1, 100), 5)]
    steps = dict(zip(rng.sample(range(1, 300), 5), sizes, strict=True))
    (largest, *_), _ = search(staircase(steps), range(300))
    assert (largest.size, largest.doubt) == (max(sizes, key=abs), "")
    assert steps[largest.after] == largest.size and largest.before == largest.after - 1
    every, _ = search(staircase(steps), range(300), every=True)
    assert {step.after: step.size for step in every} == steps


def test_steps_down_are_found_too_but_do_not_lead():
    steps = {10: 60, 40: -90, 80: 70}
    found, _ = search(staircase(steps), range(101), every=True)
    assert [(step.after, step.size) for step in found] == [(80, 70), (10, 60), (40, -90)]


def test_broken_points_are_passed_over_unless_they_hide_the_step():
    (step,), _ = search(staircase({30: 3}, broken={50, 49, 25}), range(101))
    assert (step.after, step.doubt) == (30, "")
    (step,), _ = search(staircase({30: 3}, broken={29, 30}), range(101))
    assert (step.before, step.between, step.after) == (28, (29, 30), 31)
    assert "do not build or boot" in step.doubt


@pytest.mark.parametrize("guilty", [{7}, {0}, {2, 13}, {0, 1, 19}])
def test_the_smallest_set_of_settings_is_found(guilty):
    def level(on):
        # Item 5 costs a little on its own, and has no part in the step.
        return 1000 + 200 * (guilty <= on) + 30 * (5 in on)

    (step, *_), oracle = search(level, [frozenset(range(n)) for n in range(21)])
    assert set(smallest_set(oracle, frozenset, len(step.after) - 1, step.size)) == guilty


@pytest.fixture
def merged(tmp_path, monkeypatch):
    """A main line with a merged branch, which has a merge of its own, and a stable branch."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    history, named = History(tmp_path / "repo"), {}

    def grow(parent, *names):
        for name in names:
            parent = named[name] = history.commit([parent] if parent else [], name, {name: ""})
        return parent

    grow(None, "m0", "m1", "m2", "m3", "m4")
    named["inner"] = history.merge(grow(named["m0"], "a1", "a2"), grow(named["a1"], "b1", "b2"))
    named["outer"] = history.merge(named["m4"], grow(named["inner"], "a3"))
    grow(named["outer"], "m5", "m6")
    grow(named["m2"], "s1", "s2")
    named["backport"] = history.commit([named["s2"]], "m5", {"m5": ""})
    # A topic that starts early, merges the main line in, and is merged in its turn.
    named["back"] = history.merge(grow(named["m0"], "t1"), named["m5"])
    named["last"] = history.merge(named["m6"], grow(named["back"], "t2"))
    return history, named


def bisect_commits(merged, good, cost, bad="m6", broken=None):
    history, named = merged
    space = spaces.commits(open_repo(str(history.path)), "r", named[good], named[bad], ())

    def level(point):
        if space.commits[point] == named.get(broken):
            return None
        return 1000 + cost(set(history.git("ls-tree", "--name-only", space.commits[point]).split()))

    (step, *_), _ = search(level, space.chain, finer=space.finer, cancels=space.cancels)
    names = {commit: name for name, commit in named.items()}
    return names[space.commits[step.before]], names[space.commits[step.after]], step.doubt


@pytest.mark.parametrize(
    ("culprit", "parent"), [("m3", "m2"), ("a1", "m0"), ("b2", "b1"), ("a3", "inner"), ("m6", "m5")]
)
def test_a_commit_is_found_in_any_branch(merged, culprit, parent):
    # The branch starts before the good end, and so lacks a speed-up that the good end has.
    def cost(files):
        return 50 * (culprit in files) - 80 * ("m1" in files)

    assert bisect_commits(merged, "m1", cost) == (parent, culprit, "")


def test_two_branches_that_only_hurt_together_blame_their_merge(merged):
    assert bisect_commits(merged, "m1", lambda f: 50 * ({"m3", "a2"} <= f)) == ("m4", "outer", "")


def test_a_speed_up_that_only_the_good_ends_branch_has_is_found(merged):
    assert bisect_commits(merged, "s2", lambda files: -50 * ("s1" in files)) == ("s1", "m2", "")


@pytest.mark.parametrize("shared", [50, -50])
@pytest.mark.parametrize(
    ("good", "bad", "both_have", "culprit"),
    [
        ("m5", "last", "m3", "t1"),
        ("m5", "last", "m3", "t2"),
        ("a2", "m6", "a2", "m3"),
        ("backport", "m6", "m5", "m3"),
    ],
)
def test_what_both_ends_have_is_never_blamed(merged, good, bad, both_have, culprit, shared):
    def cost(files):
        return shared * (both_have in files) + 3 * (culprit in files)

    assert bisect_commits(merged, good, cost, bad)[1:] == (culprit, "")


def test_merges_are_entered_backwards_and_past_a_broken_tip(merged):
    def cost(files):
        return 50 * ("b2" in files)

    assert bisect_commits(merged, "m6", cost, "m1") == ("b2", "b1", "")
    assert bisect_commits(merged, "m1", cost, broken="a3") == ("b1", "b2", "")


def test_a_long_broken_stretch_is_not_built_in_full():
    for culprit, doubted in ((900, False), (500, True)):
        (step,), oracle = search(staircase({culprit: 3}, broken=range(400, 600)), range(1001))
        assert step.before < culprit <= step.after and bool(step.doubt) == doubted
        assert len(oracle.broken) < 50


def test_releases_go_by_lines_and_then_by_point_releases(monkeypatch):
    known = [f"debian:{line}.{n}" for line in ("5.10", "6.1", "6.12", "7.0") for n in range(1, 30)]
    monkeypatch.setattr(spaces.debian, "releases", lambda options: known)
    for good, bad in (("5.10.5", "7.0.9"), ("7.0.9", "5.10.5")):
        space = spaces.releases(Point(f"debian:{good}"), Point(f"debian:{bad}"), Options())
        assert {point.name for point in space.chain[1:-1]} == {"debian:6.1.29", "debian:6.12.29"}
        for culprit in ("5.10.17", "6.1.1", "6.12.20", "7.0.9"):
            at = known.index(f"debian:{culprit}")
            (step,), oracle = search(
                lambda point, at=at: 1000 + 50 * (known.index(point.name) >= at),
                space.chain,
                finer=space.finer,
            )
            assert {step.before.name, step.after.name} == {known[at - 1], known[at]}
            assert len(oracle.figures) <= 12
