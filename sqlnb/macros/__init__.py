"""What analysts call from plain SQL, on engines that have macros."""

from sqlnb.engines.base import Engine, Name
from sqlnb.queries.scorecard import Scorecard
from sqlnb.trees import Expr


def define(engine: Engine, name: Name, card: Scorecard) -> None:
    """Create or replace a stored model's macros, inside the transaction that stores it."""


def drops(engine: Engine, name: Name) -> list[Expr]:
    """The statements that remove a model's macros."""
    return []
