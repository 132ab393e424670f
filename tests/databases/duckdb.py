from contextlib import contextmanager

import duckdb

from tests.databases import Database


class DuckDB(Database):
    dialect = "duckdb"
    address = ":memory:"

    def load(self, name, arrow):
        spelt = name.replace('"', '""')
        self.con.execute(f'CREATE TABLE "{spelt}" AS FROM arrow')

    def run(self, text):
        return self.con.sql(text)

    def names(self):
        return {name for (name,) in self.con.sql("SELECT name FROM (SHOW ALL TABLES)").fetchall()}


def missing():
    return None


@contextmanager
def server(directory):
    @contextmanager
    def fresh():
        with duckdb.connect() as con:
            yield DuckDB(con)

    yield fresh
