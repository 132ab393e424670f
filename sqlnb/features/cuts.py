"""Cut points from a histogram, by the minimum description length rule of Fayyad and Irani."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MOST_BINS = 32
# Given millions of rows, MDL goes on cutting long after that stops changing any prediction.
# So a cut must also save some class this many bits a row, which small tables always do.
_LEAST_GAIN = 0.0005


@dataclass(frozen=True)
class Histogram:
    """Narrow ranges of one column, in order, and how much of each class lies in each."""

    lows: Floats  # the smallest number seen in each cell
    highs: Floats
    counts: Floats  # cells by classes

    def cut_before(self, cell: int) -> float:
        return _round_number_between(float(self.highs[cell - 1]), float(self.lows[cell]))


def mdl_cuts(histogram: Histogram) -> tuple[float, ...]:
    """Split, most informative cut first, while a cut saves more than it takes to describe."""
    if len(histogram.lows) == 2 and (histogram.lows == histogram.highs).all():
        return (histogram.cut_before(1),)  # A flag has no cut to choose, and so none to justify.
    running = np.vstack([np.zeros(histogram.counts.shape[1]), histogram.counts.cumsum(axis=0)])
    candidates: list[tuple[float, int, int, int]] = []

    def consider(start: int, stop: int) -> None:
        if best := _best_cut(running[start : stop + 1] - running[start], running[-1]):
            heapq.heappush(candidates, (-best[0], start, start + best[1], stop))

    consider(0, len(histogram.counts))
    chosen: list[int] = []
    while candidates and len(chosen) < MOST_BINS - 1:
        _, start, cell, stop = heapq.heappop(candidates)
        chosen.append(cell)
        consider(start, cell)
        consider(cell, stop)
    return tuple(histogram.cut_before(cell) for cell in sorted(chosen))


def _best_cut(running: Floats, class_sizes: Floats) -> tuple[float, int] | None:
    """The bits saved by the best cut, and the cells before it, from cumulative class counts."""
    whole, left = running[-1], running[1:-1]
    rows = whole.sum()
    if not len(left) or rows < 2:
        return None
    right = whole - left
    # Rounded, so that the order in which an engine added the weights cannot settle a tie.
    after = np.round((_bits(left) + _bits(right)) / rows, 10)
    best = int(after.argmin())
    saved = float(_bits(whole) - after[best] * rows)

    def spread(counts: Floats) -> float:
        """The number of classes present, times their entropy."""
        return float((counts > 1e-9).sum() * _bits(counts) / max(counts.sum(), 1e-9))

    classes = int((whole > 1e-9).sum())
    if classes < 2:
        return None
    cost = math.log2(rows - 1) + math.log2(3**classes - 2)
    cost -= spread(whole) - spread(left[best]) - spread(right[best])
    if saved <= cost:
        return None
    by_class = _class_bits(whole) - _class_bits(left[best]) - _class_bits(right[best])
    return (saved, best + 1) if (by_class > _LEAST_GAIN * class_sizes).any() else None


def _class_bits(counts: Floats) -> Floats:
    """The bits needed to write down the class of each class's rows."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    bits: Floats = -counts * np.log2(np.maximum(shares, 1e-300))
    return bits


def _bits(counts: Floats) -> Floats:
    """The number of rows times the entropy of their classes."""
    bits: Floats = _class_bits(counts).sum(axis=-1)
    return bits


def _round_number_between(low: float, high: float) -> float:
    """A short number near the middle, above `low` and at most `high`.

    >>> _round_number_between(29, 30), _round_number_between(0.1234, 0.3012)
    (30, 0.2)
    """
    if high - low == 1 and high % 1 == 0:
        return high
    middle, slack = low / 2 + high / 2, high / 4 - low / 4
    for digits in range(17):
        cut = float(f"{middle:.{digits}e}")
        if low < cut <= high and abs(cut - middle) <= slack:
            return cut
    return high
