"""How far to trust each of several sources of evidence."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

import numpy as np

from sqlnb import progress
from sqlnb.features.cuts import Floats
from sqlnb.trees import col, select, sql, total
from sqlnb.tuning.descent import descend
from sqlnb.tuning.design import Design, Weights, fine

_STEPS = 20
_TYPICAL_VARIANCE = 0.3  # of a row's residuals, summed over the classes


@dataclass(frozen=True)
class Mix:
    strengths: Floats  # by cell
    bias: Floats

    @property
    def weights(self) -> Weights:
        """The first class has no evidence to weigh, as that of the others is relative to it."""
        return Weights(np.outer(self.strengths, np.arange(len(self.bias)) > 0), self.bias)


def fit_strengths(
    design: Design, usual: Floats, pull: float, description: str, start: Floats | None = None
) -> Mix:
    """A non-negative strength per cell, and a bias per class, that minimise the log loss.

    Few rows cannot settle many strengths, so a ridge of size `pull` draws each to its `usual`.
    """
    sample, cells = design.sample, len(usual)
    classes = len(sample.shares)
    centre = np.concatenate([usual, np.zeros(classes)])
    evaluations = count()

    def objective(point: Floats) -> tuple[float, Floats]:
        progress.step(description, next(evaluations), _STEPS)
        slope = design.slope(Mix(point[:cells], point[cells:]).weights)
        by_strength = slope.gradient.cells[:, 1:].sum(axis=1)
        away = point - centre
        gradient = np.concatenate([by_strength, slope.gradient.bias]) + pull * away
        return slope.loss + pull * away @ away / 2, gradient

    sizes = np.concatenate([squared_evidence(design, cells), sample.size * sample.shares])
    least = np.concatenate([np.zeros(cells), np.full(classes, -np.inf)])
    first = centre if start is None else np.concatenate([start, np.zeros(classes)])
    best = descend(objective, first, _TYPICAL_VARIANCE * sizes + pull, _STEPS, least)
    return Mix(best[:cells], best[cells:])


def squared_evidence(design: Design, cells: int) -> Floats:
    """For each cell, the variance of its evidence among the classes, summed over the rows."""
    xs = [col(f"x_{k}") for k in design.sample.places]
    variance = sql(
        ":squares / :k - :sum * :sum / :k / :k",
        squares=total([sql(":x * :x", x=x) for x in xs]),
        sum=total(xs),
        k=float(len(xs) + 1),
    )
    sums = select(["cell", sql("sum(:x)", x=fine(variance))], from_=design.entries, group=["cell"])
    squares = np.zeros(cells)
    for cell, square in design.sample.engine.fetch(sums):
        squares[cell] = max(square, 0)
    return squares
