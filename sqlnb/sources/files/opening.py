"""Open a file as a source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlglot import exp

from sqlnb.engines.base import Engine
from sqlnb.sources.files.file import File, extension
from sqlnb.sources.source import Source
from sqlnb.spec import Family
from sqlnb.trees import call, select, sql


@contextmanager
def open_file(engine: Engine, file: File, expected: Mapping[str, Family]) -> Iterator[Source]:
    reader = call("read_parquet", str(file.path))
    if extension(file.path) != ".parquet":
        types = sql("auto_type_candidates = ['BIGINT', 'DOUBLE', 'DATE']")
        reader = call("read_csv", str(file.path), sql("header = :h", h=file.header), types)
    with engine.scratch(select(["*"], from_=exp.Table(this=reader))) as rows:
        yield Source(str(file), rows, tuple(engine.columns(rows)), ordered=True, transient=True)
