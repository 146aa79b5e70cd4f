"""Measure the figures in docs/results/performance.md and docs/reference/counts.md.

Run it on an idle machine.

    .venv/bin/python scripts/figures.py [NAME]...

Kernels and their symbols are fetched first, and no earlier counts are reused.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import measuring
from measuring import figure

ROOT = Path(__file__).resolve().parent.parent
WORK = Path(tempfile.mkdtemp(prefix="kerndrift-figures-"))


def kerndrift(*arguments: str) -> tuple[float, Any]:
    done = measuring.kerndrift(*arguments, "--json", cwd=WORK, stderr=subprocess.DEVNULL)
    return done.seconds, done.json


def report(what: str, seconds: float, target: float, detail: object = "") -> None:
    verdict = "met" if seconds <= target else "MISSED"
    print(f"{what}: {seconds:.1f} s, target {target:g} s {verdict}. {detail}", flush=True)


def verdicts(document: Any) -> dict[str, int]:
    return dict(Counter(cell["verdict"] for cell in document["comparisons"]))


def variants(*arguments: str) -> list[Any]:
    found: list[Any] = kerndrift("run", *arguments, "--dry-run")[1]["variants"]
    return found


def warm(*kernels: str) -> None:
    """Have the kernels, their symbols and the verdict on KVM in the cache."""
    kerndrift("run", *(f"--kernel={kernel}" for kernel in kernels), "--bench=getpid", "--boots=1")


@figure
def native() -> None:
    started = time.monotonic()
    subprocess.run([ROOT / "build/kerndrift-bench", "core"], check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    detail = f"Largest process {peak:.0f} MB, beside a 40 MB file in memory."
    report("kerndrift-bench core", time.monotonic() - started, 15, detail)


@figure
def one_benchmark() -> None:
    warm("debian:6.1")
    command = ("run", "--kernel=debian:6.1", "--bench=getpid", "--fresh")
    times = sorted(kerndrift(*command)[0] for _ in range(5))
    report("getpid on 6.1, median of 5", times[2], 4, f"From {times[0]:.1f} to {times[-1]:.1f}.")


@figure
def default_plan() -> None:
    warm(*{variant["kernel"]["name"] for variant in variants() if "kernel" in variant})
    seconds, document = kerndrift("--fresh")
    report("the default plan", seconds, 120, verdicts(document))


@figure
def sweep() -> None:
    warm("debian:all")
    seconds, document = kerndrift("run", "--kernel=debian:all", "--fresh", "--out=sweep")
    report("core on debian:all", seconds, 240, verdicts(document))
    subprocess.run([ROOT / "run.sh", "compare", WORK / "sweep"], check=True)


@figure
def false_verdicts() -> None:
    """Five idle boot parameters on 6.1. floor_figures.py tries other seeds."""
    idle = [f"--append=kerndrift.unused={'x' * 7 * number}" for number in range(1, 6)]
    document = kerndrift("run", "--kernel=debian:6.1", *idle, "--seed=200", "--target=count")[1]
    print(f"5 idle boot parameters, on debian:6.1: {verdicts(document)}", flush=True)


@figure
def explain() -> None:
    from kerndrift.host.paths import cache_dir

    for variant in variants("--kernel=debian:all"):
        name = variant["name"]
        (cache_dir() / "kernels" / variant["kernel"]["sha256"] / "kallsyms").unlink(missing_ok=True)
        for what, target in (("reading symbols", 45), ("symbols cached", 15)):
            seconds, _ = kerndrift("explain", "getpid", name, f"{name},no-kpti", "--fresh")
            report(f"explain getpid on {name}, {what}", seconds, target)
    seconds, document = kerndrift("explain", "big-fork", "debian:6.1", "debian:6.12", "--fresh")
    report("explain big-fork from 6.1 to 6.12", seconds, 15, document["comparison"]["verdict"])


@figure
def model() -> None:
    """What turning KPTI or retpolines on adds to each benchmark, on 6.1."""
    configs = ("--config=no-kpti", "--config=no-retpoline")
    document = kerndrift("run", "--kernel=debian:6.1", *configs, "--target=count", "--boots=2")[1]
    for config in ("no-kpti", "no-retpoline"):
        rows = {}
        for cell in (c for c in document["comparisons"] if c["new"].endswith(config)):
            changes = cell["change"], (cell["modelled"] or cell)["change"]
            rows[cell["benchmark"]] = [1 / (1 + change) - 1 for change in changes]
        rows["mean"] = [sum(column) / len(rows) for column in zip(*rows.values(), strict=True)]
        print(f"{config}: slowdown in instructions, and in modelled cycles")
        for name, (counted, modelled) in rows.items():
            print(f"  {name:16} {counted:6.1%} {modelled:6.1%}", flush=True)


@figure
def bisect_releases() -> None:
    command = ("bisect", "getpid", "--good=debian:5.10", "--bad=debian:7.3")
    kerndrift(*command)
    seconds, found = kerndrift(*command, "--fresh")
    detail = f"{found['outcome']}: {found['last_good']} to {found['first_bad']}"
    report("bisect getpid from 5.10 to 7.3", seconds, 60, detail)


@figure
def bisect_commits() -> None:
    """The slow test's 64 commits, from a cold cache. Making the repository is not timed."""
    test = "tests/slow/test_building.py::test_the_commit_that_adds_three_instructions_is_found"
    options = (f"--junitxml={WORK}/test.xml", "-o", "junit_duration_report=call")
    subprocess.run([ROOT / "run.sh", "test", "--slow", test, *options], check=True)
    (case,) = ElementTree.parse(WORK / "test.xml").iter("testcase")
    report("bisect of 64 commits", float(case.attrib["time"]), 720)


@figure
def causes() -> None:
    """The rows of docs/guide/configs.md. Building its kernels takes half an hour, once."""
    document = kerndrift("run", str(ROOT / "configs/plans/causes.toml"), "--out=causes")[1]
    for name in dict.fromkeys(cell["new"] for cell in document["comparisons"]):
        cells = [cell for cell in document["comparisons"] if cell["new"] == name]
        moved = [cell for cell in cells if cell["verdict"] in ("slower", "faster")]
        counted = sorted(moved, key=lambda cell: -abs(cell["change"]))[:3]
        modelled = sorted(
            (cell for cell in moved if cell["modelled"]),
            key=lambda c: -abs(c["modelled"]["change"]),
        )[:2]
        columns = [
            f"`{name.partition(',')[2]}`",
            f"{len(moved)} ({sum(cell['verdict'] == 'inconclusive' for cell in cells)})",
            ", ".join(f"`{c['benchmark']}` {c['change']:+.1%}" for c in counted if c["change"]),
            ", ".join(f"`{c['benchmark']}` {c['modelled']['change']:+.0%}" for c in modelled),
            next((cell["reason"] for cell in cells if cell["verdict"] == "missing"), ""),
        ]
        print(f"| {' | '.join(columns)} |", flush=True)


@figure
def attribute() -> None:
    warm("debian:6.1")
    ends = ("debian:6.1,no-retpoline,no-hardened-usercopy", "debian:6.1")
    seconds, found = kerndrift("attribute", "poll", *ends, "--target=count", "--fresh")
    report("attribute poll", seconds, 120, found["outcome"])


@figure
def apps() -> None:
    warm("debian:5.10", "debian:6.12", "debian:7.3")
    variants("--kernel=debian:6.12", "--bench=apps")
    for name in ("debian:5.10", "debian:6.12", "debian:7.3", "debian:7.3,no-mitigations"):
        flags = ("--bench=apps", "--target=count", "--boots=1", "--fresh")
        report(f"apps on {name}", kerndrift("run", f"--variant={name}", *flags)[0], 180)


if __name__ == "__main__":
    try:
        measuring.measure_figures(sys.argv[1:])
    finally:
        shutil.rmtree(WORK)
