"""Estimates of Linux's BPF samples beside their counted runs: docs/results/estimate-accuracy.md.

PYTHONPATH=tests .venv/bin/python -m support.bpf_samples
"""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from kerndrift_analysis.formats import profiles
from kerndrift_analysis.formats.profiles import Profile
from support import bpf_samples_build
from support.bpf_samples_build import FOLDER, ROOT, SAMPLES
from support.bpf_samples_paths import LISTING_2, ROUTES, Route
from support.tool import Tool, own_cache

# The plugin's name for code without a symbol. Modules and ftrace's trampolines have it too.
UNNAMED = "[generated code]"
RUNNERS = (
    *("trace_call_bpf", "bpf_overflow_handler"),
    *("packet_rcv", "__cgroup_bpf_run_filter_sock_ops"),
)
# Table 1 of Sahu and Williams: best, worst and actual, in nanoseconds.
PAPER = {
    "tracex1": (192, 2660, 1011),
    "tracex2": (48, 4028, 88),
    "tracex3": (249, 2040, 468),
    "tracex4": (48, 3454, 279),
    "tracex5": (48, 800, 123),
    "sockex1": (86, 590, 225),
    "sockex2": (86, 3424, 551),
    "sockex3": (86, 4274, 123),
    "test_current_task_under_cgroup": (315, 3224, 753),
    "test_probe_write_user": (48, 2450, 761),
    "trace_event": (171, 7878, 6252),
    "tcp_basertt": (171, 2220, 1039),
    "tcp_dumpstats": (57, 3470, 2277),
}


@dataclass(frozen=True)
class Row:
    sample: str
    program: str
    estimate: dict
    measured: dict[str, int]
    """Instructions, by benchmark."""

    @property
    def costliest(self) -> int:
        return max(self.measured.values())

    @property
    def worst(self) -> float | None:
        return self.estimate["worst"]


def runtime(route: Route, profile: Profile) -> int:
    """Return the instructions of the program's one run, which must have taken the route."""
    nodes = profile.nodes

    def callers(index):
        while (index := nodes[index].parent) >= 0:
            yield index

    runs = [
        index
        for index, node in enumerate(nodes)
        if node.function == UNNAMED
        and node.parent >= 0
        and nodes[node.parent].function in RUNNERS
        and any(nodes[caller].function.startswith(route.under) for caller in callers(index))
    ]
    assert [nodes[index].calls for index in runs] == [1], f"{route.name} did not run just once"
    (run,) = runs
    inside = [node for index, node in enumerate(nodes) if run in callers(index)]
    calls = Counter()
    for node in inside:
        calls[node.function] += node.calls
    made = {function: calls[function] for function in route.calls}
    assert made == route.calls, f"{route.name} took another path, and called {made}"
    return nodes[run].instructions + sum(node.instructions for node in inside)


def measure(tool: Tool, kernel: str) -> dict[str, int]:
    tool(
        *("run", "--kernel", kernel, "--target", "count", "--bench", "samples"),
        *("--boots", 1, "--jobs", 1, "--out", "samples"),
        KERNDRIFT_PROGRAMS=str(FOLDER),
    )
    (boot,) = tool.boots("samples")
    assert not [result for result in boot["benchmarks"] if result["status"] != "ok"]
    (artifact,) = (tool.folder / "samples/boots").glob(f"*.{profiles.ARTIFACT}")
    trees = profiles.read(artifact)
    assert set(trees) == {route.name for route in ROUTES}
    return {route.name: runtime(route, trees[route.name]) for route in ROUTES}


def estimate(tool: Tool, kernel: str) -> dict[tuple[str, str], dict]:
    prices = tool.folder / "prices.json"
    priced = tool("bpf", "helpers", "--kernel", kernel, "--target", "count", "--json")
    prices.write_text(priced.stdout)
    objects = {name: FOLDER / f"{name}.o" for name in SAMPLES}
    objects[LISTING_2] = ROOT / "build/tests/c/rare_branch.bpf.o"
    found = {}
    for sample, path in objects.items():
        (one,) = tool.json("bpf", "estimate", path, "--prices", prices)["estimates"]
        assert one["unit"] == "instructions"
        found |= {(sample, program["name"]): program for program in one["programs"]}
    return found


def compare() -> tuple[str, list[Row]]:
    """Return the kernel, and a row for each program that was attached."""
    kernel = bpf_samples_build.chosen_kernel()
    bpf_samples_build.build(kernel)
    with tempfile.TemporaryDirectory() as folder, own_cache() as env:
        tool = Tool(Path(folder), env)
        measured, estimates = measure(tool, kernel.pinned), estimate(tool, kernel.pinned)
    programs = {}
    for route in ROUTES:
        programs.setdefault((route.sample, route.program), {})[route.name] = measured[route.name]
    return kernel.pinned, [Row(*key, estimates[key], runs) for key, runs in programs.items()]


def median_ratios(rows: list[Row]) -> tuple[float, float]:
    """Return the median of worst ÷ costliest by program, and by sample, as the paper has it."""
    bounded = [row for row in rows if row.sample in SAMPLES and row.worst is not None]
    samples = [[row for row in bounded if row.sample == name] for name in SAMPLES]
    return median(row.worst / row.costliest for row in bounded), median(
        max(row.worst for row in own) / max(row.costliest for row in own) for own in samples if own
    )


def table(rows: list[Row]) -> str:
    lines = [
        "| Program | Best | Cheapest run | Costliest run | Worst | Worst ÷ costliest "
        "| Paper: estimate, ns | Actual | Worst ÷ actual |",
        "|---|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        siblings = [other for other in rows if other.sample == row.sample]
        cells = [row.sample + f" `{row.program}`" * (len(siblings) > 1)]
        figures = (row.estimate["best"], min(row.measured.values()), row.costliest)
        cells += [f"{figure:,.0f}" for figure in figures]
        if row.worst is None:
            cells += ["unknown", ""]
        else:
            cells += [f"{row.worst:,.0f}", f"{row.worst / row.costliest:.2f}"]
        if row.sample in PAPER and row is siblings[0]:
            best, worst, actual = PAPER[row.sample]
            cells += [f"{best} to {worst:,}", f"{actual:,}", f"{worst / actual:.1f}"]
        else:
            cells += [""] * 3
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    kernel, rows = compare()
    print(f"Instructions on {kernel}\n\n{table(rows)}\n")
    print("Median ratio: {:.2f} by program, {:.2f} by sample".format(*median_ratios(rows)))


if __name__ == "__main__":
    main()
