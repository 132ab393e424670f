"""What every kind of feature supplies: its term in a row, and its weights from the counts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sqlnb.engines.base import Reading
from sqlnb.engines.syntax import Syntax
from sqlnb.features.terms import Term
from sqlnb.spec import Family, Feature, Spec
from sqlnb.trees import Expr, Part, literal, sql


@dataclass(frozen=True)
class Context:
    """What a term is built from."""

    syntax: Syntax
    case: str | None
    readings: Mapping[str, Reading]
    earlier: Sequence[Term]  # by feature id


@dataclass(frozen=True)
class Estimator:
    """How the count `n` of a value in a class becomes evidence.

    The formulas may use `alpha`, `row_count` and the totals named in `queries.weights`.
    `weight` and `veto` may also use the probability `p`. A class with a positive sum of vetoes
    is impossible: that keeps the minus infinity of `alpha=0` out of the arithmetic.
    """

    smoothed_n: Expr
    p: Expr
    weight: Expr
    veto: Expr


def finite_log(p: Part) -> Expr:
    return sql("CASE WHEN :p > 0 THEN ln(:p) ELSE 0e0 END", p=p)


def is_zero(p: Part) -> Expr:
    return sql("CASE WHEN :p > 0 THEN 0e0 ELSE 1e0 END", p=p)


def smoothed_share(n: Expr, total: Expr, outcomes: Part) -> Expr:
    """(n + alpha) / (total + alpha * outcomes), and its limit where that is 0 / 0."""
    return sql(
        "CASE WHEN :total + alpha > 0 THEN (:n + alpha) / (:total + alpha * :outcomes) "
        "ELSE 1e0 / :outcomes END",
        n=n,
        total=total,
        outcomes=outcomes,
    )


def frequency(outcomes: Part = None) -> Estimator:
    """P(value | class), from how often the class had that value among all that it had."""
    outcomes = sql("value_count") if outcomes is None else literal(outcomes)
    p = smoothed_share(sql("n"), sql("class_n"), outcomes)
    return Estimator(sql("n + alpha"), p, finite_log(sql("p")), is_zero(sql("p")))


class Kind(ABC):
    name: ClassVar[str]
    accepts: ClassVar[frozenset[Family]]
    converts_to: ClassVar[Family | None] = None
    """What to read a column as when `accepts` lacks its own family."""
    counts_things: ClassVar[bool] = False
    """Whether a number is a count, and so may not be negative."""
    uses_prior: ClassVar[bool] = True

    def parts(self, family: Family) -> Sequence[str]:
        """The features that one column makes."""
        return [""]

    @abstractmethod
    def term(self, feature: Feature, context: Context) -> Term: ...

    def estimator(self, feature: Feature, spec: Spec) -> Estimator | None:
        """None for a kind that keeps moments instead of counts."""
        columns = len(spec.families)
        return frequency(columns if spec.smoothing == "features" else None)

    def distribution(self, feature: Feature, spec: Spec) -> int:
        """Features that give the same number here share one set of totals."""
        return feature.id

    def declared_values(self, feature: Feature) -> Sequence[str]:
        """Values that take a share of the smoothing even if no row has them."""
        return []

    def ordered_values(self, feature: Feature) -> Sequence[str]:
        """All the values, if they have an order of their own."""
        return []

    def repeats(self, feature: Feature) -> bool:
        """Whether a row can give more than one piece of evidence."""
        return False

    def wording(self, feature: Feature) -> tuple[str, str]:
        """What goes before and after a value, to make it readable."""
        return f"{feature.name} = ", ""
