"""Timed runs: slices, turns, pairs, tails, the time budget, and reboots made by hand."""

import itertools
import json
import random
import statistics
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest

from kerndrift.run import rounds
from kerndrift.spec.plan import Plan
from kerndrift.tools import noise
from kerndrift_analysis.formats.records import Boot, Environment, Lock, Task, Variant
from kerndrift_analysis.stats import tails
from kerndrift_analysis.stats.decide import FALSE_ALARMS, Rule, decide
from support import bench
from support.made_runs import metric, result

LOCAL = ("run", "--target", "local")
PAIRED = Rule(margin=0.1, paired=True)


def drifting(generator, turns, change=1.0):
    """Two sides on a machine whose speed wanders by a tenth."""
    moods = [generator.lognormvariate(0, 0.1) for _ in range(turns)]
    return ([m * scale * generator.lognormvariate(0, 0.02) for m in moods] for scale in (1, change))


def first_verdict(base, new, rule, wanted):
    verdicts = (decide(base[:n], new[:n], rule, counts=False).verdict for n in range(5, len(base)))
    return next((verdict for verdict in verdicts if verdict in wanted), "inconclusive")


def test_pairs_cancel_drift_and_keep_their_error_rate_over_all_looks():
    generator, changed = random.Random(1), ("slower", "faster")
    same = Counter(first_verdict(*drifting(generator, 21), PAIRED, changed) for _ in range(100))
    assert same["slower"] + same["faster"] <= 100 * FALSE_ALARMS
    for rule, least, most in ((PAIRED, 27, 30), (Rule(margin=0.1), 0, 10)):
        found = [first_verdict(*drifting(generator, 21, 1.05), rule, changed) for _ in range(30)]
        assert least <= found.count("slower") <= most


def test_a_noisy_machine_is_allowed_more_drift_between_separate_runs():
    rule = Rule(bias=0.03, drift=2)
    for spread, verdict in ((0.002, "slower"), (0.05, "inconclusive")):
        base = [100 * (1 + spread * (-1) ** n) for n in range(40)]
        assert decide(base, [value * 1.12 for value in base], rule, counts=False).verdict == verdict


@pytest.mark.parametrize(
    ("scales", "wanted"),
    [((1, 1, 1), []), ((1, 1, 2), ["p99"]), ((1, 1.3, 1.3), ["median", "p99"]), ((2, 2, 2), [])],
)
def test_a_tail_is_reported_only_where_k_best_misses_it(scales, wanted):
    generator = random.Random(2)

    def boots(scales):
        for _ in range(10):
            value, median, p99 = (
                size * scale * generator.lognormvariate(0, 0.01)
                for size, scale in zip((100, 120, 300), scales, strict=True)
            )
            yield metric(value, median=median, p99=p99)

    base, new = list(boots((1, 1, 1))), list(boots(scales))
    best = decide(*([m.value for m in side] for side in (base, new)), Rule(), counts=False)
    assert [shift.statistic for shift in tails.missed(base, new, best, Rule(), 0)[0]] == wanted


def test_compare_shows_a_tail_in_a_stored_run(kerndrift):
    kerndrift(*LOCAL, "--bench=getpid", "--config=control", "--boots=8", "--out=out")
    for path in (kerndrift.folder / "out/boots").glob("*.boot.json"):
        boot = json.loads(path.read_text())
        late = 3 if boot["request"]["variant"].get("configs") else 1
        jitter = 1 + boot["request"]["seed"] / 1000
        figures = {"value": 1000 * jitter, "median": 1100 * jitter, "p99": 2000 * jitter * late}
        boot["benchmarks"][0]["metrics"]["time"] |= figures
        path.write_text(json.dumps(boot))
    (cell,) = kerndrift.json("compare", "out")["comparisons"]
    assert cell["verdict"] == "unchanged" and cell["tails"][0]["change"] == pytest.approx(2)
    text = " ".join(kerndrift("compare", "out").stdout.split())
    assert "=!" in text and "the p99 of getpid is 200% slower" in text


def test_the_figure_of_slices_is_the_mean_of_their_k_best():
    flags = ["--slices=4", "--samples=30", "--k=1", "--raw", "fork"]
    row = bench.results(*flags)["fork"]
    time = row["metrics"]["time"]
    assert (row["slices"], row["samples"], len(time["raw"])) == (4, 120, 120)
    best = [min(time["raw"][start : start + 30]) for start in range(0, 120, 30)]
    assert time["value"] == pytest.approx(statistics.geometric_mean(best), rel=1e-4)


def test_local_variants_alternate_slice_by_slice_and_never_overlap(faulty):
    (order := faulty.folder / "order").touch()
    flags = ("--bench=test-turns", "--config=seccomp", "--boots=1", "--samples=2", "--slices=12")
    faulty(*LOCAL, *flags)
    text = order.read_text()
    assert text.count("Y") == text.count("N") >= 2 * 12
    per_slice = text.count("Y") // 12
    stretches = [len(list(same)) for _, same in itertools.groupby(text)]
    assert all(length % per_slice == 0 for length in stretches), text
    # Strict turns give 24. A process that is kept off its CPU for a whole slice misses one.
    assert len(stretches) >= 18, text


@pytest.mark.parametrize(("budget", "turns"), [(None, 10), (3, 5), (61, 30), (100, 50)])
def test_a_time_budget_lifts_the_limit_on_boots_and_ends_the_run(tmp_path, budget, turns):
    """Each boot takes a second, and no number of them settles the margin."""

    def boot(request):
        late = (request.seed + (request.variant.name == "a")) % 2
        results = (result("getpid", {"time": metric(100 + 10 * late)}),)
        return Boot(request=request, seconds=1, benchmarks=results)

    variants = tuple(Variant(name=name, target="local") for name in "ab")
    lock = Lock(variants=variants, benchmarks=(Task(name="getpid"),), margin=1e-6)
    measurer = Mock(measure=lambda requests, *_, **__: list(map(boot, requests)))
    run = rounds.complete(lock, Plan(time_budget=budget), measurer, tmp_path)
    assert [len(run.boots_of(variant)) for variant in variants] == [turns] * 2


@pytest.mark.parametrize(
    ("noise", "seconds", "boots"), [(0, 1, 5), (30, 1, 20), (30, 10, 12), (30, 100, 5)]
)
def test_a_lone_variant_is_booted_until_a_later_run_could_be_compared(
    tmp_path, noise, seconds, boots
):
    def boot(request):
        figure = metric(100 + noise * (request.seed % 2))
        loops = {"frequency": 1, "arithmetic": 1}
        results = (result("getpid", {"time": figure}, references=loops),)
        return Boot(request=request, seconds=seconds, benchmarks=results)

    lock = Lock(variants=(Variant(name="a", target="local"),), benchmarks=(Task(name="getpid"),))
    measurer = Mock(measure=lambda requests, *_, **__: list(map(boot, requests)))
    assert len(rounds.complete(lock, Plan(), measurer, tmp_path).boots) == boots


def test_a_laptop_is_told_how_to_reboot_and_the_run_then_grows(kerndrift):
    def booted(parameters, boot_id):
        """A private mount namespace in which these two files read as after a reboot."""
        (kerndrift.folder / "cmdline").write_text(
            f"{Path('/proc/cmdline').read_text().strip()} {parameters}\n"
        )
        (kerndrift.folder / "id").write_text(boot_id)
        mounts = (
            "mount --bind cmdline /proc/cmdline && mount --bind id /proc/sys/kernel/random/boot_id"
        )
        return "unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"

    flags = (*LOCAL, "--bench=getpid", "--append=a=1", "--append=b=2", "--boots=3", "--out=out")
    first = kerndrift(*flags, prefix=booted("", "one"))
    assert "reboot with a=1 on" in first.stderr and "--out out" in first.stderr
    assert len(kerndrift.boots("out")) == 3

    wrong = kerndrift(*flags, prefix=booted("a=1 b=2", "two"))
    assert "reboot without b=2" in wrong.stderr and len(kerndrift.boots("out")) == 3

    document = kerndrift.json(*flags, prefix=booted("a=1", "three"))
    done, waiting = document["comparisons"]
    assert done["boots"] == [3, 3] and "needs a reboot with 'b=2'" in waiting["reason"]
    assert any("did not take turns" in note for note in document["notes"])

    for path in (kerndrift.folder / "out/boots").glob("*.boot.json"):
        boot = json.loads(path.read_text())
        boot["environment"]["release"] = "2.6.32"
        path.write_text(json.dumps(boot))
    assert "began on Linux 2.6.32" in kerndrift.refusal(*flags, prefix=booted("b=2", "four"))


def test_each_source_of_noise_comes_with_its_remedy(tmp_path):
    files = {
        "intel_pstate/no_turbo": "0",
        "cpu3/topology/thread_siblings_list": "1,3",
        "isolated": "2",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    machine = Environment(pinned_cpu=3, governor="powersave", hypervisor="none")
    found = {name: detail for name, ok, detail in noise.settings(machine, tmp_path) if not ok}
    assert found.keys() == {"governor", "turbo", "smt", "isolation"}
    assert "with CPU 1" in found["smt"] and "isolcpus=3" in found["isolation"]

    for name, text in zip(files, ("1", "3", "2-3"), strict=True):
        (tmp_path / name).write_text(text)
    tuned = Environment(pinned_cpu=3, governor="performance", hypervisor="none")
    assert all(ok for _, ok, _ in noise.settings(tuned, tmp_path))
