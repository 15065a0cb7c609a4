"""The sampled decisions, each with its outcome as far as that is settled."""

import numpy as np
import pyarrow as pa

from baserate.arrays import Floats, Mask
from baserate.config.time import DAY
from baserate.counts.features import numbers
from baserate.counts.names import Segments, texts
from baserate.counts.sample import UNLABELLED
from baserate.counts.views import View

# Begins the name of a column of segment names. There is one for each segmentation.
IN_SEGMENT = "in:"


def joined_rows(view: View, start: int, end: int) -> pa.Table:
    """`View.sampled_outcomes`, with `is_final` (no label is awaited on it or its neighbours) and
    `outcome`: the label, or 0 where none means negative."""
    rows = view.sampled_outcomes(start, end)
    times, labels = rows["ts"].to_numpy(), rows["label"].to_numpy()
    is_mature = (times // view.bucket + 1) * view.bucket <= view.mature_before
    # Labels that come first are not typical, so a young day counts only once it has them all.
    is_final = is_mature | ~np.isin(times // DAY, times[labels == UNLABELLED] // DAY)
    actions, action = texts(rows, ["action"])
    by_action = np.array([view.model.missing_is_negative(name) for (name,) in actions], bool)
    is_assumed = is_mature & by_action[action] & (label_weights(rows) == 1)
    outcomes = np.where(is_assumed & (labels == UNLABELLED), 0, labels)
    return rows.append_column("outcome", [outcomes]).append_column("is_final", [is_final])


def rows_to_pair(view: View, start: int, end: int) -> pa.Table:
    """`joined_rows`, with only what a comparison needs."""
    rows, segments = joined_rows(view, start, end), Segments()
    needed = ["key", "ts", "score", "alert", "label", "outcome", "is_final", "weight"]
    needed += {"model_version", "amount", "label_propensity"} & set(rows.column_names)
    codes, rows = segments.encode(rows, view.model), rows.select(needed)
    for number, own in enumerate(codes):
        names = pa.DictionaryArray.from_arrays(own.astype(np.int32), segments.names)
        rows = rows.append_column(f"{IN_SEGMENT}{number}", names)
    return rows


def is_settled(rows: pa.Table) -> Mask:
    return np.asarray(rows["is_final"].to_numpy() & (rows["outcome"].to_numpy() != UNLABELLED))


def label_weights(rows: pa.Table) -> Floats:
    """Under `label_propensity`, a label also stands for the decisions that get none."""
    return 1 / np.nan_to_num(numbers(rows, "label_propensity").astype(np.float64), nan=1)
