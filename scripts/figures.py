"""Measure the figures in docs/results/performance.md and scoreboard.md.

Run it on an idle machine.

    .venv/bin/python scripts/figures.py [NAME]...

Kernels, their symbols and their snapshots are made first, and no earlier counts are reused.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any
from xml.etree import ElementTree

import measuring
from kerndrift.spec import models
from kerndrift_analysis.compare.model import nanoseconds
from kerndrift_analysis.compare.sides import Side
from kerndrift_analysis.formats import runs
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


def warm(*kernels: str, boots: int = 2) -> None:
    """Have the kernels, their symbols and snapshots, and the verdict on KVM in the cache."""
    named = (f"--kernel={kernel}" for kernel in kernels)
    kerndrift("run", *named, "--bench=getpid", f"--boots={boots}", "--fresh")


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
    report("getpid on 6.1, median of 5", times[2], 2, f"From {times[0]:.1f} to {times[-1]:.1f}.")


@figure
def default_plan() -> None:
    warm(*{variant["kernel"]["name"] for variant in variants() if "kernel" in variant})
    seconds, document = kerndrift("--fresh")
    report("the default plan", seconds, 120, verdicts(document))


@figure
def sweep() -> None:
    warm("debian:all", boots=8)
    seconds, document = kerndrift("run", "--kernel=debian:all", "--fresh", "--out=sweep")
    report("core on debian:all", seconds, 180, verdicts(document))
    subprocess.run([ROOT / "run.sh", "compare", WORK / "sweep"], check=True)


@figure
def false_verdicts() -> None:
    """Five idle boot parameters on 6.1. floor_figures.py tries other seeds."""
    idle = [f"--append=kerndrift.unused={'x' * 7 * number}" for number in range(1, 6)]
    document = kerndrift("run", "--kernel=debian:6.1", *idle, "--seed=200", "--target=count")[1]
    print(f"5 idle boot parameters, on debian:6.1: {verdicts(document)}", flush=True)


@figure
def explain() -> None:
    for variant in variants("--kernel=debian:all"):
        name = variant["name"]
        for what, target in (("first", 45), ("snapshots cached", 5)):
            seconds, _ = kerndrift("explain", "getpid", name, f"{name},no-kpti", "--fresh")
            report(f"explain getpid on {name}, {what}", seconds, target)
    seconds, document = kerndrift("explain", "big-fork", "debian:6.1", "debian:6.12", "--fresh")
    report("explain big-fork from 6.1 to 6.12", seconds, 15, document["comparison"]["verdict"])


@figure
def working_set() -> None:
    """Chase pointers through rings of several sizes, natively and by this machine's own model."""
    subprocess.run([sys.executable, "-m", "kerndrift", "calibrate", "--out=here.toml"], cwd=WORK)
    for kib in (16, 256, 4096, 262144):
        chosen = "--bench=cpu-no-walk", f"--size=cpu-no-walk={kib * 16}"
        kerndrift("run", "--target=local", *chosen, "--boots=5", "--slices=1", f"--out=timed-{kib}")
        counting = "--cpu=here.toml", "--kernel=debian:6.1", "--boots=1", "--samples=640"
        kerndrift("run", *counting, *chosen, "--timeout=300", f"--out=counted-{kib}")
        timed, counted = (Side.all(runs.load(WORK / f"{n}-{kib}"))[0] for n in ("timed", "counted"))
        native = median(r.metrics["time"].value for r in timed.results("cpu-no-walk"))
        (result,) = counted.results("cpu-no-walk")
        model = nanoseconds(models.for_runs(None, counted.run), result)
        print(
            f"{kib:8,} KiB: {native / 1000:.1f} ns a load, modelled {model / 1000:.1f}", flush=True
        )


@figure
def bisect_releases() -> None:
    command = ("bisect", "getpid", "--good=debian:5.10", "--bad=debian:7.3")
    kerndrift(*command)
    seconds, found = kerndrift(*command, "--fresh")
    detail = f"{found['outcome']}: {found['last_good']} to {found['first_bad']}"
    report("bisect getpid from 5.10 to 7.3", seconds, 25, detail)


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
