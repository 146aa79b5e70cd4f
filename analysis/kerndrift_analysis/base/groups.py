"""Sorting values into lists by a key."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


def grouped(pairs: Iterable[tuple[_K, _V]]) -> defaultdict[_K, list[_V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
