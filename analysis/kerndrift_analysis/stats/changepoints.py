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
NOISE_NIGHTS = 100
"""How far from a night its noise is learnt."""

# Figures that all land on one step of the clock have no variance, but are not exact.
_LEAST_NOISE = 0.002
_SPIKE = 3.0
# In variances. Low, as it only proposes: a cut must then pass a far stricter test.
_PENALTY = 12.0
# PELT takes quadratic time where nothing changes, so it gets overlapping blocks. They are counted
# from the first night, which keeps a new night from moving old cuts.
_BLOCK = 200
_OVERLAP = 40
_FIRST_NIGHTS = 20
# In variances: what a step gains over a line merely because its night was chosen to fit.
_CHOSEN_CUT = 5.0


def running_noise(values: Array) -> Array:
    """Return for each night the deviation of the nights up to it, so that later ones change little.

    It is taken from differences, which steps and drift hardly touch.
    """
    jumps = np.abs(values[1:] - values[:-1])
    usual = jumps <= 6 * max(np.sort(jumps)[len(jumps) // 2], _LEAST_NOISE)
    squares, counts = (np.concatenate(([0], np.cumsum(x))) for x in (jumps**2 * usual, usual))
    ends = np.maximum(np.arange(len(values)), min(_FIRST_NIGHTS, len(jumps)))
    starts = np.maximum(ends - NOISE_NIGHTS, 0)
    variances = (squares[ends] - squares[starts]) / np.maximum(counts[ends] - counts[starts], 1) / 2
    noise: Array = np.sqrt(np.maximum(variances, _LEAST_NOISE**2))
    return noise


def _without_spikes(values: Array, noise: Array) -> Array:
    """Replace excursions that are too short to be a level, the latest nights' too."""
    medians = np.sort(sliding_window_view(values, 2 * SHORTEST - 1))[:, SHORTEST - 1]
    around = medians.take(np.arange(len(values)) - (SHORTEST - 1), mode="clip")
    return np.where(np.abs(values - around) > _SPIKE * noise, around, values)


@dataclass(frozen=True)
class Noise:
    squares: float
    freedom: int

    def __add__(self, other: "Noise") -> "Noise":
        return Noise(self.squares + other.squares, self.freedom + other.freedom)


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
        self.deviations = running_noise(values)
        self.values = _without_spikes(values, self.deviations)
        centred = self.values - self.values[0]
        self._sums = np.concatenate(([0], np.cumsum(centred)))
        self._squares = np.concatenate(([0], np.cumsum(centred**2)))

    def proposals(self) -> list[int]:
        cuts: list[int] = []
        for start in range(0, len(self.values), _BLOCK):
            first = max(0, start - _OVERLAP)
            block = self.values[first : start + _BLOCK + _OVERLAP]
            search = ruptures.KernelCPD("linear", min_size=SHORTEST)
            noise = self.deviations[first : first + len(block)].mean()
            found = search.fit((block - block[0]) / noise).predict(pen=_PENALTY)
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

    def noise(self, night: int, cuts: Sequence[int]) -> Noise:
        """Return the scatter about their levels of the nights around one."""
        first, last = max(0, night - NOISE_NIGHTS), min(len(self.values), night + NOISE_NIGHTS)
        inner = cuts[bisect_right(cuts, first) : bisect_left(cuts, last)]
        levels = list(pairwise(sorted({first, night, last, *inner})))
        squares = sum(self.scatter(*level) for level in levels)
        return Noise(squares, max(1, last - first - len(levels)))

    def shift(self, start: int, cut: int, end: int, noise: Noise) -> Shift:
        pooled = max(noise.squares / noise.freedom, _LEAST_NOISE**2)
        # A noisy spell must not be judged by the calm before it.
        variance = sum(
            max(pooled, self.scatter(a, b) / (b - a)) / (b - a)
            for a, b in ((start, cut), (cut, end))
        )
        size = self.mean(cut, end) - self.mean(start, cut)
        return Shift(size, math.sqrt(variance), noise.freedom)

    def misfit(self, start: int, cut: int, end: int) -> float:
        return self.scatter(start, cut) + self.scatter(cut, end)

    def _trend(self, start: int, end: int) -> tuple[float, float]:
        """Return the numerator and denominator of a straight line's slope."""
        time = np.arange(end - start) - (end - start - 1) / 2
        return float(time @ self.values[start:end]), float(time @ time)

    def is_ramp(self, start: int, cut: int, end: int) -> bool:
        """Say whether a straight line fits about as well as a step, or better."""
        product, squares = self._trend(start, end)
        stepped = self.misfit(start, cut, end) * (1 + _CHOSEN_CUT / (end - start))
        return self.scatter(start, end) - product**2 / squares < stepped

    def jump(self, start: int, cut: int, end: int) -> float:
        """Return what is left of a shift without the slope that its two levels have."""
        old, new = self._trend(start, cut), self._trend(cut, end)
        slope = (old[0] + new[0]) / (old[1] + new[1])
        return self.mean(cut, end) - self.mean(start, cut) - slope * (end - start) / 2


def merged(cuts: Sequence[int], others: Sequence[int]) -> list[int]:
    """Return `cuts`, and those of `others` that leave every level long enough."""
    result = list(cuts)
    for cut in others:
        place = bisect_left(result, cut)
        if all(abs(cut - near) >= SHORTEST for near in result[max(0, place - 1) : place + 1]):
            result.insert(place, cut)
    return result
