"""The reference's sampled rows, split so that what is learned from some is measured on others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Mask
from baserate.config.time import DAY
from baserate.counts.reservoir import UNBOUNDED
from baserate.events.batches import take
from baserate.sorting import order_of_hashes

# Fewer say too little of how days differ, or of what is usual.
_LEAST_DAYS, _LEAST_ROWS = 3, 400
# More would teach little.
_MOST_ROWS = 12_000


@dataclass(frozen=True)
class Lessons:
    # The reference's rows, and one half of them: each as `evenly` gives them.
    whole: pa.Table
    teaching: pa.Table
    held_out: pa.Table | None  # A validation file's other half. Without one, `days` is that.
    days: list[pa.Table]  # The other half of each live day.
    live: pa.Table  # Both halves of each.

    @classmethod
    def of(cls, live: pa.Table, file: pa.Table | None) -> Self | None:
        """None: insufficient data. A file that was read with the sample off has no rows."""
        measured = _second_half(live)
        # Half of the rows then stand for all the decisions.
        doubled = 2 * measured["weight"].to_numpy()
        days = by_day(measured.drop_columns("weight").append_column("weight", [doubled]))
        if len(days) < _LEAST_DAYS or min(len(file or live), len(live)) < _LEAST_ROWS:
            return None
        whole = evenly(file or live, _MOST_ROWS)
        teaching = take(whole, np.flatnonzero(in_first_half(whole)))
        return cls(whole, teaching, _second_half(file) if file else None, days, live)


def by_day(rows: pa.Table) -> list[pa.Table]:
    """The sample gives its rows by day."""
    firsts = np.flatnonzero(np.diff(rows["ts"].to_numpy() // DAY, prepend=-1)).tolist()
    return [rows[first:end] for first, end in zip(firsts, [*firsts[1:], len(rows)], strict=False)]


def evenly(rows: pa.Table, most: int) -> pa.Table:
    """In random order, and thinned to the rate of the stratum in which most decisions are."""
    keys, weights = rows["key"].to_numpy(), rows["weight"].to_numpy()
    usual = np.quantile(weights, 0.5, weights=weights, method="inverted_cdf")
    order = order_of_hashes(keys)
    return take(rows, order[keys[order] <= float(UNBOUNDED) / usual][:most])


def in_first_half(rows: pa.Table) -> Mask:
    """By the hash's last bit: its first ones chose the sample."""
    return np.asarray(rows["key"].to_numpy() & 1 == 0)


def _second_half(rows: pa.Table) -> pa.Table:
    return take(rows, np.flatnonzero(~in_first_half(rows)))
