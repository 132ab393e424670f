"""The verbs that start from a connection: train, load, list, and classify in one go."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace as changed
from typing import Any

from sqlnb import store
from sqlnb.delivery import Destination, deliver
from sqlnb.engines import engine_for
from sqlnb.errors import listed
from sqlnb.labels import is_unlabelled
from sqlnb.learning import Learnt, Lesson, counted, prepare
from sqlnb.model import Model, replaceable
from sqlnb.options import Options
from sqlnb.prediction import Request, Scorer
from sqlnb.progress import log, working
from sqlnb.publishing import publish, remove
from sqlnb.sources.opening import open_stable
from sqlnb.summary import brief
from sqlnb.trees import select


def train(
    con: Any, name: str, source: Any, *, target: str, replace: bool = False, **options: Any
) -> Model:
    """Learn from the rows of `source` that have a label, and store the model as `name`."""
    engine, settings = engine_for(con), Options.parse(options)
    model_name, old = replaceable(engine, name, replace)
    with (
        working("Training"),
        open_stable(engine, source) as rows,
        learn(prepare(engine, rows, target, settings), settings) as learnt,
    ):
        return Model(engine, *publish(engine, model_name, learnt, old))


def load(con: Any, name: str) -> Model:
    """A model that was stored in this database."""
    engine = engine_for(con)
    record = store.require(engine, engine.resolve(name, store.RECORD))
    store.check_whole(engine, record)
    return Model(engine, record)


def list_models(con: Any) -> list[str]:
    """The names of the stored models, sorted."""
    return [str(name) for name in store.model_names(engine_for(con))]


def drop_model(con: Any, name: str) -> None:
    """Remove a model by name, even one too damaged to load."""
    engine = engine_for(con)
    remove(engine, engine.resolve(name, store.RECORD))


def classify(
    con: Any,
    source: Any,
    *,
    target: str,
    into: Destination = None,
    replace: bool = False,
    keep: Iterable[str] | None = None,
    probabilities: bool = False,
    prefix: str = "",
    threshold: Mapping[Any, float] | None = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    **options: Any,
) -> Any:
    """Learn from the rows that have a label, and predict the others. No model is stored."""
    engine, settings = engine_for(con), Options.parse(options)
    request = Request.parse(keep, probabilities, prefix, threshold, costs)
    with working("Training"), open_stable(engine, source) as rows:
        lesson = prepare(engine, rows, target, settings)
        with learn(lesson, settings) as learnt, Scorer.of(engine, learnt) as scorer:
            log.info(brief(learnt.spec, lesson.labelled.count))
            unlabelled = is_unlabelled(engine.syntax, rows, learnt.spec.target)
            query = scorer.predictions(rows, request, where=unlabelled)
            if lesson.labelled.complete:
                log.warning(
                    f"Every row has one of the labels {listed(learnt.spec.classes)}, so there is "
                    "nothing to predict. Leave a row's label empty to have it predicted."
                )
            else:
                others = changed(rows, rows=select(["*"], from_=rows.rows, where=unlabelled))
                scorer.readings(others, report=True)
            return deliver(engine, changed(rows, transient=True), query, into, replace)


def learn(lesson: Lesson, options: Options) -> AbstractContextManager[Learnt]:
    """A model in scratch tables that last as long as the block."""
    if not (options.tune or options.consensus):
        return counted(lesson)
    from sqlnb.tuning import tuned  # SciPy is slow to import.

    return tuned(lesson, options)
