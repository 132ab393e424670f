"""Words, tokens or count columns, as draws from one distribution per class."""

from collections.abc import Sequence

from sqlnb.features.kind import Context, Estimator, Kind, frequency
from sqlnb.features.matching import Matching, spaced_words, with_word_pairs
from sqlnb.features.terms import Amount, Term, Words
from sqlnb.spec import NUMBERS, Family, Feature, Spec
from sqlnb.trees import Expr, cast, sql

WORDY = frozenset({Family.TEXT, Family.LIST})
QUOTES = '"', '"'


class Multinomial(Kind):
    name = "multinomial"
    accepts = WORDY | NUMBERS
    converts_to = Family.INTEGER
    counts_things = True

    def term(self, feature: Feature, context: Context) -> Term:
        if feature.family in WORDY:
            return words_of(feature, context, once=feature.presence)
        count = cast(context.readings[feature.column].value, "double")
        amount = sql("CASE WHEN :x > 0 AND :x < 1e100 THEN :x END", x=count)
        return Amount(feature.id, (amount,))

    def estimator(self, feature: Feature, spec: Spec) -> Estimator:
        return frequency()

    def distribution(self, feature: Feature, spec: Spec) -> int:
        if feature.family in WORDY:
            return feature.id
        return next(f.id for f in spec.features if f.kind == self.name and f.family not in WORDY)

    def declared_values(self, feature: Feature) -> Sequence[str]:
        return [] if feature.family in WORDY else [""]

    def repeats(self, feature: Feature) -> bool:
        return True

    def wording(self, feature: Feature) -> tuple[str, str]:
        return QUOTES if feature.family in WORDY else (feature.name, "")


def words_of(feature: Feature, context: Context, *, once: bool) -> Words:
    """The words of a text or the tokens of a list: all of them, or each `once`."""
    syntax = context.syntax

    def token(item: Expr) -> Expr:
        return Matching.of_text(context.case).key(syntax, cast(item, "text"))

    def items(value: Expr) -> Expr:
        if feature.family is Family.LIST:
            found = syntax.each(value, token)
        else:
            spaced = spaced_words(syntax, value)
            found = syntax.split(with_word_pairs(syntax, spaced) if feature.word_pairs else spaced)
        return syntax.distinct(found) if once else found

    value = context.readings[feature.column].value
    is_list = feature.family is Family.LIST
    piecewise = not (is_list or once or feature.word_pairs)
    return Words(feature.id, (value if is_list else cast(value, "text"),), items, piecewise)
