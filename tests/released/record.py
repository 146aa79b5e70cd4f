"""Add a release's folder: python tests/released/record.py CHECKOUT, in which make has run."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import interface

HERE = Path(__file__).resolve().parent
MULTIARCH = "/usr/include/$(cc -print-multiarch)"
COMPILE_BPF = f"clang -target bpf -O2 -idirafter {MULTIARCH} -c filter.bpf.c -o filter.o"

# These measure. A later release must print the same fields; its figures may differ.
MEASURING = (
    "kerndrift run plan.toml --kernel $OLD --out counted --json",
    "kerndrift run --target local --bench getpid --config seccomp --boots 3 --samples 50 "
    "--out timed --json",
    "kerndrift-bench --json --samples 50 getpid | tee bench.json",
    "cp $OLD_IMAGE tonight; kerndrift nightly nightly.toml --date 2026-01-01 --json",
    "cp $NEW_IMAGE tonight; kerndrift nightly nightly.toml --date 2026-01-02 --json",
    "kerndrift accept history 0123456789abcdef0123456789abcdef01234567 --note planned --json",
    "kerndrift trace getpid --kernel $OLD --target count --samples 8 --out trace --json",
    "kerndrift bisect getpid --good $OLD,no-kpti --bad $OLD --target count --out bisect --json",
    "kerndrift attribute getpid $OLD,no-kpti $OLD --target count --out unkept/a --json",
    "kerndrift bpf helpers --kernel $NEW --target count --boots 1 --out unkept/b --json "
    "| tee prices.json",
    "kerndrift import lebench.csv --out imported --json",
    "kerndrift run --kernel $OLD --target count --bench getpid --dry-run --json",
    "kerndrift audit $OLD $NEW --json",
    "kerndrift list benchmarks --json",
    "kerndrift list configs --json",
    "kerndrift list kernels --json",
    "kerndrift prune --older-than 900d --dry-run --json",
    "kerndrift doctor --json",
    "kerndrift trace-library flags --json",
    'eval "$(kerndrift trace-library compiler) app.events app.h"; '
    'eval "cc -o app app.c $(kerndrift trace-library flags)"; ./app app.kdt; '
    "kerndrift trace app.kdt --json",
)
# It takes minutes, so only what it stored is tested.
BUILDING = (
    "kerndrift run --kernel debian-source:6.1 --target count --bench getpid --boots 1 --out built"
)
# These read what was stored. A later release must print the same fields and figures.
READING = (
    "kerndrift compare counted --json",
    "kerndrift compare counted --model model.toml --modelled --fail-above 1 --json",
    "kerndrift compare timed --json",
    "kerndrift compare imported --json",
    "kerndrift compare built --json",
    "kerndrift compare bench.json bench.json --json",
    "kerndrift compare history/nights/2026-01-02 --json",
    "kerndrift compare absent --json",
    "kerndrift explain getpid built --json",
    "kerndrift explain getpid history/nights/2026-01-01 history/nights/2026-01-02 --tree --json",
    "kerndrift history history --json",
    "kerndrift accept history --json",
    "kerndrift trace trace --json",
    "kerndrift trace app.kdt --json",
    "kerndrift report counted timed built --out unkept/report.html --json",
    "kerndrift report history --out unkept/history.html --json",
    "kerndrift export counted --format csv --out unkept/counted.csv --json",
    "kerndrift export timed --format bencher",
    "kerndrift export timed --format github-action-benchmark",
    "kerndrift suggest strace.txt --json",
    f"{COMPILE_BPF}; kerndrift bpf estimate filter.o --prices prices.json --json",
    f"{COMPILE_BPF}; kerndrift bpf check filter.o --prices prices.json --policy policy.toml --json",
)
# What can be made again from the rest, and Debian's own files.
UNKEPT = ("unkept", "*.html", "*.config.gz", "tonight", "app", "app.h", "filter.o")


def called(shell, line):
    print(line, file=sys.stderr)
    done = shell.run(line)
    assert done.returncode < 3 and done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def write(path, document):
    path.write_text(json.dumps(document, indent=0, ensure_ascii=False) + "\n")


def main(checkout, work):
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], cwd=checkout)
    release = HERE / commit.decode().strip()
    folder = shutil.copytree(HERE / "inputs", work / "measuring")
    shell = interface.Shell(checkout, folder, work, dict(os.environ))
    shell.name_kernels()
    measuring = {line: sorted(interface.fields(called(shell, line)[1])) for line in MEASURING}
    shell.output(BUILDING)
    shutil.copytree(folder, release / "files", ignore=shutil.ignore_patterns(*UNKEPT))
    shell.folder = shutil.copytree(release / "files", work / "reading")
    answers = {
        line: dict(zip(("status", "json"), called(shell, line), strict=True)) for line in READING
    }
    write(release / "fields.json", measuring)
    (release / "answers.json").write_text(json.dumps(answers, separators=(",", ":")) + "\n")
    (release / "names.txt").write_text("\n".join(sorted(interface.names(shell))) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="release-") as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
