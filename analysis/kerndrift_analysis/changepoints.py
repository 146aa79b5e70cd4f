"""Levels in one noisy signal: where they may change, and how well two of them differ."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import ruptures
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[np.float64]

SHORTEST = 3
"""The fewest nights that make a level."""

# Figures that all land on one step of the clock have no variance, but are not exact.
_LEAST_NOISE = 0.002
_SPIKE = 3.0
# In variances. Low, as it only proposes: a cut must then pass a far stricter test.
_PENALTY = 12.0
# PELT takes quadratic time where nothing changes, so it gets overlapping blocks. They are counted
# from the first night, which keeps a new night from moving old cuts.
_BLOCK = 200
_OVERLAP = 40
_NOISE_NIGHTS = 100


def rough_noise(values: Array) -> float:
    """Return the deviation of one night, from differences, which steps and drift hardly touch."""
    jumps = np.abs(np.diff(values))
    usual = jumps[jumps <= 6 * max(float(np.median(jumps)), _LEAST_NOISE)]
    return max(math.sqrt(float(np.mean(usual**2)) / 2), _LEAST_NOISE)


def _without_spikes(values: Array) -> Array:
    """Replace excursions that are too short to be a level, the latest nights' too."""
    medians = np.median(sliding_window_view(values, 2 * SHORTEST - 1), axis=1)
    around = np.pad(medians, SHORTEST - 1, mode="edge")
    return np.where(np.abs(values - around) > _SPIKE * rough_noise(values), around, values)


@dataclass(frozen=True)
class Shift:
    size: float
    error: float
    freedom: int

    @property
    def t(self) -> float:
        return abs(self.size) / self.error


class Signal:
    """Logarithms, one a night. A cut is the index of the first night at a new level."""

    def __init__(self, values: Array) -> None:
        self.values = _without_spikes(values)
        centred = self.values - self.values[0]
        self._sums = np.concatenate(([0], np.cumsum(centred)))
        self._squares = np.concatenate(([0], np.cumsum(centred**2)))

    def proposals(self) -> list[int]:
        cuts: list[int] = []
        for start in range(0, len(self.values), _BLOCK):
            first = max(0, start - _OVERLAP)
            block = self.values[first : start + _BLOCK + _OVERLAP]
            search = ruptures.KernelCPD("linear", min_size=SHORTEST)
            found = search.fit((block - block[0]) / rough_noise(block)).predict(pen=_PENALTY)
            # Two blocks may each place a cut on the other's side of their border.
            near = range(start - _OVERLAP // 4, start + _BLOCK + _OVERLAP // 4)
            cuts = merged(cuts, [first + int(cut) for cut in found[:-1] if first + cut in near])
        return cuts

    def mean(self, start: int, end: int) -> float:
        return float(self.values[0] + (self._sums[end] - self._sums[start]) / (end - start))

    def scatter(self, start: int, end: int) -> float:
        """Return the sum of squares about the mean."""
        total = self._sums[end] - self._sums[start]
        return float(self._squares[end] - self._squares[start] - total**2 / (end - start))

    def shift(self, start: int, cut: int, end: int, cuts: Sequence[int]) -> Shift:
        """Compare the levels on two sides of a cut. The nights around tell the noise."""
        first, last = max(0, cut - _NOISE_NIGHTS), min(len(self.values), cut + _NOISE_NIGHTS)
        inner = cuts[bisect_right(cuts, first) : bisect_left(cuts, last)]
        levels = list(pairwise(sorted({first, cut, last, *inner})))
        freedom = max(1, last - first - len(levels))
        pooled = max(sum(self.scatter(*level) for level in levels) / freedom, _LEAST_NOISE**2)
        # A noisy spell must not be judged by the calm before it.
        variance = sum(
            max(pooled, self.scatter(a, b) / (b - a)) / (b - a)
            for a, b in ((start, cut), (cut, end))
        )
        return Shift(self.mean(cut, end) - self.mean(start, cut), math.sqrt(variance), freedom)

    def misfit(self, start: int, cut: int, end: int) -> float:
        return self.scatter(start, cut) + self.scatter(cut, end)

    def is_ramp(self, start: int, cut: int, end: int) -> bool:
        """Say whether a straight line fits better than a step."""
        time = np.arange(end - start) - (end - start - 1) / 2
        explained = float((time @ self.values[start:end]) ** 2 / (time @ time))
        return self.scatter(start, end) - explained < self.misfit(start, cut, end)


def merged(cuts: Sequence[int], others: Sequence[int]) -> list[int]:
    """Return `cuts`, and those of `others` that leave every level long enough."""
    result = list(cuts)
    for cut in others:
        place = bisect_left(result, cut)
        if all(abs(cut - near) >= SHORTEST for near in result[max(0, place - 1) : place + 1]):
            result.insert(place, cut)
    return result
