"""Naive Bayes that runs inside DuckDB, PostgreSQL and Spark."""

from sqlnb.cross_validation import cross_validate
from sqlnb.errors import Error
from sqlnb.metrics import Evaluation
from sqlnb.model import Model
from sqlnb.rehearsal import sql_of
from sqlnb.sources.files import File
from sqlnb.training import classify, drop_model, list_models, load, train

__all__ = [
    "Error",
    "Evaluation",
    "File",
    "Model",
    "classify",
    "cross_validate",
    "drop_model",
    "list_models",
    "load",
    "sql_of",
    "train",
]
