"""Send a query's rows where the user asked: back to the caller, to a table or to a file."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlglot import exp

from sqlnb import progress, store
from sqlnb.engines.base import Engine, Kind, Name
from sqlnb.engines.duckdb import DuckDB
from sqlnb.errors import Error
from sqlnb.rehearsal import stop_here
from sqlnb.sources.files import looks_like_file, write_file
from sqlnb.sources.source import Source
from sqlnb.spec import Family
from sqlnb.trees import Query, call, cast, literal, named, quoted, relation, select, sql

Destination = str | os.PathLike[str] | None

_LOCAL_TYPES = {
    Family.BOOLEAN: "boolean",
    Family.INTEGER: "bigint",
    Family.FLOAT: "double",
    Family.DECIMAL: "double",
    Family.DATE: "date",
    Family.TIMESTAMP: "timestampntz",
}


def deliver(engine: Engine, source: Source, query: Query, into: Destination, replace: bool) -> Any:
    """The engine's own result if there is no destination, and otherwise nothing."""
    progress.step("Scoring")
    if into is None:
        stop_here(engine, lambda: [query])
        return engine.result(query, detached=source.transient)
    if isinstance(into, os.PathLike) or (isinstance(into, str) and looks_like_file(into)):
        stop_here(engine, lambda: [query])
        with _local(engine, query) as (local, rows):
            write_file(local, rows, into, replace=replace)
        return None
    name = engine.resolve(into)
    taken = check_destination(engine, name, "TABLE", replace)
    drop = exp.Drop(tables=[name.table], kind="TABLE")
    stop_here(engine, lambda: [drop] * taken + [engine.creation(name, query)])
    with engine.transaction():
        if replace:
            engine.replace(name, query)
        else:
            engine.run(engine.creation(name, query))
    return None


def check_destination(engine: Engine, name: Name, kind: Kind, replace: bool) -> bool:
    """Refuse a name that may not be written. Returns whether something has it already."""
    engine.check_name(name.parts[-1])
    if model := store.owner_of(engine, name):
        raise Error(f"{str(name)!r} is part of model {str(model)!r}. Choose another name.")
    existing = engine.kind_of(name)
    if existing and existing != kind:
        raise Error(f"{str(name)!r} is a {existing.lower()}. Drop it, or choose another name.")
    if existing and not replace:
        raise Error(
            f"{str(name)!r} already exists. Choose another name, or replace it (--replace)."
        )
    return bool(existing)


@contextmanager
def _local(engine: Engine, query: Query) -> Iterator[tuple[Engine, Query]]:
    """The rows on an engine that can write files. From a server, they are spooled to disk."""
    if engine.reads_files:
        yield engine, query
        return
    columns = engine.columns(relation(query))
    with (
        TemporaryDirectory() as folder,
        closing(DuckDB(DuckDB.connect(":memory:", read_only=False))) as local,
    ):
        spool = Path(folder, "rows.jsonl")
        with spool.open("w") as lines:
            for row in engine.preview(engine.result(query))[1]:
                lines.write(json.dumps({"cells": row}, default=str) + "\n")
        shape = sql("columns = {'cells': 'VARCHAR[]'}")
        cells = [
            named(
                cast(local.syntax.element(sql("cells"), literal(place)), to),
                quoted(column.name),
            )
            for place, column in enumerate(columns, 1)
            for to in [_LOCAL_TYPES.get(column.family, "text")]
        ]
        yield local, select(cells, from_=exp.Table(this=call("read_ndjson", str(spool), shape)))
