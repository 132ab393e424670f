"""Counts to the public tables, and to the weights that scoring looks up.

The weights have a row per feature and value, with a list of one number per class. Some rows
hold other lists of that shape: the priors, and each Gaussian feature's means and variances.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from sqlnb.engines.syntax import Syntax
from sqlnb.features import KINDS
from sqlnb.features.bernoulli import ANY_TEXT
from sqlnb.features.gaussian import smoothed_variance
from sqlnb.features.kind import Estimator
from sqlnb.features.multinomial import WORDY
from sqlnb.queries.counting import CLASS_TOTAL
from sqlnb.spec import Feature, Spec
from sqlnb.trees import (
    Expr,
    Query,
    Relation,
    Stages,
    aliases,
    case,
    cast,
    col,
    join,
    one_of,
    relation,
    select,
    sql,
    union_all,
    values,
)

PRIOR, MEAN, VARIANCE = "prior", "mean", "variance"

# What an estimator may use. Each is over all the values that share a distribution: the first two
# for all classes, and the others for one.
_TOTALS = ("all_n", "value_count", "class_n", "text_n", "text_rows")


def class_counts(syntax: Syntax, spec: Spec, counts: Relation) -> Query:
    stages = Stages()
    priors = _priors(stages, spec, _classes(stages, spec), counts)
    label = aliases({"class": syntax.as_label(spec.target, col("class"))})
    return stages.finish(select([*label, "n", "prior"], from_=priors, order=["place"]))


def joint_counts(syntax: Syntax, spec: Spec, counts: Relation) -> Query:
    stages = Stages()
    estimators = _Estimators(spec)
    wordy = [f.id for f in spec.features if f.family in WORDY and KINDS[f.kind].repeats(f)]
    estimates = _estimates(stages, spec, estimators, _classes(stages, spec), counts, sparse=wordy)
    columns = {
        "feature": col("name"),
        "value": col("value"),
        "class": syntax.as_label(spec.target, col("class")),
        "n": col("n"),
        "smoothed_n": col("smoothed_n"),
        "log_likelihood": sql("CASE WHEN p > 0 THEN ln(p) ELSE :never END", never=-math.inf),
    }
    shown = sql(
        "NOT :is_word OR value <> :any",
        is_word=one_of(col("feature", estimates), wordy),
        any=ANY_TEXT,
    )
    return stages.finish(select(aliases(columns), from_=estimates, where=shown))


def weights(syntax: Syntax, spec: Spec, counts: Relation, fitted: Relation | None = None) -> Query:
    """`fitted` holds any (feature, value, class, weight) to add to what the counts give."""
    stages = Stages()
    classes = _classes(stages, spec)
    estimators = _Estimators(spec)

    def rows(from_: Relation, feature: Expr, value: Expr, weight: Expr, **more: Expr) -> Query:
        columns = {"feature": feature, "value": value, "spelling": value, "weight": weight}
        return select(["place", *aliases(columns | {"veto": sql("0e0")} | more)], from_=from_)

    priors = _priors(stages, spec, classes, counts)
    parts = [rows(priors, sql(str(CLASS_TOTAL)), cast(PRIOR, "text"), col("prior"))]
    if estimators.features:
        evidence = rows(
            _estimates(stages, spec, estimators, classes, counts),
            col("feature"),
            col("value"),
            sql("strength * :weight", weight=estimators.pick(lambda each: each.weight)),
            spelling=col("spelling"),
            **({"veto": estimators.pick(lambda each: each.veto)} if spec.has_vetoes else {}),
        )
        parts.append(evidence if fitted is None else _plus(evidence, classes, fitted))
    if gaussians := [f for f in spec.features if f.id not in estimators.features]:
        moments = class_moments(stages, syntax, _epsilon(spec, gaussians), classes, counts)
        parts += [
            rows(moments, col("feature"), cast(of, "text"), col(of)) for of in (MEAN, VARIANCE)
        ]

    lists = {"weights": syntax.ordered_list(col("weight"), col("place"))}
    if spec.has_vetoes:
        lists["vetoes"] = syntax.ordered_list(col("veto"), col("place"))
    keys = ["feature", "value", "spelling"]
    long = stages.add("evidence", union_all(parts))
    return stages.finish(select([*keys, *aliases(lists)], from_=long, group=keys))


class _Estimators:
    """The distinct formulas among a model's counted features."""

    def __init__(self, spec: Spec) -> None:
        self._users: dict[Estimator, list[int]] = {}
        self.features: dict[int, Feature] = {}
        known: dict[object, Estimator | None] = {}
        for feature in spec.features:
            alike = feature.kind, feature.family
            if alike not in known:
                known[alike] = KINDS[feature.kind].estimator(feature, spec)
            if estimator := known[alike]:
                self._users.setdefault(estimator, []).append(feature.id)
                self.features[feature.id] = feature

    def pick(self, formula: Callable[[Estimator], Expr]) -> Expr:
        """Each row's own feature's formula."""
        branches = [(one_of(col("feature"), ids), formula(e)) for e, ids in self._users.items()]
        return case(branches[:-1], branches[-1][1]) if branches else cast(None, "double")


def _classes(stages: Stages, spec: Spec) -> str:
    places = [(spelling, place) for place, spelling in enumerate(spec.classes, 1)]
    return stages.add("classes", values(["class", "place"], places))


def _priors(stages: Stages, spec: Spec, classes: str, counts: Relation) -> str:
    on = sql("c.class = k.class AND c.feature = :total", total=CLASS_TOTAL)
    if spec.priors is None:
        share = col("n", "c")
    elif isinstance(spec.priors, str):
        share = sql("1e0")
    else:
        share = case(spec.priors.items(), 0.0, of=col("class", "k"))
    sizes = select(
        ["k.class", "k.place", "coalesce(c.n, 0e0) AS n"],
        share=sql("CASE WHEN c.n > 0 THEN :share ELSE 0e0 END", share=share),
        from_=relation(classes, "k"),
        joins=[join(counts, "c", on, "LEFT")],
    )
    shares = stages.add("class_sizes", sizes)
    # A window over everything would do as well, but makes Spark warn about it.
    overall = join(select(total=sql("nullif(sum(share), 0)"), from_=shares), "overall")
    prior = sql("coalesce(share / total, 0e0)")
    return stages.add(
        "priors", select(["class", "place", "n"], prior=prior, from_=shares, joins=[overall])
    )


def _estimates(
    stages: Stages,
    spec: Spec,
    estimators: _Estimators,
    classes: str,
    counts: Relation,
    sparse: Sequence[int] = (),
) -> str:
    """Every value by every class, with its count and its smoothed probability.

    The `sparse` features have only the cells that occur.
    """
    settings = values(
        ["feature", "name", "distribution", "alpha", "strength"],
        [
            (f.id, f.name, KINDS[f.kind].distribution(f, spec), spec.alpha_of(f), f.strength)
            for f in spec.features
        ],
    )
    seen: Query = select(
        ["feature", "value", "spelling", "n", "1 AS classes"],
        from_=counts,
        where=sql("feature <> :total AND mean IS NULL", total=CLASS_TOTAL),
    )
    declared = [
        (feature.id, value, value, 0.0, 0)
        for feature in spec.features
        for value in KINDS[feature.kind].declared_values(feature)
    ]
    if declared:
        seen = union_all([seen, values(["feature", "value", "spelling", "n", "classes"], declared)])
    vocabulary = select(
        ["feature", "value", "max(spelling) AS spelling"],
        value_n=sql("sum(n)"),
        value_classes=sql("sum(classes)"),
        from_=seen,
        group=["feature", "value"],
    )
    features = stages.add("features", settings)
    named_values = select(
        ["v.*", "f.name", "f.distribution", "f.alpha", "f.strength"],
        from_=relation(vocabulary, "v"),
        joins=[join(features, "f", sql("f.feature = v.feature"))],
    )
    known = stages.add("values", named_values)
    totals = _totals(stages, features, known, classes, counts)
    columns = ["v.*", "t.class", "t.place", *(f"t.{name}" for name in _TOTALS)]
    same_distribution = sql("t.distribution = v.distribution")
    cell = sql("c.feature = v.feature AND c.value = v.value AND c.class = t.class")
    is_sparse = one_of(col("feature", "v"), sparse)
    grid: Query = select(
        [*columns, "coalesce(c.n, 0e0) AS n", "coalesce(c.row_count, 0) AS row_count"],
        from_=relation(known, "v"),
        joins=[join(totals, "t", same_distribution), join(counts, "c", cell, "LEFT")],
        where=sql("NOT :is_sparse", is_sparse=is_sparse) if sparse else None,
    )
    if sparse:
        occurring = select(
            [*columns, "c.n", "c.row_count"],
            from_=relation(counts, "c"),
            joins=[
                join(known, "v", sql("c.feature = v.feature AND c.value = v.value")),
                join(totals, "t", sql("t.distribution = v.distribution AND t.class = c.class")),
            ],
            where=is_sparse,
        )
        grid = union_all([grid, occurring])
    estimates = select(
        ["*"],
        smoothed_n=estimators.pick(lambda each: each.smoothed_n),
        p=estimators.pick(lambda each: each.p),
        from_=stages.add("grid", grid),
    )
    return stages.add("estimates", estimates)


def _totals(stages: Stages, features: str, known: str, classes: str, counts: Relation) -> str:
    """The `_TOTALS` of every distribution and class."""
    overall = select(
        ["distribution", "sum(value_n) AS all_n", "count(*) AS value_count"],
        from_=known,
        group=["distribution"],
    )
    by_class = select(
        ["distribution", "class", "sum(n) AS class_n"],
        text_n=sql("sum(CASE WHEN value = :any THEN n END)", any=ANY_TEXT),
        text_rows=sql("max(CASE WHEN value = :any THEN row_count END)", any=ANY_TEXT),
        from_=relation(counts, "c"),
        joins=[join(features, "f", sql("f.feature = c.feature"))],
        group=["distribution", "class"],
    )
    totals = select(
        ["d.*", "k.class", "k.place", *(f"coalesce({name}, 0) AS {name}" for name in _TOTALS[2:])],
        from_=relation(overall, "d"),
        joins=[
            join(classes, "k"),
            join(
                by_class, "c", sql("c.distribution = d.distribution AND c.class = k.class"), "LEFT"
            ),
        ],
    )
    return stages.add("totals", totals)


def _plus(evidence: Query, classes: str, fitted: Relation) -> Query:
    """A pair can have a fitted weight for a combination that no row had, and so has no count."""
    placed = select(
        ["k.place", "x.feature", "x.value"],
        spelling=cast(None, "text"),
        weight=col("weight", "x"),
        veto=0.0,
        from_=relation(fitted, "x"),
        joins=[join(classes, "k", sql("k.class = x.class"))],
    )
    keys = ["place", "feature", "value"]
    return select(
        keys,
        spelling=sql("coalesce(max(spelling), value)"),
        weight=sql("sum(weight)"),
        veto=sql("sum(veto)"),
        from_=union_all([evidence, placed]),
        group=keys,
    )


def _epsilon(spec: Spec, gaussians: list[Feature]) -> Expr:
    """In the unit of each row's feature."""
    if spec.epsilon is None:
        return cast(None, "double")
    scaled = [(f.id, spec.epsilon / f.unit / f.unit) for f in gaussians if f.unit != 1]
    capped = [(id_, min(amount, 1e200)) for id_, amount in scaled]
    return case(capped, spec.epsilon, of=col("feature", "o"))


def class_moments(
    stages: Stages, syntax: Syntax, epsilon: Expr, classes: str, counts: Relation
) -> str:
    """Each class's mean and variance. A class with no values takes those of all the rows."""
    centred = select(
        ["feature", "n", "mean", "m2"],
        centre=sql(
            "sum(n * mean) OVER (PARTITION BY feature) / sum(n) OVER (PARTITION BY feature)"
        ),
        from_=counts,
        where=sql("mean IS NOT NULL AND n > 0"),
    )
    between = syntax.square(sql("mean - centre"))
    overall = select(
        ["feature", "max(centre) AS mean"],
        variance=sql("sum(m2 + n * :apart) / sum(n)", apart=between),
        from_=centred,
        group=["feature"],
    )
    own = sql("coalesce(c.m2 / c.n, o.variance)")
    cell = sql("c.feature = o.feature AND c.class = k.class AND c.n > 0")
    moments = select(
        ["o.feature", "k.place", "coalesce(c.mean, o.mean) AS mean"],
        variance=smoothed_variance(own, col("variance", "o"), epsilon),
        from_=relation(stages.add("overall", overall), "o"),
        joins=[join(classes, "k"), join(counts, "c", cell, "LEFT")],
    )
    return stages.add("moments", moments)
