"""Read a source's columns as the types that a model's features have.

A column that cannot be read so is an error. Left alone, it would match nothing and so add no
evidence, and the predictions would look as good as any others.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlnb.engines.base import Engine, Reading
from sqlnb.engines.syntax import Syntax
from sqlnb.errors import Error, listed
from sqlnb.features import KINDS
from sqlnb.queries.counting import chunks
from sqlnb.queries.profile import NO_NUMBER, NUMBER, TIME
from sqlnb.sources.source import Source
from sqlnb.spec import FALSE, NUMBERS, TIMES, TRUE, Family, Feature
from sqlnb.trees import Expr, case, cast, one_of, select, sql, user_col

TYPES = {
    **dict.fromkeys(NUMBERS, "double"),
    **dict.fromkeys(TIMES, "timestampntz"),
    Family.DATE: "date",
    Family.BOOLEAN: "boolean",
    Family.LIST: "array<text>",
}
NOUNS = {
    **dict.fromkeys(NUMBERS, "numbers"),
    **dict.fromkeys(TIMES, "dates or times (as 2024-01-31)"),
    Family.TEXT: "text",
    Family.BOOLEAN: "true or false",
    Family.LIST: "lists",
    Family.OTHER: "the type that it had in training",
}


@dataclass(frozen=True)
class _Check:
    column: str
    misfit: Expr  # true in a row that is wrong
    problem: str


def conformed(engine: Engine, source: Source, features: Iterable[Feature]) -> dict[str, Reading]:
    """Each feature's column, by the name that it had in training."""
    by_column = {feature.column: feature for feature in features if not feature.parents}
    if lacking := [name for name in by_column if not source.find(name)]:
        raise Error(
            f"The model needs {listed(lacking)}, which {source.description} lacks. "
            "Add or rename the column; one that is all NULL adds no evidence."
        )
    readings, checks = {}, []
    for name, feature in by_column.items():
        column = source.column(name)
        as_text = feature.family is column.family is Family.TEXT
        reading = Reading(Family.TEXT, user_col(column.name)) if as_text else source.read(name)
        # A date has no hour, where a timestamp made of it would have midnight.
        is_day = feature.kind == "calendar" and reading.family is Family.DATE
        family = Family.DATE if is_day else feature.family
        readings[name], misfit = converted(engine.syntax, reading, family, feature.truths)
        if misfit is not None:
            needs = f"as a {feature.kind} feature it needs {NOUNS[feature.family]}"
            checks.append(_Check(column.name, misfit, f"{needs}. Cast or correct it"))
        if KINDS[feature.kind].counts_things and feature.family in NUMBERS:
            negative = sql(":x < 0", x=readings[name].value)
            problem = f"a {feature.kind} count cannot be negative. Correct it, or use 'binned'"
            checks.append(_Check(column.name, negative, problem))
    _run(engine, source, checks)
    return readings


def converted(
    syntax: Syntax, reading: Reading, family: Family, truths: Sequence[str] = ()
) -> tuple[Reading, Expr | None]:
    """The reading in that family, and a test for the rows where that loses a value."""
    x, found = reading.value, reading.family
    if found is family or {found, family} <= NUMBERS or {found, family} <= TIMES - {Family.DATE}:
        return reading, None
    if family in NUMBERS:
        family = Family.FLOAT
    elif family is Family.INSTANT:
        family = Family.TIMESTAMP
    to = TYPES.get(family, "text")
    text = syntax.lower_ascii(syntax.trim(cast(x, "text")))
    if {found, family} <= TIMES:
        return Reading(family, cast(syntax.in_utc(x) if found is Family.INSTANT else x, to)), None
    if found is Family.BOOLEAN and truths:  # as when some reader has taken yes and no for booleans
        return Reading(
            family, case(zip(("false", "true"), truths, strict=True), of=cast(x, "text"))
        ), None
    if found is Family.BOOLEAN and family in NUMBERS:
        return Reading(Family.INTEGER, cast(x, "int")), None
    if found in NUMBERS and family is Family.BOOLEAN:
        value = sql("CASE WHEN :x = 1 THEN TRUE WHEN :x = 0 THEN FALSE END", x=x)
    elif found is Family.TEXT and family is Family.BOOLEAN:
        value = case([(one_of(text, TRUE), True), (one_of(text, FALSE), False)])
    elif found is Family.TEXT and family in NUMBERS | TIMES:
        trimmed = syntax.trim(cast(x, "text"))
        fits = syntax.matches(trimmed, NUMBER if family in NUMBERS else TIME)
        value = case([(fits, cast(trimmed, to))])
    else:  # Only a column of NULLs fits, and those come in any type.
        return Reading(family, cast(None, to)), sql(":x IS NOT NULL", x=x)
    lost = sql(":value IS NULL AND NOT :blank", value=value, blank=one_of(text, NO_NUMBER))
    return Reading(family, value), lost


def _run(engine: Engine, source: Source, checks: list[_Check]) -> None:
    for some in chunks(checks):
        examples = [
            sql("min(CASE WHEN :bad THEN CAST(:x AS TEXT) END)", bad=c.misfit, x=user_col(c.column))
            for c in some
        ]
        (found,) = engine.fetch(select(examples, from_=source.rows))
        for check, example in zip(some, found, strict=True):
            if example is not None:
                type_ = source.column(check.column).type
                raise Error(
                    f"Column {check.column!r} ({type_}) of {source.description} holds "
                    f"{example[:60]!r}, but {check.problem}."
                )
