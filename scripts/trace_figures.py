"""Measure the figures in docs/trace/trace-library.md. Run it on an idle machine, after make.

    .venv/bin/python scripts/trace_figures.py

It needs no hardware counter: a chain of dependent additions, one cycle each, turns the clock's
ticks into core cycles. Each figure is the best of 5,000 rounds of 1,000 events.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_OVER_CLOCK, MOST_DISABLED = 15, 3
FEW, MANY = 10_000_000, 200_000_000
WITHOUT_RSEQ = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}


def numbers(*command: object, **variables: str) -> list[float]:
    printed = subprocess.check_output([str(word) for word in command], env=os.environ | variables)
    return [float(word) for word in printed.split()]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        program, build = Path(folder, "cost"), ROOT / "build"
        sources = ROOT / "scripts/trace_cost.c", build / "libkerndrift-trace.a"
        flags = "-O2", "-D_GNU_SOURCE", f"-I{build}", "-pthread"
        subprocess.run(["cc", *flags, "-o", program, *sources], check=True)
        clock, event, disabled, fenced_clock, fenced = numbers(program)
        other_clock, other, *_ = numbers(program, **WITHOUT_RSEQ)
        early, late = numbers(program, FEW, MANY - FEW)
    print(f"Load average: {os.getloadavg()[0]:.1f}")
    print(f"Reading the clock: {clock:.1f} cycles")
    print(f"An event: {event:.1f}, or {event - clock:.1f} more (at most {MOST_OVER_CLOCK})")
    print(f"Between fences: {fenced:.1f}, or {fenced - fenced_clock:.1f} more (the same limit)")
    print(f"Without restartable sequences: {other:.1f}, or {other - other_clock:.1f} more")
    print(f"A disabled event, with its loop: {disabled:.1f} (at most {MOST_DISABLED})")
    print(f"Resident: {early:,.0f} KiB after {FEW:,} events, {late:,.0f} KiB after {MANY:,}")
    over = max(event - clock, fenced - fenced_clock)
    return int(over > MOST_OVER_CLOCK or disabled > MOST_DISABLED or late > early)


if __name__ == "__main__":
    sys.exit(main())
