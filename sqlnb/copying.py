"""Carry a model's counts from one database to another. They are aggregates, so may pass here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sqlnb.engines.base import Engine
from sqlnb.learning import Learnt
from sqlnb.queries.counting import COUNT_COLUMNS
from sqlnb.store import FITTED_COLUMNS
from sqlnb.trees import Expr, Relation, aliases, cast, col, select, sql

_TEXTS = {"value", "spelling", "class"}
_WHOLE = {"feature": "int", "row_count": "bigint"}


@contextmanager
def transferred(learnt: Learnt, origin: Engine, destination: Engine) -> Iterator[Learnt]:
    with ExitStack() as tables:

        def carried(table: Relation, names: Sequence[str]) -> Relation:
            rows = origin.fetch(select(names, from_=table))
            columns: dict[str, Any] = {}
            for index, name in enumerate(names):
                cells = [row[index] for row in rows]
                columns[name] = cells if name in _TEXTS else np.array(cells, dtype=float)
            uploaded = tables.enter_context(destination.uploaded(columns))
            return select(aliases({name: restored(name) for name in names}), from_=uploaded)

        def restored(name: str) -> Expr:
            if name in _TEXTS or name in _WHOLE:
                return cast(col(name), _WHOLE.get(name, "text"))
            is_null = destination.syntax.is_nan(col(name))
            return sql("CASE WHEN NOT :is_null THEN :x END", is_null=is_null, x=col(name))

        fitted = None if learnt.fitted is None else carried(learnt.fitted, FITTED_COLUMNS)
        yield replace(learnt, counts=carried(learnt.counts, COUNT_COLUMNS), fitted=fitted)
