"""The SQL that a call would run, in place of running it.

Each verb calls `stop_here` just before its first lasting change or its final query. All that
comes earlier only reads, or fills scratch tables, whose statements then begin the script.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from sqlnb.engines.base import Engine
from sqlnb.errors import Error
from sqlnb.trees import Expr

_rehearsing = ContextVar("rehearsing", default=False)


class _Stopped(BaseException):
    """Carries the script out through every block that has something to clean up."""


def sql_of(verb: Callable[..., object], /, *arguments: Any, **options: Any) -> str:
    """The SQL that `verb(*arguments, **options)` would run. Nothing is changed."""
    token = _rehearsing.set(True)
    try:
        verb(*arguments, **options)
    except _Stopped as stopped:
        return str(stopped)
    finally:
        _rehearsing.reset(token)
    raise Error("This only reads the model, so there is no SQL to show.")


def is_rehearsal() -> bool:
    return _rehearsing.get()


def stop_here(engine: Engine, statements: Callable[[], Iterable[Expr]]) -> None:
    if not is_rehearsal():
        return
    steps = [*engine.scratch_statements.values(), *statements()]
    script = "\n".join(f"{engine.syntax.render(step, pretty=True)};\n" for step in steps)
    names: dict[str, str] = {}
    raise _Stopped(
        re.sub(
            "nb_scratch_[0-9a-f]{12}",
            lambda found: names.setdefault(found[0], f"nb_step_{len(names) + 1}"),
            script,
        )
    )
