"""Stressors of many classes on the oldest and the newest kernel."""

from support.tool import COUNT

STRESSORS = [
    *("brk", "mmap", "mremap", "madvise", "pipe", "sock", "udp", "futex", "clock", "msg"),
    *(
        "switch",
        "fork",
        "pthread",
        "signal",
        "timerfd",
        "dentry",
        "rename",
        "poll",
        "cpu",
        "binderfs",
    ),
]
BENCH = f"--bench={','.join(f'stress-ng:{name}' for name in STRESSORS)}"


def test_each_runs_or_says_what_the_kernel_lacks(kerndrift, kernels):
    kerndrift(
        *COUNT, *(f"--kernel={kernel}" for kernel in kernels), BENCH, "--boots=1", "--out=out"
    )
    rows = [row for boot in kerndrift.boots("out") for row in boot["benchmarks"]]
    skipped = {row["name"]: row["reason"] for row in rows if row["status"] != "ok"}
    assert len(rows) == 2 * len(STRESSORS) and skipped.keys() == {"stress-ng:binderfs"}
    assert "binderfs" in skipped["stress-ng:binderfs"]


def test_one_kernel_against_itself_gets_no_verdict(kerndrift, kernels):
    for seed in (1, 2):
        kerndrift(*COUNT, "--kernel", kernels[0], BENCH, "--seed", seed, "--out", seed)
    for metric in ("instructions", "modelled"):
        cells = kerndrift.json("compare", 1, 2, "--metric", metric)["comparisons"]
        assert sum(cell["verdict"] == "unchanged" for cell in cells) >= len(STRESSORS) / 2
        assert not [cell for cell in cells if cell["verdict"] in ("slower", "faster")]


def test_two_instances_show_the_lines_that_they_share(kerndrift, kernels):
    found = kerndrift.json("explain", "stress-ng:dup", kernels[-1], "--workers=2", "--boots=1")
    assert found["workers"] == 2 and found["sharing"]["transfers"] > 0
    assert found["lines"] and all(line["new"] > 0 for line in found["lines"])
