"""The commands. Each is a thin face on one verb of the library."""

from __future__ import annotations

from dataclasses import astuple
from pathlib import Path
from typing import Any

import click

import sqlnb
from sqlnb.cli import options
from sqlnb.cli.printing import Rows
from sqlnb.cli.session import Session, in_session
from sqlnb.progress import log

_model = click.argument("name", metavar="MODEL")
_source = options.together(click.argument("source"), options.source)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="sqlnb")
def cli() -> None:
    """Naive Bayes that runs inside DuckDB, PostgreSQL and Spark.

    A SOURCE is a table, a view or a SELECT statement. On DuckDB it may also be a file, a glob,
    or - for standard input.
    """


def command(name: str, *decorators: options.Decorator) -> options.Decorator:
    return options.together(cli.command(name), *decorators, in_session)


@command(
    "classify",
    options.training,
    options.predictions,
    options.destination,
    _source,
    options.show_sql,
)
def classify(session: Session, source: str, **given: Any) -> None:
    """Learn from the labelled rows, and predict the others. No model is stored."""
    con = session.connect_for(source, creates=bool(given["into"]))
    session.rows(sqlnb.classify, con, session.source(source), **given)


@command(
    "train", _model, options.training, options.replace, options.shape, _source, options.show_sql
)
def train(session: Session, name: str, source: str, **given: Any) -> None:
    """Learn from the labelled rows, and store the model."""
    con = session.connect(creates=True)
    session.show(session.run(sqlnb.train, con, name, session.source(source), **given).summary())


@command(
    "predict",
    _model,
    options.predictions,
    options.destination,
    click.option("--view", metavar="VIEW", help="Save a view, which scores new rows too."),
    _source,
    options.show_sql,
)
def predict(session: Session, name: str, source: str, **given: Any) -> None:
    """Predict a class for every row."""
    model = session.model(name, writes=bool(given["into"] or given["view"]))
    session.rows(model.predict, session.source(source), check_values=True, **given)


@command(
    "fill",
    _model,
    click.argument("table"),
    click.option("--min-probability", default=0.0, help="Leave less certain rows unfilled."),
    click.option("--dry-run", is_flag=True, help="Count the rows, and change nothing."),
    options.decision,
    options.shape,
    options.show_sql,
)
def fill(session: Session, name: str, table: str, **given: Any) -> None:
    """Write predictions into a table's missing labels."""
    model = session.model(name, writes=not given["dry_run"])
    count = session.run(model.fill, table, **given)
    session.show(Rows(["would_fill" if given["dry_run"] else "filled"], [[count]]))
    if count and not given["dry_run"]:
        guess = model.spec.target.guess_column
        log.info(f"Each guess is recorded in {guess!r}. To confirm one, set that to NULL.")


@command("evaluate", _model, options.decision, options.shape, _source, options.show_sql)
def evaluate(session: Session, name: str, source: str, **given: Any) -> None:
    """Compare a model's predictions with known labels."""
    session.show(session.run(session.model(name).evaluate, session.source(source), **given))


@command(
    "cross-validate",
    options.training,
    click.option("--folds", default=5, show_default=True, help="How many parts to hold out."),
    options.decision,
    options.shape,
    _source,
    options.show_sql,
)
def cross_validate(session: Session, source: str, **given: Any) -> None:
    """Estimate how well a model would do on new rows. No model is stored."""
    con = session.connect_for(source, creates=False)
    session.show(session.run(sqlnb.cross_validate, con, session.source(source), **given))


@command(
    "explain",
    _model,
    click.option("--top", default=3, show_default=True, help="Evidence per row; 0 for all."),
    options.columns,
    options.destination,
    _source,
    options.show_sql,
)
def explain(session: Session, name: str, source: str, top: int, **given: Any) -> None:
    """Show the evidence for each row's prediction."""
    model = session.model(name, writes=bool(given["into"]))
    session.rows(model.explain, session.source(source), top=top or None, check_values=True, **given)


@command("importance", _model, options.shape, options.show_sql)
def importance(session: Session, name: str) -> None:
    """Rank features by how much they tell about the class."""
    session.show(session.run(session.model(name).importance))


@command("update", _model, options.shape, _source, options.show_sql)
def update(session: Session, name: str, source: str) -> None:
    """Add rows to a model."""
    change = session.run(session.model(name, writes=True).update, session.source(source))
    session.show(Rows(["rows_before", "rows_after"], [astuple(change)]))
    log.info("Rows have no identity, so a batch added twice counts twice.")


@command("forget", _model, options.shape, _source, options.show_sql)
def forget(session: Session, name: str, source: str) -> None:
    """Take rows out of a model."""
    change = session.run(session.model(name, writes=True).forget, session.source(source))
    session.show(Rows(["rows_before", "rows_after"], [astuple(change)]))


@command(
    "export",
    _model,
    click.argument("table"),
    click.option(
        "--dialect", required=True, help="duckdb, postgres, spark, snowflake or bigquery."
    ),
    options.predictions,
    options.show_sql,  # which is all that it ever does
)
def export(session: Session, name: str, table: str, **given: Any) -> None:
    """Print one SELECT that scores TABLE without the model's tables."""
    click.echo(session.model(name).export(table, **given))


@command(
    "report",
    _model,
    click.argument("source", required=False),
    click.option("--output", required=True, type=click.Path(path_type=Path), help="The HTML file."),
    options.replace,
    options.source,
)
def report(session: Session, name: str, source: str | None, output: Path, replace: bool) -> None:
    """Write one HTML file about a model, and how it does on a labelled SOURCE."""
    session.model(name).report(output, source and session.source(source), replace=replace)
    log.info(f"Wrote {output}.")


@cli.command("macros")
def macros() -> None:
    """Print nb_train, nb_predict and nb_evaluate, for DuckDB with no Python."""
    from sqlnb.macros.standalone import script  # No other command needs it.

    click.echo(script(), nl=False)


@command("list", options.shape)
def list_(session: Session) -> None:
    """List the stored models."""
    session.show(Rows(["name"], [[name] for name in sqlnb.list_models(session.connect())]))


@command("show", _model, options.shape)
def show(session: Session, name: str) -> None:
    """Show a model's classes and features, and what was chosen and why."""
    session.show(session.model(name).summary())


@command("drop", _model, options.show_sql)
def drop(session: Session, name: str) -> None:
    """Remove a model."""
    session.run(sqlnb.drop_model, session.connect(writes=True), name)
    log.info(f"Dropped model {name!r}.")
