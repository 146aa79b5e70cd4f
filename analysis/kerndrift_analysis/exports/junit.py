"""JUnit XML: a suite for each variant."""

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ..base.text import printable
from . import Document, Source
from ._outcomes import Case, suites

_TAGS = {"slower": "failure", "error": "error", "skipped": "skipped", "undecided": "skipped"}


def _text(text: str) -> str:
    """Spell out the characters that XML cannot hold even as references."""
    return re.sub(r"[\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], printable(text))


def _totals(cases: Iterable[Case]) -> dict[str, str]:
    tags = Counter(_TAGS.get(case.outcome) for case in cases)
    return {
        "tests": str(tags.total()),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
    }


def write(source: Source) -> Document:
    found = suites(source)
    root = Element("testsuites", _totals(c for s in found for c in s.cases), name="kerndrift")
    for suite in found:
        name = _text(suite.side.name)
        parent = SubElement(root, "testsuite", _totals(suite.cases), name=name)
        # No `time`: that is how long a test ran, and a count must never be read as one.
        for case in suite.cases:
            element = SubElement(
                parent, "testcase", classname=name, name=_text(case.entry.benchmark)
            )
            if tag := _TAGS.get(case.outcome):
                SubElement(element, tag, message=_text(case.message))
            SubElement(element, "system-out").text = _text(case.message)
        parent.set("skipped", str(len(parent.findall("testcase/skipped"))))
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return Document(f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n')
