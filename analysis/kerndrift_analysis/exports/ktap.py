"""KTAP version 1: a test for each variant, with a subtest for each benchmark."""

from ..base.text import printable
from . import Document, Source
from ._outcomes import suites

_FAILING = ("slower", "error")
_DIRECTIVES = {"skipped": "SKIP", "undecided": "SKIP", "error": "ERROR"}


def _text(text: str) -> str:
    """Spell out what would end a line or start a directive. KTAP has no escapes."""
    return printable(text).replace("#", r"\x23")


def write(source: Source) -> Document:
    found = suites(source)
    lines = ["KTAP version 1", f"1..{len(found)}"]
    for number, suite in enumerate(found, 1):
        variant = _text(suite.side.name)
        lines += ["  KTAP version 1", f"  # Subtest: {variant}", f"  1..{len(suite.cases)}"]
        for index, case in enumerate(suite.cases, 1):
            name, message = _text(case.entry.benchmark), _text(case.message)
            result = f"  {'not ' * (case.outcome in _FAILING)}ok {index} {name}"
            if directive := _DIRECTIVES.get(case.outcome):
                lines.append(f"{result} # {directive} {message}")
            else:
                lines += [f"  # {name}: {message}", result]
        failed = any(case.outcome in _FAILING for case in suite.cases)
        skipped = all(_DIRECTIVES.get(case.outcome) == "SKIP" for case in suite.cases)
        lines.append(f"{'not ' * failed}ok {number} {variant}{' # SKIP' * skipped}")
    return Document("\n".join(lines) + "\n")
