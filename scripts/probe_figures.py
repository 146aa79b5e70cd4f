"""Measure the figures in docs/bpf/probes.md. Run it on an idle machine.

    .venv/bin/python scripts/probe_figures.py [KERNEL]...

Each kernel line boots once with the whole set, reusing no earlier counts.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

TARGET_SECONDS = 30


def kerndrift(*arguments: str) -> Any:
    command = [sys.executable, "-m", "kerndrift", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    flags = ("run", "--bench=probes", "--target=count", "--boots=1", "--fresh")
    named = [f"--kernel={name}" for name in sys.argv[1:] or ["debian:all"]]
    missed = False
    # The dry run also fetches the kernels, so that no download is timed.
    for variant in kerndrift(*flags, *named, "--dry-run")["variants"]:
        with tempfile.TemporaryDirectory() as folder:
            started, used = time.monotonic(), cpu_seconds()
            found = kerndrift(*flags, f"--kernel={variant['name']}", f"--out={folder}/run")
            seconds, used = time.monotonic() - started, cpu_seconds() - used
        proven = sum(one["status"] == "ok" for one in found["overheads"])
        missed |= seconds > TARGET_SECONDS or proven < len(found["overheads"])
        print(
            f"{variant['name']}: {proven} of {len(found['overheads'])} probes in {seconds:.1f} s "
            f"({used:.1f} s of CPU), target {TARGET_SECONDS} s",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
