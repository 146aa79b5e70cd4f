"""What else is linked into kerndrift-bench moves no count."""

from support.tool import COUNT, ROOT

# What two seeds of one kernel are allowed to differ by.
NOISE_FLOOR = 0.02


def test_a_megabyte_of_dead_data_moves_no_count(kerndrift, kernels):
    padded = ROOT / "build/tests/padded"
    flags = (*COUNT, "--kernel", kernels[-1], "--bench=core,true", "--command=true=/bin/true")
    kerndrift(*flags, "--boots=2", "--out=plain")
    kerndrift(*flags, "--boots=2", "--out=padded", KERNDRIFT_PROGRAMS=str(padded))
    compared = kerndrift.json("compare", "plain", "padded")
    assert any("different builds" in note for note in compared["notes"])
    changes = {cell["benchmark"]: cell["change"] for cell in compared["comparisons"]}
    assert {"fork", "big-fork", "thread-create", "true"} < changes.keys()
    assert not {name: change for name, change in changes.items() if abs(change) > NOISE_FLOOR}
