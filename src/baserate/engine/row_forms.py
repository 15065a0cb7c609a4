"""The forms in which a classifier gives out single decisions, wherever it runs."""

from typing import Literal

import pyarrow as pa

from baserate.config.time import DAY
from baserate.engine.audits import draw_audit
from baserate.engine.figures import Figures
from baserate.errors import BaserateError
from baserate.remedy.export import training_rows
from baserate.remedy.joined import rows_to_pair

Form = Literal["export", "audit", "pairs"]


def rows_of(figures: Figures, form: Form, start: int, end: int, count: int = 0) -> pa.Table:
    """`count` is the size of an audit."""
    view = figures.view
    start = max(start, _first_day(figures))
    if form == "pairs":
        return rows_to_pair(view, start, end)
    if not view.model.is_sampled:
        raise BaserateError(f"{figures.classifier.name} keeps no rows, as its `sample` is off")
    if form == "audit":
        return draw_audit(figures, start, end, count)
    return training_rows(view, start, end)


def _first_day(figures: Figures) -> int:
    """A validation file's rows are kept too, under an earlier time."""
    return (figures.view.counts.start or 0) // DAY * DAY
