"""Attributing a gap between two real kernels."""

import json
import shlex


def test_a_real_gap(kerndrift, kernels):
    base, new = f"{kernels[-1]},no-kpti", kernels[-1]
    command = ("attribute", "getpid", base, new, "--target", "count", "--out", "run")
    found = kerndrift.json(*command)
    assert (found["outcome"], found["unit"]) == ("explained", "instructions")
    (cause,) = found["causes"]
    assert (cause["cause"], cause["config"], cause["share"]) == ("kpti", "no-kpti", 1)
    assert found["rest"]["gap"] == 0 and found["boots"] <= 10
    assert json.loads((kerndrift.folder / "run/attribution.json").read_text()) == found

    again = kerndrift(*command, "--fresh")
    assert "kpti" in again.stdout and len(kerndrift.boots("run")) == found["boots"]
    assert kerndrift.json("compare", "run")["comparisons"][0]["verdict"] == "faster"
    bisect = shlex.split(f"bisect getpid --good {base} --bad {new} --target count --out run")
    assert "holds another attribution" in kerndrift.refusal(*bisect)
