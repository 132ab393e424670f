"""Judge a model on rows whose labels are known."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlnb import progress
from sqlnb.engines.base import Engine
from sqlnb.errors import Error, listed
from sqlnb.labels import read_labels
from sqlnb.metrics import Evaluation, evaluation_of
from sqlnb.prediction import Scorer
from sqlnb.queries import judging
from sqlnb.queries.answers import Decision
from sqlnb.rehearsal import stop_here
from sqlnb.sources.opening import open_stable
from sqlnb.spec import Spec
from sqlnb.trees import Query


def evaluate(scorer: Scorer, given: object, decision: Decision) -> Evaluation:
    engine, spec = scorer.engine, scorer.spec
    with open_stable(engine, given, spec) as source:
        # The model has one class for each folded label, so folding here is never a guess.
        found = read_labels(
            engine, source, spec.target, case_option=spec.case or "fold", known=spec.classes
        )
        unknown = sorted(found.rows.keys() - spec.classes)
        if len(unknown) == len(found.rows):
            raise Error(
                f"None of the labels in {source.description} is a class of the model. It has "
                f"{listed(unknown)}, and the classes are {listed(spec.classes)}. Make them agree."
            )
        if unknown:
            rows = sum(found.rows[label] for label in unknown)
            progress.log.warning(
                f"{rows:,} rows have labels that the model has never seen ({listed(unknown)}). "
                "They count as wrong, and are left out of the log loss."
            )
        readings = scorer.readings(source, report=True)
        labels = [*spec.classes, *unknown]
        outcomes = judging.outcomes(
            engine.syntax, scorer.card, found.labelled, readings, labels, decision
        )
        return judged(engine, spec, outcomes, unknown)


def judged(engine: Engine, spec: Spec, outcomes: Query, unknown: Sequence[str] = ()) -> Evaluation:
    """The metrics of the rows of `judging.outcomes`."""
    progress.step("Scoring")
    classes = len(spec.classes)
    mirrored = classes == 2 and not unknown and not spec.has_vetoes
    with engine.scratch(outcomes) as rows:
        confusion = judging.confusion(engine.syntax, rows, classes)
        ranking = judging.rankings(engine.syntax, rows, range(1 + mirrored, classes + 1))
        stop_here(engine, lambda: [confusion, ranking])
        cells, rankings = engine.fetch(confusion), engine.fetch(ranking)
    if mirrored:  # The first of two classes ranks the same rows, the other way round.
        rankings += [
            (1, -stretch, n, n - hits, (n - hits) * (n + 1) - n * (n + 1) / 2 + rank_sum)
            for _, stretch, n, hits, rank_sum in rankings
        ]
    labels = [*spec.labels, *(_value(spec, spelling) for spelling in unknown)]
    return evaluation_of(labels, classes, cells, rankings)


def _value(spec: Spec, spelling: str) -> Any:
    with suppress(ValueError, ArithmeticError):
        return spec.target.parse(spelling)
    return spelling
