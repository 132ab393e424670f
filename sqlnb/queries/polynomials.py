"""Many Gaussian features at once, as one dot product per class.

A log density is a quadratic, so its terms in z and z² can be summed over all features in one
call, where writing out each square takes seven operators per feature and class.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sqlnb.engines.syntax import Syntax
from sqlnb.features.cuts import Floats
from sqlnb.queries.scorecard import Bell
from sqlnb.trees import Expr, array, col, sql

_POWERS = "nb_vector"
_LARGEST_TERM = 1e3  # Terms that cancel then lose no more than 1e-13.


def can_expand(bell: Bell) -> bool:
    """Whether the means lie close enough together for the expanded square to keep its digits."""
    return bool((bell.curvature * (bell.mean - _centre(bell)) ** 2).max() < _LARGEST_TERM)


def centred(bell: Bell, x: Expr) -> Expr:
    return sql(":x - :centre", x=x, centre=_centre(bell))


def powers(numbers: Sequence[Expr]) -> dict[str, Expr]:
    """The column that `addends` needs: 1, z and z² of each `centred` number, or zeros for a gap."""
    templates = "CAST(:z IS NOT NULL AS DOUBLE)", "coalesce(:z, 0e0)", "coalesce(:z * :z, 0e0)"
    return {_POWERS: array(sql(each, z=z) for z in numbers for each in templates)}


def addends(syntax: Syntax, bells: Sequence[Bell]) -> list[Expr]:
    """For each class after the first, its log density less that of the first."""
    first, *others = np.vstack([_coefficients(bell) for bell in bells]).T
    return [syntax.dot_product(col(_POWERS), (own - first).tolist()) for own in others]


def _coefficients(bell: Bell) -> list[Floats]:
    offset = bell.mean - _centre(bell)
    return [bell.peak - bell.curvature * offset**2, 2 * bell.curvature * offset, -bell.curvature]


def _centre(bell: Bell) -> float:
    return float(np.average(bell.mean, weights=bell.curvature / bell.curvature.max()))
