"""Commands that ask for too much. scripts/limit_figures.py times such refusals."""

import os

import pytest

from kerndrift.spec import configs, limits, plan
from kerndrift_analysis import history
from kerndrift_analysis.base.errors import InputError
from kerndrift_analysis.base.inputs import MIB

CAPPED = ("sh", "-c", 'ulimit -v 500000 && exec "$@"', "sh")


def many(count, form="a={}"):
    return [form.format(n) for n in range(count)]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"append": many(4000)}, "4,001 variants"),
        ({"kernels": many(40), "configs": many(20), "append": many(20)}, "1,640 variants"),
        ({"variants": many(21), "boots": 1000}, "21,000 boots"),
        ({"benchmarks": ["getpid," * 1000]}, "1,001 benchmarks"),
        ({"fragments": many(1001)}, "1,001 fragments"),
        ({"commands": {name: {"run": "true"} for name in many(1001)}}, "1,001 commands"),
        ({"kernels": ["k" * 9000]}, "9,000 characters"),
        ({"kernels": many(101), "configs": [",".join(many(200))]}, "20,200 configs"),
        ({"raw": True, "samples": 3_000_000, "benchmarks": ["fork,getpid"]}, "6,000,000 raw"),
    ],
)
def test_a_plan_past_a_limit_is_refused(keys, said):
    with pytest.raises(InputError, match=f"has {said}.* over the limit of"):
        plan.make(None, keys)


def test_a_plan_at_the_limits_is_taken():
    found = plan.make(None, {"append": many(limits.VARIANTS - 1), "boots": 20})
    assert len(found.append) == 999


def test_a_config_past_a_limit_is_refused(tmp_path):
    (patch := tmp_path / "big.patch").touch()
    os.truncate(patch, limits.PATCH_MIB * MIB + 1)
    (own := tmp_path / "c.toml").write_text(f"reverts = {many(1001)}")
    for text, said in (
        (str(patch), "129 MiB"),
        (str(own), "1,001 reverts"),
        (",".join(many(257, "CONFIG_A{}=y")), "257 configs"),
    ):
        with pytest.raises(InputError, match=f"{said}, over the limit"):
            configs.split_variant(f"debian:6.1,{text}")


def test_a_history_past_its_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_MOST_NIGHTS", 2)
    for name in "abc":
        (tmp_path / "nights" / name).mkdir(parents=True)
    with pytest.raises(InputError, match="limit of 2 nights"):
        history.load(tmp_path)


def test_refusals_need_little_memory(kerndrift):
    (kerndrift.folder / "run.json").write_bytes(b'{"format":1,"plan":[' + b"[]," * 20_000_000)
    (kerndrift.folder / "t.kdt").touch()
    os.truncate(kerndrift.folder / "t.kdt", 65 << 30)
    for arguments, said in (
        (["compare", "run.json"], "too many values"),
        (["import", "run.json"], "too many values"),
        (["import", *many(257)], "257 kernels"),
        (["trace", "t.kdt"], "64 GiB"),
        (["run", *["--append=a"] * 4000], "4,000 options"),
        (["audit", *many(1001)], "1,001 kernels"),
        (["audit", *many(20_001)], "20,001 arguments"),
    ):
        assert said in kerndrift.refusal(*arguments, prefix=CAPPED)
