"""The kinds of feature, one to a file."""

from collections.abc import Mapping

from sqlnb.engines.base import Reading
from sqlnb.engines.syntax import Syntax
from sqlnb.features.bernoulli import Bernoulli
from sqlnb.features.binned import Binned
from sqlnb.features.calendar import Calendar
from sqlnb.features.categorical import Categorical
from sqlnb.features.complement import Complement
from sqlnb.features.gaussian import Gaussian
from sqlnb.features.kind import Context, Kind
from sqlnb.features.multinomial import Multinomial
from sqlnb.features.pair import Paired
from sqlnb.features.terms import Term
from sqlnb.spec import Spec

KINDS: dict[str, Kind] = {
    kind.name: kind()
    for kind in (
        Categorical,
        Binned,
        Gaussian,
        Multinomial,
        Bernoulli,
        Complement,
        Calendar,
        Paired,
    )
}
COLUMN_KINDS = [name for name, kind in KINDS.items() if kind.accepts]


def terms_of(syntax: Syntax, spec: Spec, readings: Mapping[str, Reading]) -> list[Term]:
    """Each feature's term, by feature id."""
    terms: list[Term] = []
    context = Context(syntax, spec.case, readings, terms)
    for feature in spec.features:
        terms.append(KINDS[feature.kind].term(feature, context))
    return terms
