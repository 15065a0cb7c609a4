"""Signed rows, of which each day and side keeps those with the smallest id hashes.

Such bottom-k samples (Cohen and Kaplan) merge, so order, batching and sharding change nothing.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from baserate.arrays import Ints, total
from baserate.config.time import DAY, HOUR
from baserate.events.batches import concat, take
from baserate.sorting import number_keys, order_of, order_of_hashes

Keys = NDArray[np.uint64]

BOOKKEEPING = ["key", "ts", "known", "sign", "alert", "bound"]
# The bound of a group that has lost no row.
UNBOUNDED = np.uint64(2**64 - 1)
_HOUR_BITS = 21
# Small tables are put together when there are this many.
_MOST_PARTS = 16


@dataclass
class Reservoir:
    """A row has `key`, `ts`, `known`, `sign`, `alert`, and `bound`: no smaller key of its group has
    been let go. Until its hour is judged, a row competes only with those that became known in that
    hour, so what was known by any later hour can be read exactly."""

    parts: list[pa.Table] = field(default_factory=list)  # Each is in the order of its days.

    def add(self, table: pa.Table, capacity: int, judged_hour: int) -> None:
        if not len(table):
            return
        first, *later = self.parts = [*self.parts, _thinned(table, capacity, judged_hour)]
        if len(later) > _MOST_PARTS:
            self.parts = [first, _thinned(concat(later), capacity, judged_hour)]
        if 2 * sum(map(len, self.parts[1:])) > len(first):
            self.parts = [_thinned(concat(self.parts), capacity, judged_hour)]

    def read(self, start: int, end: int, known_by: int, capacity: int) -> pa.Table | None:
        """The rows of this period that stand, each with its group's `bound`, by day and key."""
        days = [start // DAY * DAY, -(-end // DAY) * DAY]
        edges = [np.searchsorted(part["ts"].to_numpy(), days) for part in self.parts]
        parts = [part[first:last] for part, (first, last) in zip(self.parts, edges, strict=True)]
        if not any(parts):
            return None
        table = concat(parts)
        known = np.flatnonzero(table["known"].to_numpy() <= known_by)
        if not len(known):
            return None
        rows, bounds = _kept(take(table.select(BOOKKEEPING), known), capacity, known_by // HOUR)
        rows = known[rows]
        keys, signs, times = (table[name].to_numpy()[rows] for name in ("key", "sign", "ts"))
        number = np.cumsum(_starts(side_of_day(table)[rows], keys)) - 1
        # An id's rows are in the order in which they came, and the last that adds it stands.
        last = np.full(number[-1] + 1, -1)
        last[number[signs > 0]] = np.flatnonzero(signs > 0)
        standing = last[total(number, signs, len(last)) > 0]
        standing = standing[(times[standing] >= start) & (times[standing] < end)]
        return _bounded(table, rows[standing], bounds[standing])


def side_of_day(table: pa.Table) -> Ints:
    """Each row's group: its day, and whether it alerted."""
    groups: Ints = table["ts"].to_numpy() // DAY * 2 + table["alert"].to_numpy()
    return groups


def _thinned(table: pa.Table, capacity: int, judged_hour: int) -> pa.Table:
    return _bounded(table, *_kept(table, capacity, judged_hour))


def _bounded(table: pa.Table, rows: Ints, bounds: Keys) -> pa.Table:
    return take(table.drop_columns("bound"), rows).append_column("bound", [bounds])


def _kept(table: pa.Table, capacity: int, judged_hour: int) -> tuple[Ints, Keys]:
    """The rows that stay, by day, side, hour and key; and their bounds."""
    hours = np.maximum(table["known"].to_numpy() // HOUR, judged_hour)
    groups = number_keys(side_of_day(table) << _HOUR_BITS | hours)[1].astype(np.int64)
    keys = table["key"].to_numpy()
    order = order_of_hashes(keys)
    order = order[order_of(groups[order])]
    groups, keys = groups[order], keys[order]
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    is_new = _starts(groups, keys)
    ranks = np.cumsum(is_new)
    bounds = np.minimum.reduceat(table["bound"].to_numpy()[order], firsts)
    over = is_new & (ranks - ranks[firsts][groups] == capacity)
    bounds[groups[over]] = np.minimum(bounds[groups[over]], keys[over])
    kept = keys < bounds[groups]
    return order[kept], bounds[groups[kept]]


def _starts(groups: Ints, keys: Keys) -> NDArray[np.bool_]:
    return np.append(True, (groups[1:] != groups[:-1]) | (keys[1:] != keys[:-1]))
