"""Which spellings are the same value, and what a word is."""

from enum import Enum, auto

from sqlnb.engines.syntax import UNSPACED, Syntax
from sqlnb.trees import Expr, cast, sql

PAIR_OF_WORDS = "_"  # never part of a word


class Matching(Enum):
    EXACT = auto()
    FOLDED = auto()  # whatever the case, Unicode form and surrounding spaces
    NUMERIC = auto()  # 1, 1.0 and 1.00 alike

    @classmethod
    def of_text(cls, case: str | None) -> "Matching":
        return cls.EXACT if case == "exact" else cls.FOLDED

    def key(self, syntax: Syntax, spelling: Expr) -> Expr:
        """The text that stands for a spelling and all that match it."""
        if self is Matching.FOLDED:
            return syntax.folded(syntax.trim(spelling))
        if self is Matching.NUMERIC:
            return _plain_number(syntax, spelling)
        return spelling


def _plain_number(syntax: Syntax, spelling: Expr) -> Expr:
    # Engines print doubles differently, but decimals alike.
    return sql(
        """CASE WHEN lower(:spelling) LIKE '%nan' THEN NULL
                WHEN :number = 0 THEN '0'
                WHEN abs(:number) BETWEEN 1e-12 AND 1e22 THEN :digits
                ELSE :extreme END""",
        spelling=spelling,
        number=cast(spelling, "double"),
        digits=syntax.replace_all(syntax.fixed_point(spelling), "[.]?0*$", ""),
        extreme=syntax.replace_all(
            syntax.replace_all(sql("lower(:x)", x=spelling), "([.]0)?e[+]?", "e"), "inity", ""
        ),
    )


def spaced_words(syntax: Syntax, text: Expr) -> Expr:
    """A text in lower case, with nothing but spaces between its words."""
    letters = syntax.replace_all(syntax.folded(text), syntax.non_word, " ")
    return sql(
        "CASE WHEN :is_ascii THEN :quick ELSE :general END",
        is_ascii=syntax.is_ascii(text),
        quick=syntax.replace_all(syntax.lower_ascii(text), syntax.ascii_non_word, " "),
        general=syntax.replace_all(letters, f"([{UNSPACED}])", f" {syntax.first_group} "),
    )


def with_word_pairs(syntax: Syntax, spaced: Expr) -> Expr:
    """Turn `a b` into `_a a a_b b b_`: each word, and each pair of neighbours or with an end."""
    padded = sql("' ' || :spaced || ' '", spaced=spaced)
    chained = syntax.replace_all(padded, " +", PAIR_OF_WORDS)
    thrice = " ".join([syntax.first_group] * 3)
    paired = syntax.replace_all(chained, f"([^{PAIR_OF_WORDS}]+)", thrice)
    return syntax.replace_all(paired, f"^{PAIR_OF_WORDS}$", "")  # a text with no words
