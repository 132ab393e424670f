"""Numbers, as the range that each falls in."""

import math
from collections.abc import Sequence
from itertools import pairwise

from sqlnb.features.kind import Context, Kind
from sqlnb.features.terms import Level, Term, level
from sqlnb.spec import NUMBERS, Family, Feature
from sqlnb.trees import Expr, case, cast, literal, sql

_LONGEST_CHAIN = 4


class Binned(Kind):
    name = "binned"
    accepts = NUMBERS
    converts_to = Family.FLOAT

    def term(self, feature: Feature, context: Context) -> Term:
        return bin_of(feature, cast(context.readings[feature.column].value, "double"))

    def wording(self, feature: Feature) -> tuple[str, str]:
        return f"{feature.name} ", ""


def bin_of(feature: Feature, number: Expr) -> Level:
    cuts = feature.cuts

    def search(first: int, last: int) -> Expr:
        """The position of the number's bin, given that it is among these."""
        if last - first >= _LONGEST_CHAIN:
            middle = (first + last) // 2
            return case([(below(middle), search(first, middle))], search(middle + 1, last))
        chain = [(below(position), literal(position)) for position in range(first, last)]
        if last <= len(cuts):
            return case(chain, last)
        # NULL and NaN fail every test, so they arrive here, and leave as NULL.
        return case([*chain, (sql(":x <= :most", x=number, most=math.inf), literal(last))])

    def below(position: int) -> Expr:
        return sql(":x < :cut", x=number, cut=cuts[position - 1])

    return level(feature.id, search(1, len(cuts) + 1), bin_labels(cuts))


def bin_labels(cuts: Sequence[float]) -> list[str]:
    """A bin holds its lower edge and not its upper one.

    >>> bin_labels([30.0, 45.5])
    ['below 30', '30 to 45.5', '45.5 and over']
    """
    edges = [repr(cut).removesuffix(".0") for cut in cuts]
    if not edges:
        return ["any"]
    between = [f"{low} to {high}" for low, high in pairwise(edges)]
    return [f"below {edges[0]}", *between, f"{edges[-1]} and over"]
