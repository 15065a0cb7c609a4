"""Which of a figure's two intervals people are shown, and what it is about."""

import pandas as pd

from baserate.quality.estimates import RATES

FINAL_COUNT, MODEL, BOUNDS = "final count", "model", "bounds"
# Little is pending once the labels to come can move a figure by this share of the model's interval.
_SETTLED = 0.25


def with_shown_intervals(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Adds `_shown_low`, `_shown_high` and `_about` for each of these estimated figures.

    As a period's labels come in, the interval of its final count shrinks to a point, which would
    pass for certainty about the model.
    """
    added = {}
    for name in names:
        low, high, observed = rows[f"{name}_low"], rows[f"{name}_high"], rows[name]
        model_low, model_high = (
            rows.get(f"{name}_ci_{end}", float("nan")) for end in ("low", "high")
        )
        reach = _SETTLED * (model_high - model_low)
        settled = (high - observed <= reach) & (observed - low <= reach)
        bounded = rows[f"{name}_estimate"].isna()
        if name in (*RATES, "amount_caught", "recall_by_amount", "precision_by_amount"):
            bounded |= rows["estimate_basis"] == "unidentified"
        added[f"{name}_shown_low"] = low.mask(settled, model_low)
        added[f"{name}_shown_high"] = high.mask(settled, model_high)
        about = pd.Series(FINAL_COUNT, rows.index)
        added[f"{name}_about"] = about.mask(bounded, BOUNDS).mask(settled, MODEL)
    return pd.concat([rows, pd.DataFrame(added)], axis=1)
