"""Score a source with a model, stored or not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from sqlnb import store
from sqlnb.engines.base import Engine, Reading
from sqlnb.errors import Error
from sqlnb.features import terms_of
from sqlnb.features.terms import Category, Words
from sqlnb.labels import place_of
from sqlnb.learning import Learnt
from sqlnb.options import column_names, mapping, number
from sqlnb.progress import log
from sqlnb.queries.answers import Decision
from sqlnb.queries.chain import Chain
from sqlnb.queries.predictions import Outputs, predictions
from sqlnb.queries.scorecard import Scorecard
from sqlnb.queries.unknown import unknown_values
from sqlnb.rehearsal import is_rehearsal
from sqlnb.sources.conforming import conformed
from sqlnb.sources.opening import open_source
from sqlnb.sources.source import Source
from sqlnb.spec import Spec
from sqlnb.trees import Expr, Query, Stages, relation, select, user_col, verbatim

_ROWS_TO_CHECK = 1_000
_MOST_CARRIED_BY_NAME = 300  # columns; more could take a stage past the engine's limit


@dataclass(frozen=True)
class Request:
    """The options of a prediction. It names classes by spelling, so that it can be stored."""

    keep: Sequence[str] | None = None
    probabilities: bool = False
    prefix: str = ""
    threshold: Sequence[tuple[str, float]] = ()
    costs: Sequence[tuple[str, str, float]] = ()

    @classmethod
    def parse(
        cls,
        keep: Iterable[str] | None = None,
        probabilities: bool = False,
        prefix: str = "",
        threshold: Mapping[Any, float] | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
    ) -> Request:
        if threshold is not None and costs is not None:
            raise Error("threshold and costs each settle the decision. Give only one of them.")
        if not isinstance(prefix, str):
            raise Error(f"prefix must be text, not {prefix!r}.")
        least = mapping("threshold", {} if threshold is None else threshold, "class to probability")
        prices = mapping("costs", {} if costs is None else costs, "(actual, predicted) to cost")
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in prices):
            raise Error("Each key of costs must be a pair of classes: (actual, predicted).")
        return cls(
            None if keep is None else column_names("keep", keep),
            bool(probabilities),
            prefix,
            [(str(label), number("A threshold", p, 0, 1)) for label, p in least.items()],
            [(str(a), str(p), number("A cost", cost, -1e100)) for (a, p), cost in prices.items()],
        )

    def decision(self, spec: Spec) -> Decision:
        return Decision(
            {place_of(spec, label, "threshold"): p for label, p in self.threshold},
            {
                (place_of(spec, actual, "costs"), place_of(spec, predicted, "costs")): cost
                for actual, predicted, cost in self.costs
            },
        )

    def outputs(self, spec: Spec) -> Outputs:
        return Outputs(self.probabilities, self.prefix, self.decision(spec))


@dataclass(frozen=True)
class Scorer:
    engine: Engine
    card: Scorecard
    _written: dict[object, Expr] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def of(cls, engine: Engine, learnt: Learnt) -> Iterator[Scorer]:
        """For a model that is not stored."""
        with engine.scratch(store.weights_of(engine, learnt)) as weights:
            yield cls(engine, store.scorecard(engine, learnt.spec, weights))

    @property
    def spec(self) -> Spec:
        return self.card.spec

    def open(self, source: object) -> AbstractContextManager[Source]:
        return open_source(self.engine, source, self.spec)

    def readings(self, source: Source, *, report: bool = False) -> dict[str, Reading]:
        """With `report`, say so if most of a feature's values are new to the model."""
        readings = conformed(self.engine, source, self.spec.features)
        if report:
            self._report_unknown(source, readings)
        return readings

    def predictions(
        self, source: Source, request: Request, *, report: bool = False, where: Expr | None = None
    ) -> Query:
        return self._predictions(source, request, self.readings(source, report=report), where)

    def quick_predictions(self, source: Source, request: Request) -> Query:
        """As `predictions`, but kept as text in case the next source has the same columns.

        For a few rows, writing the query takes as long as running it.
        """
        if source.readings or is_rehearsal():
            return self.predictions(source, request)
        readings, stages = self.readings(source), Stages()
        rows = relation(stages.add("given", select(["*"], from_=source.rows)))
        key = source.columns, source.ordered, repr(request)
        if key not in self._written:
            query = self._predictions(replace(source, rows=rows), request, readings)
            self._written.clear()
            self._written[key] = exp.Subquery(this=verbatim(self.engine.syntax.render(query)))
        return stages.finish(select(["*"], from_=relation(self._written[key], "nb_scored")))

    def _predictions(
        self,
        source: Source,
        request: Request,
        readings: Mapping[str, Reading],
        where: Expr | None = None,
    ) -> Query:
        outputs = request.outputs(self.spec)
        chain = self.chain(source, request.keep, outputs.names(self.spec), where)
        return predictions(chain, self.card, readings, outputs, ordered=source.ordered)

    def chain(
        self,
        source: Source,
        keep: Sequence[str] | None,
        added: Sequence[str],
        where: Expr | None = None,
    ) -> Chain:
        """A chain that carries the kept columns, once it is sure that the `added` names fit."""
        syntax = self.engine.syntax
        columns = source.columns if keep is None else map(source.column, keep)
        kept = {column.name: user_col(column.name) for column in columns}
        check_distinct(kept, added)
        for name in added:
            self.engine.check_name(name, column=True)
        like_ours = any(name.lower().startswith("nb_") for name in kept)
        as_one = syntax.has_star_except or len(kept) > _MOST_CARRIED_BY_NAME
        as_star = keep is None and as_one and not like_ours
        return Chain(syntax, source.rows, None if as_star else kept, where)

    def _report_unknown(self, source: Source, readings: Mapping[str, Reading]) -> None:
        syntax = self.engine.syntax
        terms = [
            t for t in terms_of(syntax, self.spec, readings) if isinstance(t, Category | Words)
        ]
        if not terms:
            return
        query = unknown_values(syntax, source.rows, terms, self.card.stored, _ROWS_TO_CHECK)
        for id_, values, unknown, example in sorted(self.engine.fetch(query)):
            if unknown > values / 2:
                log.warning(
                    f"{unknown / values:.0%} of the values of {self.spec.features[id_].name!r} in "
                    f"the first rows, such as {example[:40]!r}, are unknown to the model and add "
                    "no evidence. Check that the column holds what it held in training."
                )


def check_distinct(kept: Iterable[str], added: Iterable[str]) -> None:
    taken = {name.lower(): name for name in kept}
    for name in added:
        if name.lower() in taken:
            raise Error(
                f"The output column {name!r} would have the same name as {taken[name.lower()]!r}. "
                "Rename the outputs with prefix (--prefix), or choose the columns to pass "
                "through with keep (--keep)."
            )
        taken[name.lower()] = name
