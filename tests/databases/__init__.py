"""Real databases for the tests, behind one small interface."""

import pyarrow as pa
import sqlglot

from sqlnb.engines import engine_for


class Database:
    """An empty schema of one engine. Each engine's module supplies these, and two functions:

    `missing()` says why the machine cannot run the engine, or returns None.
    `server(directory)` is a context manager that yields a context manager for a new `Database`.
    """

    dialect: str
    address: str  # for `--db`

    def __init__(self, con):
        self.con = con
        self.engine = engine_for(con)

    def load(self, name, arrow):
        """Create a table, with exactly that name, from an Arrow table."""
        raise NotImplementedError

    def run(self, text):
        """Run SQL in the engine's own dialect, and return the engine's own result."""
        raise NotImplementedError

    def names(self):
        """The set of all tables and views, temporary ones included."""
        raise NotImplementedError

    def table(self, name, data=None, /, **columns):
        self.load(name, pa.table(columns if data is None else data))
        return name

    def sql(self, text):
        """Run SQL that is written for DuckDB."""
        return self.run(sqlglot.transpile(text, read="duckdb", write=self.dialect)[0])

    def rows(self, result, by=None):
        """A result, or a query's result, as a list of dicts."""
        names, rows = self.engine.preview(self.sql(result) if isinstance(result, str) else result)
        rows = [dict(zip(names, row, strict=True)) for row in rows]
        return sorted(rows, key=lambda row: row[by]) if by else rows
