"""The set helpers, and the prices that come of it."""

import subprocess

from msgspec import structs

from kerndrift.host.paths import binary
from kerndrift.spec import catalog
from kerndrift_analysis.bpf.pricing import prices_of
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.formats.records import (
    Result,
    Variant,
)
from support import made_runs

CONTROL = "bpf_none.run"


def result(name, *samples, control=CONTROL, repeats=1, slices=1):
    """The last sample stands for all the paths that are not named."""
    ranked = sorted([*samples, *samples[-1:] * (12 - len(samples))] * slices)
    metrics = {"instructions": made_runs.metric(1, "", quantiles=tuple(ranked))}
    fields = {"samples": len(ranked), "slices": slices, "tallies": {"repeats": repeats * slices}}
    return made_runs.result(name, metrics, control=control, **fields)


def skipped(name):
    return Result(name=name, status="skipped", reason="no such thing", control=CONTROL)


def priced(*results, clock="icount", control=(1000,), expected=()):
    results = (result(CONTROL, *control, control=""), *results)
    run = made_runs.run_of([(Variant(name="v", target="t"), [results])], clock == "icount")
    return prices_of(*Side.all(run), expected)


def test_a_price_spans_the_paths_and_says_what_its_name_says():
    (price,) = priced(result("bpf_map_update_elem.hash-16", 1030, 1510, 1390)).helpers
    assert (price.name, price.map_type, price.size) == ("map_update_elem", "hash", 16)
    assert (price.size_from, price.best, price.average, price.worst) == ("key+value", 28, 370, 510)


def test_a_control_that_varies_widens_the_range():
    (price,) = priced(result("bpf_jiffies64", 1100), control=(990, 1000)).helpers
    assert (price.best, price.worst) == (98, 110)


def test_a_count_below_its_control_is_no_price():
    prices = priced(result("bpf_jiffies64", 990))
    assert not prices.helpers and "the dearer" in prices.unmeasured["bpf_jiffies64"]


def test_a_time_is_per_call_and_leaves_out_a_stray_sample():
    timed = result("bpf_jiffies64", 1320, 1160, repeats=16, slices=4)
    metric = timed.metrics["instructions"]
    stray = structs.replace(metric, quantiles=(*metric.quantiles[:-1], 90_000))
    prices = priced(structs.replace(timed, metrics={"instructions": stray}), clock="rdtsc")
    assert (prices.unit, prices.helpers[0].best, prices.helpers[0].worst) == ("ns", 10, 20)


def test_a_time_is_set_against_the_same_process_when_the_control_drifts():
    timed = structs.replace(
        result("bpf_jiffies64", 900), tallies={"repeats": 10, "unarmed_ticks": 800}
    )
    (price,) = priced(timed, clock="rdtsc").helpers
    assert (price.best, price.worst) == (0, 10)


def test_a_helper_with_a_case_missing_has_no_price():
    small = result("bpf_probe_read-8", 1100)
    prices = priced(small, skipped("bpf_probe_read-16"))
    assert not prices.helpers
    assert prices.unmeasured == {"bpf_probe_read-16": "skipped: no such thing"}
    assert not priced(small, expected=["bpf_probe_read-16"]).helpers
    assert not priced(structs.replace(small, samples=4)).helpers
    assert not priced(
        result("bpf_loop.each", 2000, control="bpf_loop"), skipped("bpf_loop")
    ).helpers


def test_a_lack_of_cpus_costs_only_the_contended_price():
    name = "bpf_map_update_elem.hash"
    alone, contended = result(f"{name}-16", 1100), result(f"{name}.2cpu-16", 1900)
    assert [p.contended for p in priced(alone, contended).helpers] == [False, True]
    assert [p.contended for p in priced(alone, skipped(contended.name)).helpers] == [False]


def test_every_benchmark_has_a_short_name_and_a_control():
    declared = {benchmark.name: benchmark for benchmark in catalog.select(["helpers"])}
    for name, benchmark in declared.items():
        assert len(name) <= 40 and benchmark.only_by_name
        assert name.startswith("bpf_none.") or benchmark.control in declared


def test_a_stored_run_prices_the_helpers_that_it_has_whole(kerndrift, kernels):
    names = "bpf_none.run,bpf_ktime_get_ns,bpf_probe_read_kernel-*,bpf_insn.load,bpf_probe_read-8"
    run = ("run", "--kernel", kernels[-1], "--target", "count", "--boots", 1, "--out", "run")
    kerndrift(*run, "--bench", names)
    (prices,) = kerndrift.json("bpf", "helpers", "run")["prices"]
    assert {row["name"] for row in prices["helpers"]} == {"ktime_get_ns", "probe_read_kernel"}
    assert prices["instructions"] == {"load": {"best": 1, "worst": 1}}
    assert "bpf_probe_read-16" in prices["unmeasured"]
    reads = [row for row in prices["helpers"] if row.get("size_from") == "r2"]
    # The worst is a fault, and grows with what was copied before it.
    assert all(0 < 3 * row["best"] < row["worst"] for row in reads)
    assert reads[-1]["worst"] > reads[0]["worst"]
    assert "probe_read_kernel   256" in kerndrift("bpf", "helpers", "run").stdout
    assert "not both" in kerndrift.refusal("bpf", "helpers", "run", "--kernel", kernels[0])


def test_a_run_of_other_benchmarks_is_refused(kerndrift):
    listing = subprocess.check_output([binary("kerndrift-bench"), "--json", "getpid"], timeout=60)
    (kerndrift.folder / "run").write_bytes(listing)
    assert "nothing of the set helpers" in kerndrift.refusal("bpf", "helpers", "run")
