"""The table of segments, as columns for the browser."""

import re

import pandas as pd

from baserate.engine.figures import Figures
from baserate.outputs.intervals import with_shown_intervals
from baserate.outputs.report.address import Address
from baserate.outputs.report.columns import HEADLINE, Data, rounded
from baserate.outputs.report.words import BASES, spaced
from baserate.outputs.segments import longest_window, segment_rows, worst_first

ROWS_AT_FIRST = 25
_URGENCY = {"unknown": 0, "fine": 1, "notice": 2, "page": 3}


def segment_table(figures: Figures, address: Address | None) -> Data:
    """With an `address`, only the rows that it shows: thousands would swamp each refresh."""
    names = [name for name in worst_first(figures) if name != "all"]
    rows = segment_rows(figures, longest_window(figures)).reindex(names)
    rows = with_shown_intervals(rows, HEADLINE)
    verdicts = dict.fromkeys(figures.status.judged_segments, ("fine", "no incident"))
    for one in sorted(figures.incidents, key=lambda one: one.severity == "page"):
        verdicts[one.segment] = one.severity, spaced(one.kind)
    own = [verdicts.get(name, ("unknown", "insufficient data")) for name in names]
    table = pd.DataFrame(
        {
            "name": names,
            "tone": [tone for tone, _ in own],
            "verdict": [words for _, words in own],
            "basis": [BASES.get(basis, ("",))[0] for basis in rows["estimate_basis"]],
            "need": [_URGENCY[tone] for tone, _ in own],
        },
        rows.index,
    ).astype({"name": str, "verdict": str})
    table = table.join(rows[["decisions", "alert_rate", "label_coverage"]])
    for name in HEADLINE:
        parts = {"": "estimate", "_low": "shown_low", "_high": "shown_high", "_about": "about"}
        table = table.assign(**{name + key: rows[f"{name}_{one}"] for key, one in parts.items()})
    narrowed = {}
    if address:
        table = _in_order(table, address)
        count = int(address.rows) if re.fullmatch("[0-9]{1,9}", address.rows) else ROWS_AT_FIRST
        table, narrowed = table[:count], {"matching": len(table)}
    return narrowed | {
        str(name): rounded(column) if column.dtype.kind in "fi" else column.tolist()
        for name, column in table.items()
    }


def _in_order(table: pd.DataFrame, address: Address) -> pd.DataFrame:
    """As the browser filters and sorts a file's table."""
    told = (table["name"] + " " + table["verdict"]).str.lower()
    table = table[told.str.contains(address.filter.lower(), regex=False)]
    if (column := address.sort.removeprefix("-")) not in table:
        return table
    key = (lambda names: names.map(_in_natural_order)) if column == "name" else None
    return table.sort_values(column, ascending=column == address.sort, kind="stable", key=key)


def _in_natural_order(name: str) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.lower())
