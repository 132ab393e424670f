"""One HTML file about a model, which opens offline."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from sqlnb.errors import Error
from sqlnb.sources.files.output import drafted

if TYPE_CHECKING:
    from sqlnb.model import Model


def write_report(model: Model, path: str | os.PathLike[str], source: Any, *, replace: bool) -> None:
    """Given a labelled `source`, the report also says how well the model does on it."""
    try:
        from sqlnb.report.page import page
    except ImportError as error:
        raise Error(
            "A report needs Jinja2 and matplotlib. Run: pip install jinja2 matplotlib"
        ) from error

    with drafted(path, replace=replace) as draft:
        evaluation = None if source is None else model.evaluate(source)
        draft.write_text(page(model, evaluation), encoding="utf-8")
