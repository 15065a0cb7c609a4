"""Which of a figure's two intervals people are shown, and what it is about."""

import numpy as np
import pandas as pd

from baserate.arrays import Floats
from baserate.quality.estimates import RATES

FINAL_COUNT, MODEL, BOUNDS = "final count", "model", "bounds"
# Little is pending once the labels to come can move a figure by this share of the model's interval.
_SETTLED = 0.25


def with_shown_intervals(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Adds `_shown_low`, `_shown_high` and `_about` for each of these estimated figures.

    As a period's labels come in, the interval of its final count shrinks to a point, which would
    pass for certainty about the model.
    """

    def column(name: str) -> Floats:
        return rows[name].to_numpy(float) if name in rows else np.full(len(rows), np.nan)

    added = {}
    for name in names:
        low, high, observed = column(f"{name}_low"), column(f"{name}_high"), column(name)
        model_low, model_high = column(f"{name}_ci_low"), column(f"{name}_ci_high")
        reach = _SETTLED * (model_high - model_low)
        settled = (high - observed <= reach) & (observed - low <= reach)
        bounded = np.isnan(column(f"{name}_estimate"))
        if name in (*RATES, "amount_caught", "recall_by_amount", "precision_by_amount"):
            bounded |= rows["estimate_basis"].to_numpy() == "unidentified"
        added[f"{name}_shown_low"] = np.where(settled, model_low, low)
        added[f"{name}_shown_high"] = np.where(settled, model_high, high)
        added[f"{name}_about"] = np.select([settled, bounded], [MODEL, BOUNDS], FINAL_COUNT)
    return pd.concat([rows, pd.DataFrame(added, rows.index)], axis=1)
