"""A counted boot whose profile is held to the guest's own clock."""

from kerndrift_analysis.formats import profiles, runs

EXACT = "getpid,small-read,small-pagefault,cow-fault,fork,context-switch,big-poll,test-known"


def counted(kerndrift, kernel, out, **env):
    """Boot once, check that every sample adds up, and return the boot with its profiles."""
    options = ("--target", "count", "--boots", 1, "--bench", EXACT, "--out", out)
    kerndrift("run", "--kernel", kernel, *options, **env)
    run = runs.load(kerndrift.folder / out)
    (boot,) = run.boots
    found = profiles.read(run.artifact(boot, "profile"))
    for result in boot.benchmarks:
        profile = found[result.name]
        parts = [s.instructions + s.interrupts + s.repeats for s in profile.samples]
        assert parts == list(result.metrics["icount"].raw), result.name
        in_functions = sum(node.instructions for node in profile.nodes)
        assert in_functions == result.metrics["instructions"].value
    return boot, found
