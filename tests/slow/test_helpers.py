"""Pricing every BPF helper on real kernels."""

from typing import get_args

from kerndrift_analysis.bpf.prices import Kind


def test_the_oldest_and_the_newest_kernel_price_31_helpers(kerndrift, kernels):
    flags = [f"--kernel={kernel}" for kernel in kernels]
    found = kerndrift.json("bpf", "helpers", *flags, "--target", "count", "--jobs", 1)["prices"]
    assert len(found) == 2
    for prices in found:
        rows = prices["helpers"]
        assert len({row["name"] for row in rows}) >= 31
        assert set(prices["instructions"]) == set(get_args(Kind))
        assert all(row["best"] <= row["average"] <= row["worst"] for row in rows)
        assert all(reason.startswith("skipped: ") for reason in prices["unmeasured"].values())
        worst = {
            (row["name"], row.get("map_type"), row.get("size"), row.get("case")): row["worst"]
            for row in rows
        }
        array = worst["map_lookup_elem", "array", None, None]
        short, long = (worst["map_lookup_elem", "hash", size, None] for size in (4, 256))
        assert 0 < 4 * array < short < long / 2
        assert worst["map_update_elem", "lru_hash", None, "evicts"] > 128 * 20
