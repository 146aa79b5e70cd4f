"""Sorting values into lists by a key."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


def grouped(pairs: Iterable[tuple[_K, _V]]) -> defaultdict[_K, list[_V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def apportion(total: int, parts: Sequence[float]) -> list[int]:
    """Round each part down, and those with the largest remainders up."""
    whole = list(map(int, parts))
    for place in sorted(range(len(parts)), key=lambda n: whole[n] - parts[n])[: total - sum(whole)]:
        whole[place] += 1
    return whole
