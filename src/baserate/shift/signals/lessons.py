"""The reference's sampled rows, split so that what is learned from some is measured on others."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from baserate.arrays import Ints, Mask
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
    """The folds are alternate days, as one customer's decisions would be in both halves of a day.
    A validation file has no days, so its folds are random halves."""

    rows: pa.Table  # As `evenly` gives them.
    in_first_fold: Mask
    from_file: bool
    live: pa.Table  # Its days show how days differ, even beside a file.
    days: list[pa.Table]

    @classmethod
    def of(cls, live: pa.Table, file: pa.Table | None = None) -> Self | None:
        """None: insufficient data. A file that was read with the sample off has no rows."""
        numbers, firsts = np.unique(day_of(live), return_index=True)
        if len(numbers) < _LEAST_DAYS or min(len(file or live), len(live)) < _LEAST_ROWS:
            return None
        rows = evenly(file or live, _MOST_ROWS)
        fold = in_first_half(rows) if file else np.searchsorted(numbers, day_of(rows)) % 2 == 0
        if fold.all() or not fold.any():
            return None
        # The sample gives its rows by day.
        days = [live[first:end] for first, end in pairwise([*firsts, len(live)])]
        return cls(rows, fold, bool(file), live, days)

    @property
    def folds(self) -> list[pa.Table]:
        return [self.rows.filter(one) for one in (self.in_first_fold, ~self.in_first_fold)]


def day_of(rows: pa.Table) -> Ints:
    return np.asarray(rows["ts"].to_numpy() // DAY)


def evenly(rows: pa.Table, most: int) -> pa.Table:
    """In random order, and thinned to the rate of the stratum in which most decisions are."""
    keys, weights = rows["key"].to_numpy(), rows["weight"].to_numpy()
    usual = np.quantile(weights, 0.5, weights=weights, method="inverted_cdf")
    order = order_of_hashes(keys)
    return take(rows, order[keys[order] <= float(UNBOUNDED) / usual][:most])


def in_first_half(rows: pa.Table) -> Mask:
    """By the hash's last bit: its first ones chose the sample."""
    return np.asarray(rows["key"].to_numpy() & 1 == 0)
