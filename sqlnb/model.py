"""A stored model, and all that can be done with one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from sqlnb import store, views
from sqlnb.copying import transferred
from sqlnb.delivery import Destination, deliver
from sqlnb.display import Displayed, Table
from sqlnb.engines import engine_for
from sqlnb.engines.base import Engine, Name
from sqlnb.errors import Error
from sqlnb.evaluation import evaluate
from sqlnb.evidence import Evidence, evidence
from sqlnb.export import export
from sqlnb.filling import fill
from sqlnb.importance import Ranking, importance
from sqlnb.metrics import Evaluation
from sqlnb.options import number
from sqlnb.prediction import Request, Scorer
from sqlnb.progress import working
from sqlnb.publishing import guarded, publish, remove
from sqlnb.queries.explanations import EXPLANATION_COLUMNS, explanations
from sqlnb.queries.scorecard import Scorecard
from sqlnb.spec import Spec
from sqlnb.store import Record
from sqlnb.summary import Summary, summarise
from sqlnb.updating import Change, changed

Thresholds = Mapping[Any, float] | None
Costs = Mapping[tuple[Any, Any], float] | None


class Model(Displayed):
    """A handle on a model in the database. It follows changes made through any other."""

    def __init__(self, engine: Engine, record: Record, card: Scorecard | None = None) -> None:
        self._engine = engine
        self._adopt(record, card)

    @property
    def name(self) -> str:
        return str(self._known.name)

    @property
    def spec(self) -> Spec:
        """The model apart from its counts: features, bins and options."""
        return self._record().spec

    @property
    def target(self) -> str:
        return self.spec.target.column

    @property
    def classes(self) -> list[Any]:
        """In sorted order, as values of the target's type."""
        return list(self.spec.labels)

    @property
    def features(self) -> dict[str, str]:
        """The kind of each column that the model uses."""
        return {f.column: f.kind for f in self.spec.features if not f.parents}

    @property
    def bins(self) -> dict[str, list[float]]:
        """The cut points of each binned column, in the form that the `bins` option takes."""
        return {f.column: list(f.cuts) for f in self.spec.features if f.kind == "binned"}

    def summary(self) -> Summary:
        """The classes, the features, and what was chosen or left out and why."""
        return summarise(self._engine, self._record())

    def predict(
        self,
        source: Any,
        *,
        into: Destination = None,
        view: str | None = None,
        replace: bool = False,
        keep: Iterable[str] | None = None,
        probabilities: bool = False,
        prefix: str = "",
        threshold: Thresholds = None,
        costs: Costs = None,
        check_values: bool = False,
    ) -> Any:
        """A row per source row, as the engine's own result.

        With `into` (a table, or the path of a file) or `view`, the rows go there instead.
        With `into` or `check_values`, a warning is logged if a feature's values are mostly new.
        """
        request, scorer = (
            Request.parse(keep, probabilities, prefix, threshold, costs),
            self._scorer(),
        )
        if view is not None and into is not None:
            raise Error("Give into or view, not both.")
        if view is not None:
            return views.create(scorer, self._known, view, source, request, replace)
        with working("Reading"), scorer.open(source) as rows:
            if check_values or into is not None:
                query = scorer.predictions(rows, request, report=True)
            else:
                query = scorer.quick_predictions(rows, request)
            return deliver(self._engine, rows, query, into, replace)

    def fill(
        self,
        table: str,
        *,
        min_probability: float = 0,
        dry_run: bool = False,
        threshold: Thresholds = None,
        costs: Costs = None,
    ) -> int:
        """Write predictions into the table's missing labels. Returns how many."""
        least, scorer = number("min_probability", min_probability, 0, 1), self._scorer()
        decision = Request.parse(threshold=threshold, costs=costs).decision(scorer.spec)
        with working("Filling"):
            return fill(scorer, table, decision, least, dry_run)

    def evaluate(
        self, source: Any, *, threshold: Thresholds = None, costs: Costs = None
    ) -> Evaluation:
        """Compare predictions with the labels that the source has."""
        scorer = self._scorer()
        decision = Request.parse(threshold=threshold, costs=costs).decision(scorer.spec)
        with working("Evaluating"):
            return evaluate(scorer, source, decision)

    def explain(
        self,
        source: Any,
        *,
        top: int | None = 3,
        keep: Iterable[str] | None = None,
        prefix: str = "",
        into: Destination = None,
        replace: bool = False,
        check_values: bool = False,
    ) -> Any:
        """Per row, the `top` evidence (None for all) for the prediction over the runner-up."""
        if top is not None and (not isinstance(top, Integral) or top < 1):
            raise Error(f"top must be a whole number from 1, or None for all, not {top!r}.")
        request, scorer = Request.parse(keep, prefix=prefix), self._scorer()
        names = [prefix + name for name in EXPLANATION_COLUMNS]
        with working("Reading"), scorer.open(source) as rows:
            chain = scorer.chain(rows, request.keep, names)
            readings = scorer.readings(rows, report=check_values or into is not None)
            query = explanations(
                chain, scorer.card, readings, names, top and int(top), ordered=rows.ordered
            )
            return deliver(self._engine, rows, query, into, replace)

    def importance(self) -> Ranking:
        """The features, by how much each tells about the class."""
        return importance(self._engine, self._record().learnt)

    def evidence(self, features: Iterable[str]) -> list[Evidence]:
        """What each of these features, named as in `importance`, says for each class."""
        return evidence(self._scorer(), self._record().learnt.counts, features)

    def update(self, source: Any) -> Change:
        """Add rows to the model. Rows have no identity, so a batch added twice counts twice."""
        return self._change(source, forget=False)

    def forget(self, source: Any) -> Change:
        """Take rows out of the model, as if it had never learnt from them."""
        return self._change(source, forget=True)

    def export(
        self,
        table: str,
        *,
        dialect: str,
        keep: Iterable[str] | None = None,
        probabilities: bool = False,
        prefix: str = "",
        threshold: Thresholds = None,
        costs: Costs = None,
    ) -> str:
        """One SELECT that scores `table` with no need of the model's tables."""
        request = Request.parse(keep, probabilities, prefix, threshold, costs)
        return export(self._scorer(), table, dialect, request)

    def report(
        self, path: str | os.PathLike[str], source: Any = None, *, replace: bool = False
    ) -> None:
        """Write one HTML file about the model and, given a labelled source, how well it does."""
        if not isinstance(path, str | os.PathLike):
            raise Error(f"path must name the HTML file to write, not be {path!r}.")
        from sqlnb.report import write_report  # Its libraries are optional.

        write_report(self, path, source, replace=replace)

    def copy(self, other_con: Any, name: str | None = None, *, replace: bool = False) -> Model:
        """The same model in another database, of any engine, or under another name."""
        record, engine = self._record(), engine_for(other_con)
        name = name or str(Name(record.name.parts[-1:]))
        model_name, old = replaceable(engine, name, replace)
        with working("Copying"), transferred(record.learnt, self._engine, engine) as learnt:
            return Model(engine, *publish(engine, model_name, learnt, old))

    def drop(self) -> None:
        """Remove the model's tables, macros and views."""
        remove(self._engine, self._known.name)

    def tables(self) -> list[Table]:
        return self.summary().tables()

    def __repr__(self) -> str:
        spec = self._known.spec
        sizes = f"{len(spec.classes)} classes, {len(spec.families)} features"
        return f"<sqlnb.Model {self.name!r}: {spec.target.column!r}, {sizes}>"

    def _adopt(self, record: Record, card: Scorecard | None = None) -> None:
        self._known = record
        self._cached = Scorer(self._engine, card) if card else None

    def _record(self) -> Record:
        engine, name = self._engine, self._known.name
        if store.current_revision(engine, name) != self._known.revision:
            record = store.require(engine, name)
            store.check_whole(engine, record)
            self._adopt(record)
        return self._known

    def _scorer(self) -> Scorer:
        record = self._record()
        if self._cached is None:
            card = store.scorecard(self._engine, record.spec, record.private("weights").table)
            self._cached = Scorer(self._engine, card)
        return self._cached

    def _change(self, source: Any, *, forget: bool) -> Change:
        engine, old = self._engine, self._record()
        with (
            working("Counting"),
            guarded(engine, old.name, old),
            changed(engine, old.learnt, source, forget=forget) as (learnt, change),
        ):
            self._adopt(*publish(engine, old.name, learnt, old))
        return change


def replaceable(engine: Engine, text: str, replace: bool) -> tuple[Name, Record | None]:
    """The name for a new model, and the model that it will replace."""
    name = engine.resolve(text, store.RECORD)
    old = store.find(engine, name)
    if old and not replace:
        raise Error(
            f"Model {text!r} already exists. Choose another name, or replace it (--replace)."
        )
    store.check_free(engine, name, old)
    return name, old
