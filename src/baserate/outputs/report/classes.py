"""What the page says of a multiclass or multilabel model's classes together."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from baserate.config.rules import MATURED
from baserate.engine.classes import confusion
from baserate.engine.figures import Figures
from baserate.outputs.report.summary import Row
from baserate.outputs.segments import longest_window, segment_rows
from baserate.quality.multiclass import averages


@dataclass(frozen=True)
class Classes:
    window: str
    # A row for each class and then each average, by its name.
    rows: list[tuple[str, Row]]
    # By actual class, the decisions that predicted each class. Empty for a multilabel model.
    matrix: dict[str, dict[str, int]]


def classes_together(classifiers: Iterable[Figures]) -> Classes | None:
    """Of one model: in the matured week, or until there is one, in the longest window."""
    classes = {str(one.classifier.class_name): one for one in classifiers}
    first = next(iter(classes.values()))
    model = first.classifier.model
    for window in (MATURED, longest_window(first)):
        rows = pd.concat({name: segment_rows(one, window) for name, one in classes.items()})
        rows = rows[rows.index.get_level_values(1) == "all"].droplevel(1)
        if len(rows) == len(model.classes):
            means = averages(rows, ["window"], model.beta).to_dict("records")
            named = [*zip(rows.index, rows.to_dict("records"), strict=True)]
            named += [(f"{row['average']} average", row) for row in means]
            return Classes(window, named, _matrix(classes, window))
    return None


def _matrix(classes: dict[str, Figures], window: str) -> dict[str, dict[str, int]]:
    cells = confusion(classes.values())
    cells = cells[(cells["window"] == window) & (cells["segment"] == "all")]
    counts = cells.set_index(["actual", "predicted"])["decisions"].to_dict()
    return {
        actual: {predicted: counts.get((actual, predicted), 0) for predicted in classes}
        for actual in (classes if counts else ())
    }
