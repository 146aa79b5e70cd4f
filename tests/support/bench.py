"""Running kerndrift-bench by itself."""

import json
import subprocess

from support.tool import ROOT

BENCH = ROOT / "build/kerndrift-bench"


def run(*arguments, program=BENCH, status=0, prefix=(), **options):
    command = [*prefix, program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def document(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def results(*arguments, **options):
    return {row["name"]: row for row in document(*arguments, **options)["benchmarks"]}
