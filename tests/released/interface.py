"""What a script can see of a checkout's kerndrift, and a shell in which to run such a script."""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter


class Shell:
    """Runs lines in `folder`, with the checkout's programs on PATH."""

    def __init__(self, checkout, folder, programs, env):
        self.checkout, self.folder = checkout, folder
        (programs / "kerndrift").write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m kerndrift "$@"\n'
        )
        (programs / "kerndrift").chmod(0o755)
        self.env = env | {
            "PATH": f"{programs}:{checkout}/build:{env['PATH']}",
            "PYTHONPATH": f"{checkout}/src:{checkout}/analysis",
        }

    def run(self, line):
        command = ["sh", "-ec", line]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=3000
        )

    def output(self, line):
        done = self.run(line)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def name_kernels(self):
        """Set $OLD and $NEW to the ends of Debian's lines, with $OLD_IMAGE and $NEW_IMAGE."""
        listed = json.loads(self.output("kerndrift list kernels --json"))["kernels"]
        names = [row["name"] for row in listed if row["name"].startswith("debian:")]
        for variable, name in (("OLD", names[0]), ("NEW", names[-1])):
            line = name.rpartition(".")[0]
            dry = self.output(f"kerndrift run --dry-run --json --target count --kernel {line}")
            kernel = json.loads(dry)["variants"][0]["kernel"]
            image = f"{self.env['XDG_CACHE_HOME']}/kerndrift/kernels/{kernel['sha256']}/image"
            self.env |= {variable: line, f"{variable}_IMAGE": image}


def _usage(shell, command):
    """Yield the command's flags with whether each takes a value, and the words that it offers."""
    text = shell.output(f"COLUMNS=10000 {command} --help")
    yield command
    for row in re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE):
        value = "" if " " not in row.rpartition(", ")[2] else " [V]" if "[" in row else " V"
        yield from (f"{command} {flag}{value}" for flag in re.findall(r"(?:^|, )(-[\w-]+)", row))
    for flag, words in re.findall(r"(?:(--[\w-]+) )?\{([\w,-]+)\}", text.partition("\n")[0]):
        yield from (" ".join(filter(None, [command, flag, word])) for word in words.split(","))
    for inner in re.findall(r"^    ([a-z][\w-]*)(?:  |$)", text, re.MULTILINE):
        yield from _usage(shell, f"{command} {inner}")


def names(shell):
    """Return every command, flag, benchmark, set, config and shipped file that can be named."""
    found = {*_usage(shell, "kerndrift"), *_usage(shell, "kerndrift-bench")}
    for row in json.loads(shell.output("kerndrift list benchmarks --json"))["benchmarks"]:
        found |= {f"benchmark {row['name']}", f"set {row['set']}"}
    for row in json.loads(shell.output("kerndrift list configs --json"))["configs"]:
        found.add(f"config {row['name']}")
    for pattern in ("configs/*/*", "kernels/*"):
        found |= {f"file {p.relative_to(shell.checkout)}" for p in shell.checkout.glob(pattern)}
    return found


def leaves(document, path=""):
    """Count the values in a JSON document by their path, in which all of an array is `[]`."""
    found = Counter()
    if isinstance(document, dict):
        for key, value in document.items():
            found.update(leaves(value, f"{path}.{key}"))
    elif isinstance(document, list):
        for value in document:
            found.update(leaves(value, f"{path}[]"))
    else:
        found[path, document] += 1
    return found


# Their keys are what a kernel or a machine said, and no fields.
_BY_NAME = r"\.(mitigations|events|counters|tallies|machine|units|revisions)\.[^.\[]+"
_KINDS = {bool: "boolean", int: "number", float: "number", str: "string"}


def fields(document):
    """Return the path and type of each value that is not null."""
    return {
        re.sub(_BY_NAME, r".\1.*", path) + f": {_KINDS[type(value)]}"
        for path, value in leaves(document)
        if value is not None
    }


def unfilled(document, path=""):
    """Yield the paths of what is null or empty, and so cannot show its fields."""
    if document is None or document in ([], {}):
        yield from (f"{path}{following}" for following in ".[:")
    elif isinstance(document, dict):
        for key, value in document.items():
            yield from unfilled(value, f"{path}.{key}")
    elif isinstance(document, list) and document:
        yield from set.intersection(*(set(unfilled(value, f"{path}[]")) for value in document))
