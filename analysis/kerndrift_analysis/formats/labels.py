"""Labels: a benchmark's name with its parameters, which tells it from the others of a run."""

import re
from typing import NamedTuple


class Label(NamedTuple):
    """NAME[=SIZE][@WORKERS]. Zero is a parameter that it leaves out."""

    name: str
    workers: int = 0
    size: int = 0


def label_of(name: str, workers: int, size: int = 0) -> str:
    """Only a size that is swept belongs in a label."""
    return name + f"={size}" * bool(size) + f"@{workers}" * bool(workers)


def split(label: str) -> Label:
    found = re.fullmatch(r"(.+?)(?:=([1-9]\d{0,17}))?(?:@([1-9]\d{0,8}))?", label, re.ASCII)
    return Label(found[1], int(found[3] or 0), int(found[2] or 0)) if found else Label(label)
