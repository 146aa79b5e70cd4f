"""Measure the figures in docs/bpf/probes.md. Run it on an idle machine.

    .venv/bin/python scripts/probe_figures.py [KERNEL]...

Each kernel line boots once with the whole set, reusing no earlier counts.
"""

import sys
import tempfile

from measuring import kerndrift

TARGET_SECONDS = 30


def main() -> int:
    flags = ("run", "--bench=probes", "--target=count", "--boots=1", "--fresh", "--json")
    named = [f"--kernel={name}" for name in sys.argv[1:] or ["debian:all"]]
    missed = False
    # The dry run also fetches the kernels, so that no download is timed.
    for variant in kerndrift(*flags, *named, "--dry-run").json["variants"]:
        with tempfile.TemporaryDirectory() as folder:
            done = kerndrift(*flags, f"--kernel={variant['name']}", f"--out={folder}/run")
        proven = [one["status"] == "ok" for one in done.json["overheads"]]
        missed |= done.seconds > TARGET_SECONDS or not all(proven)
        what = f"{variant['name']}: {sum(proven)} of {len(proven)} probes"
        print(f"{what} in {done.cost}, target {TARGET_SECONDS} s", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
