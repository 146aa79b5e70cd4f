"""A whole bisection on target kvm."""


def test_a_timed_bisection_reports_in_nanoseconds(kerndrift, kernels, kvm_boots):
    # The emulator empties its TLB at every CR3 write, so KPTI stands far out of its noise.
    ends = ("--good", f"{kernels[0]},no-kpti", "--bad", kernels[0])
    flags = ("--target", "kvm", "--samples", 100, "--boot-timeout", 300, "--out", "out")
    found = kerndrift.json("bisect", "getpid", *ends, *flags)
    assert (found["outcome"], found["unit"]) == ("found", "ns")
    assert found["steps"][0]["settings"] == ["without pti=off"]
    assert "timed as K-best" in (kerndrift.folder / "out/report.txt").read_text()
    assert len(kvm_boots()) == 1 + found["boots"]

    spent = kerndrift.json("bisect", "getpid", *ends, *flags, "--budget", 12)
    assert spent["outcome"] == "inconclusive" and "budget" in spent["reason"]
