"""Single decisions that show a change."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Mask
from baserate.config.model import Costs
from baserate.config.time import to_datetime
from baserate.events.rows import FEATURE, SEGMENT
from baserate.slices.harm import cost_of_miss

CaseKind = Literal["miss", "false_alert", "unusual"]

# Of each kind: enough to see what they have in common, and few enough to read.
CASES = 20


@dataclass(frozen=True)
class Case:
    id: str
    kind: CaseKind
    ts: datetime
    score: float
    action: str
    label: int | None
    cost: float | None
    features: dict[str, float | str | None]  # And segment fields.


def errors(table: pa.Table, among: Mask, costs: Costs) -> tuple[list[Case], list[Case]]:
    """The costliest misses and false alerts. At one cost, the model was surest of the first."""
    label, alert, score = (table[name].to_numpy() for name in ("label", "alert", "score"))
    missed, cost = among & (label == 1) & (alert == 0), cost_of_miss(table, costs)
    false, fixed = among & (label == 0) & (alert == 1), np.full(len(table), costs.false_positive)
    return (
        _cases(table, "miss", missed, [score, -cost], cost),
        _cases(table, "false_alert", false, [-score], fixed),
    )


def unusual(table: pa.Table, degree: Floats) -> list[Case]:
    """Those whose `degree` is highest, and above 0."""
    return _cases(table, "unusual", degree > 0, [-degree], None)


def _cases(
    table: pa.Table, kind: CaseKind, among: Mask, order: list[Floats], cost: Floats | None
) -> list[Case]:
    rows = np.flatnonzero(among & table["id"].is_valid().to_numpy())
    keys = [table["key"].to_numpy(), *order]
    rows = rows[np.lexsort([key[rows] for key in keys])][:CASES]
    fields = sorted(name for name in table.column_names if name.startswith((FEATURE, SEGMENT)))
    return [
        Case(
            row["id"],
            kind,
            to_datetime(row["ts"]),
            row["score"],
            row["action"],
            row.get("label"),
            None if cost is None else _as_written(cost[index]),
            {name.partition(":")[2]: _as_written(row[name]) for name in fields},
        )
        for index, row in zip(rows.tolist(), table.take(rows).to_pylist(), strict=True)
    ]


def _as_written(value: Any) -> Any:
    """Numbers are kept in single precision, whose further digits were never sent."""
    if not isinstance(value, float):
        return value
    return None if np.isnan(value) else float(str(np.float32(value)))
