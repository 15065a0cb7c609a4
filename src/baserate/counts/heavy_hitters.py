"""The commonest of a feature's values that have no code of their own, day by day.

Such values are counted by hash bucket, which no order of arrival changes. These summaries, after
Misra and Gries, serve only to say which value has filled a bucket.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from baserate.arrays import Ints

# A day's count of a value falls short by at most one in this many of the day's rows.
_KEPT = 128


@dataclass
class HeavyHitters:
    days: dict[int, dict[str, int]] = field(default_factory=dict)

    def add(self, values: Sequence[str], index: Ints, day: Ints) -> None:
        """Each row has an `index` into `values`."""
        for one in np.unique(day).tolist():
            kept, counts = self.days.get(one, {}), np.bincount(index[day == one])
            for code in np.flatnonzero(counts := _trimmed(counts)).tolist():
                kept[values[code]] = kept.get(values[code], 0) + int(counts[code])
            left = _trimmed(np.array(list(kept.values()), np.int64)).tolist()
            self.days[one] = {name: count for name, count in zip(kept, left, strict=True) if count}

    def between(self, days: range) -> Counter[str]:
        counts = Counter[str]()
        for day, kept in self.days.items():
            counts.update(kept if day in days else {})
        return counts

    def drop_before(self, day: int) -> None:
        self.days = {one: kept for one, kept in self.days.items() if one >= day}


def _trimmed(counts: Ints) -> Ints:
    if len(counts) <= _KEPT:
        return counts
    return np.asarray(np.maximum(counts - np.partition(counts, -_KEPT - 1)[-_KEPT - 1], 0))
