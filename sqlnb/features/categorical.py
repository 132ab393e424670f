"""Each distinct value is its own evidence."""

from sqlnb.features.kind import Context, Kind
from sqlnb.features.matching import Matching
from sqlnb.features.terms import Category, Term
from sqlnb.spec import NUMBERS, Family, Feature
from sqlnb.trees import cast


class Categorical(Kind):
    name = "categorical"
    accepts = frozenset(Family)

    def term(self, feature: Feature, context: Context) -> Term:
        reading = context.readings[feature.column]
        value = reading.value
        if reading.family is Family.INSTANT:
            value = context.syntax.in_utc(value)
        if reading.family in (Family.LIST, Family.OTHER):  # Some such types cannot be grouped.
            value = cast(value, "text")
        if reading.family is Family.INTEGER:  # Every engine spells these as their keys are spelt.
            return Category(feature.id, (value,), Matching.EXACT, is_integer=True)
        matching = Matching.NUMERIC if reading.family in NUMBERS else Matching.of_text(context.case)
        return Category(feature.id, (value,), matching, is_integer=False)
