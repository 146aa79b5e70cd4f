"""Building and running the example of docs/trace/trace-library.md, with its own commands."""

import os
import re
import subprocess

from support.tool import ROOT

MANUAL = ROOT / "docs/trace/trace-library.md"


def build_example(folder, **variables):
    """Return what it prints. `kerndrift` must be on PATH."""
    definitions, source, commands = re.findall(r"```\w*\n(.*?)```", MANUAL.read_text(), re.S)[:3]
    (folder / "app.events").write_text(definitions)
    (folder / "app.c").write_text(source)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(
        ["sh", "-ec", commands], cwd=folder, env=environment | variables, text=True, timeout=120
    )
