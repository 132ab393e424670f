"""A model as one SELECT, with every weight written into it."""

from __future__ import annotations

from sqlglot import exp

from sqlnb.engines import syntax_for
from sqlnb.engines.base import Name, Reading
from sqlnb.engines.syntax import Syntax
from sqlnb.errors import Error
from sqlnb.features import terms_of
from sqlnb.features.terms import Measure
from sqlnb.prediction import Request, Scorer, check_distinct
from sqlnb.queries.chain import Chain
from sqlnb.queries.predictions import predictions
from sqlnb.queries.scoring import Scoring
from sqlnb.sources.opening import table_source
from sqlnb.spec import Family
from sqlnb.trees import Query, col, one_of, select, values

_LONGEST_STATEMENT = 50_000_000  # bytes, where the dialect has no lower limit
_BYTES_PER_WEIGHT = 15  # at the least


def export(scorer: Scorer, table: str, dialect: str, request: Request) -> str:
    engine, spec, syntax = scorer.engine, scorer.spec, syntax_for(dialect)
    outputs = request.outputs(spec)
    name = engine.resolve(table)
    if syntax.dialect == engine.syntax.dialect and engine.kind_of(name):
        source = table_source(engine, name)
        chain = scorer.chain(source, request.keep, outputs.names(spec))
        readings = scorer.readings(source)
    else:
        check_distinct(request.keep or spec.families, outputs.names(spec))
        chain, readings = _sight_unseen(scorer, syntax, Name.parse(table), request)

    _, joined, pooled = Scoring(chain, scorer.card).routes(terms_of(syntax, spec, readings))
    looked_up = [term.feature for term in [*joined, *pooled] if not isinstance(term, Measure)]
    size = sum(scorer.card.sizes[id_] for id_ in looked_up) * len(scorer.card.channels)
    _check_length(syntax, size * _BYTES_PER_WEIGHT)
    weights = _written_out(scorer, looked_up) if looked_up else None
    query = predictions(chain, scorer.card, readings, outputs, weights=weights)
    text = syntax.render(query, pretty=size < 2_000)
    _check_length(syntax, len(text.encode()))
    return text


def _sight_unseen(
    scorer: Scorer, syntax: Syntax, name: Name, request: Request
) -> tuple[Chain, dict[str, Reading]]:
    """For a table in some other database, taken to have the columns that training had."""

    def column(name: str) -> exp.Column:
        return exp.Column(this=syntax.identifier(name))

    readings = {
        # Whole numbers may well be stored as decimals there, and this reading suits both.
        each: Reading(Family.FLOAT if family is Family.INTEGER else family, column(each))
        for each, family in scorer.spec.families.items()
    }
    parts = zip(("this", "db", "catalog"), reversed(name.parts), strict=False)
    rows = exp.Table(**{key: syntax.identifier(part) for key, part in parts})
    kept = None if request.keep is None else {each: column(each) for each in request.keep}
    return Chain(syntax, rows, kept), readings


def _written_out(scorer: Scorer, features: list[int]) -> Query:
    wide = scorer.card.wide(scorer.engine.syntax)
    rows = scorer.engine.fetch(select(["*"], from_=wide, where=one_of(col("feature"), features)))
    return values(["feature", "value", *scorer.card.channels], sorted(rows))


def _check_length(syntax: Syntax, length: int) -> None:
    if length > (most := syntax.longest_statement or _LONGEST_STATEMENT):
        raise Error(
            f"Written out, this model takes at least {length:,} bytes, and the limit on a "
            f"statement for {syntax.title} is {most:,}. Train on fewer features, leaving out text "
            "and columns with many values, or copy the model to that engine instead."
        )
