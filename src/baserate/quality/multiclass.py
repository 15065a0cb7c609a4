"""What a model's classes show together: their averages, and the confusion matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from baserate.arrays import ratio
from baserate.counts.rows import POSITIVE
from baserate.counts.tallies import Tag
from baserate.counts.views import View
from baserate.quality.rates import confusion_rates

COUNTS = ["tp", "fp", "fn", "tn"]
# Micro averages pool the classes' counts, so they exist for these alone.
POOLED = ["precision", "recall", "f_beta"]
AVERAGED = [*POOLED, "roc_auc", "average_precision"]


def averages(rows: pd.DataFrame, keys: Sequence[str], beta: float) -> pd.DataFrame:
    """Macro, weighted and micro averages of the rows, one per class, that share their `keys`.

    A class is left out of an average where its own figure is undefined.
    """
    groups = [rows[key] for key in keys]
    counts, figures = rows[COUNTS].groupby(groups).sum(), rows[AVERAGED].astype(float)
    weights = figures.notna().mul(rows["tp"] + rows["fn"], axis=0)
    tp, fp, fn, tn = counts.to_numpy(float).T
    pooled = pd.DataFrame(confusion_rates(tp, fp, fn, tn, beta), counts.index)[POOLED]
    weighted = ratio((figures * weights).groupby(groups).sum(), weights.groupby(groups).sum())
    kinds = {
        "macro": figures.groupby(groups).mean(),
        "weighted": pd.DataFrame(weighted, counts.index, AVERAGED),
        "micro": pooled,
    }
    table = pd.concat(kinds, names=["average"]).reset_index()
    return table[[*keys, "average", *AVERAGED]].sort_values(
        [*keys], kind="stable", ignore_index=True
    )


def predictions(view: View, start: int, end: int) -> pd.DataFrame:
    """One class's row of the matrix: by segment, the top classes of the decisions labelled so."""
    tags, names = view.tags(start, end), view.counts.tallies.tag_names.get(Tag.PREDICTED)
    tags = tags.where((tags.action == Tag.PREDICTED) & (tags.outcome == POSITIVE))
    entries = pd.DataFrame(
        {
            "segment": np.array(view.counts.vocabulary.segments.names)[tags.segment],
            "predicted": np.array(names.names if names else [], str)[tags.bin],
            "decisions": tags.count / view.model.monitored_share,
        }
    )
    summed = entries.groupby(["segment", "predicted"], as_index=False).sum()
    summed = summed.round().astype({"decisions": np.int64})
    return summed[summed["decisions"] > 0]
