"""Judge a way of training by predicting each fold from the counts of the others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

from sqlnb import progress
from sqlnb.engines import engine_for
from sqlnb.engines.base import Reading
from sqlnb.errors import Error
from sqlnb.evaluation import judged
from sqlnb.learning import Learnt, Lesson, check_size, prepare
from sqlnb.metrics import Evaluation
from sqlnb.options import Options
from sqlnb.prediction import Request, Scorer
from sqlnb.queries.counting import COUNT_COLUMNS, SMALL_TABLE
from sqlnb.queries.folds import fold_of, with_folds
from sqlnb.queries.histogram import bin_counts
from sqlnb.queries.judging import outcomes
from sqlnb.queries.merging import merged, remaining
from sqlnb.sources.opening import open_stable
from sqlnb.sources.source import Source
from sqlnb.training import learn
from sqlnb.trees import Query, Relation, col, select, sql, union_all

_MOST_FOLDS = 100


def cross_validate(
    con: Any,
    source: Any,
    *,
    target: str,
    folds: int = 5,
    threshold: Mapping[Any, float] | None = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    **options: Any,
) -> Evaluation:
    """An evaluation of out-of-fold predictions. Nothing is stored."""
    if not isinstance(folds, Integral) or not 2 <= folds <= _MOST_FOLDS:
        raise Error(f"folds must be a whole number from 2 to {_MOST_FOLDS}, not {folds!r}.")
    folds = int(folds)
    engine, settings = engine_for(con), Options.parse(options)
    request = Request.parse(threshold=threshold, costs=costs)
    with progress.working("Cross-validating"), ExitStack() as tables:
        rows = tables.enter_context(open_stable(engine, source))
        lesson = prepare(engine, rows, target, settings)
        if lesson.labelled.count < folds:
            raise Error(
                f"{lesson.labelled.count} labelled rows cannot make {folds} folds. Use fewer."
            )
        decision = request.decision(lesson.spec)
        lesson = tables.enter_context(_folded(lesson, rows, folds))
        fitted = settings.tune or settings.consensus
        models = (
            _trained(lesson, settings, folds, tables) if fitted else _summed(lesson, folds, tables)
        )
        parts = []
        for fold, learnt in enumerate(models):
            progress.step("Cross-validating", fold, folds)
            card = tables.enter_context(Scorer.of(engine, learnt)).card
            held_out = lesson.labelled.where(sql(":of = :fold", of=lesson.labelled.fold, fold=fold))
            scored = outcomes(
                engine.syntax, card, held_out, lesson.readings, lesson.spec.classes, decision
            )
            parts.append(select(["*"], from_=scored))
        return judged(engine, lesson.spec, union_all(parts))


@contextmanager
def _folded(lesson: Lesson, source: Source, folds: int) -> Iterator[Lesson]:
    engine, labelled = lesson.engine, lesson.labelled
    is_table = source.name and engine.kind_of(source.name) == "TABLE"
    if is_table and labelled.count > SMALL_TABLE and (row_id := engine.row_id(source.columns)):
        fold = fold_of(engine.syntax.row_hash(row_id), folds)  # which spares a copy of the rows
        yield replace(lesson, labelled=replace(labelled, fold=fold))
        return
    names = {column: f"nb_column_{number}" for number, column in enumerate(lesson.readings)}
    columns = {names[column]: reading.value for column, reading in lesson.readings.items()}
    dealt = with_folds(engine.syntax, labelled, columns, lesson.class_rows, folds)
    with engine.scratch(dealt) as rows:
        weight = None if labelled.weight is None else col("weight")
        yield replace(
            lesson,
            labelled=replace(
                labelled,
                rows=rows,
                label=col("label"),
                complete=True,
                weight=weight,
                fold=col("fold"),
                condition=None,
            ),
            readings={c: Reading(r.family, col(names[c])) for c, r in lesson.readings.items()},
        )


def _summed(lesson: Lesson, folds: int, tables: ExitStack) -> Iterator[Learnt]:
    """Count once, by fold. A fold's model is then all the counts but its own, bins and all."""
    engine, unfolded = lesson.engine, replace(lesson.labelled, fold=None)
    found = tables.enter_context(lesson.histograms(folds))
    by_fold = tables.enter_context(engine.scratch(lesson.counts(lesson.ready)))
    check_size(engine, Learnt(lesson.spec, by_fold))

    def without(table: Relation, fold: int) -> Query:
        return select(["*"], from_=table, where=sql("fold <> :fold", fold=fold))

    for fold in range(folds):
        spec = lesson.cut(found, fold)
        parts: list[Query] = [
            select(COUNT_COLUMNS, from_=remaining(merged(without(by_fold, fold))))
        ]
        if found:
            binned = [spec.features[id_] for id_ in lesson.uncut]
            parts.append(bin_counts(unfolded, without(found.cells, fold), binned))
        yield Learnt(spec, tables.enter_context(engine.scratch(union_all(parts))))


def _trained(lesson: Lesson, options: Options, folds: int, tables: ExitStack) -> Iterator[Learnt]:
    """Fitted weights cannot be subtracted, so each fold's model is trained on the other folds."""
    labelled = lesson.labelled
    for fold in range(folds):
        others = labelled.where(sql(":of <> :fold", of=labelled.fold, fold=fold))
        others = replace(others, fold=None, count=labelled.count * (folds - 1) // folds)
        yield tables.enter_context(learn(replace(lesson, labelled=others), options))
